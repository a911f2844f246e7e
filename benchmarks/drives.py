"""From a robot's logs to its routes, by ``gridnav learn``: ``python -m benchmarks.drives TRIAL``.

reach MAP.yaml...       whether an agent that learned on a map finds every route there
aisle warehouse.yaml    whether it, and a plain planner on its saved costs, shun an aisle
lap [FOLDER...]         how it follows one lap: each folder's, or those of generated race tracks
photos PHOTO.jpg        time and memory, with this photo and its .csv at 6000×4000 and other sizes
"""

import contextlib
import io
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from agents import Navigator, NoRouteError
from agents.costs.folders import read_folder
from agents.costs.places import evenly
from agents.costs.route_loss import route_distance
from gridnav_env.maps import read_map
from gridnav_env.maps.tracks import read_tracks
from train.cli import main

SEEDS, QUERIES, RADIUS = range(3), 200, 0.22
_NORTH, _SOUTH = np.s_[700:950, 10:740], np.s_[1590:1660, 10:740]
AISLES = {
    "the western aisle": (np.s_[980:1565, :175], _NORTH, _SOUTH),
    "the second": (np.s_[980:1565, 235:410], _NORTH, _SOUTH),
    "the third": (np.s_[980:1565, 470:675], _NORTH, _SOUTH),
    "the north-western passage": (np.s_[505:570, 160:325], np.s_[290:480, 180:900], _NORTH),
}
"""On Nav2's warehouse, in pixels: what is shunned, and the two areas that drives go between."""
YAML = (
    "image: map.png\nresolution: 0.058\norigin: [-58, -58, 0]\nnegate: 0\n"
    "occupied_thresh: 0.45\nfree_thresh: 0.196\n"
)


@contextlib.contextmanager
def learned(source: Path, drives: list[np.ndarray], seed: int) -> Iterator[Path]:
    """The agent's file, in a folder with a ROS map and a log in metres for each drive."""
    with tempfile.TemporaryDirectory() as name:
        for file in (source, read_map(source).image):
            shutil.copy(file, name)
        for number, drive in enumerate(drives):
            np.savetxt(f"{name}/{number}.csv", drive, "%.3f", ",", header="x,y", comments="")
        agent = Path(name, "out/agent.safetensors")
        with contextlib.redirect_stderr(io.StringIO()):
            assert main(["learn", name, "--out", str(agent), "--seed", str(seed)]) == 0
        yield agent


def drive(operator: Navigator, ends: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A log with a pose every 10 cm, and 2 cm of noise."""
    points = evenly(np.array(operator.route(*ends).waypoints)[:, :2], 0.1)
    return points + rng.normal(0, 0.02, points.shape)


def points_in(navigator: Navigator, area: np.ndarray, count: int, rng: np.random.Generator) -> list:
    cells = rng.choice(np.argwhere(area & ~navigator.blocked), count)
    return [navigator.grid.frame.centre_of(*cell) for cell in cells.tolist()]


def finds(navigator: Navigator, ends: tuple) -> bool:
    try:
        return bool(navigator.route(*ends))
    except NoRouteError:
        return False


def reach(*maps: Path) -> None:
    for path in maps:
        rng, operator = np.random.default_rng(0), Navigator(path, None, 0.25, True, clearance=0.4)
        regions, _ = ndimage.label(~operator.blocked)
        hall = regions == np.bincount(regions[regions > 0]).argmax()
        drives = [drive(operator, points_in(operator, hall, 2, rng), rng) for _ in range(20)]
        with learned(path, drives, 0) as agent:
            for radius in (0, RADIUS):
                ours = Navigator(path, agent, radius, world=True)
                # scipy's labels say which routes exist, with no code of ours.
                regions, _ = ndimage.label(~ours.blocked)
                queries = [points_in(ours, regions > 0, 2, rng) for _ in range(QUERIES)]
                exist = [len({regions[one] for one in ours.locate(*ends)}) == 1 for ends in queries]
                found = sum(finds(ours, ends) for ends in queries)
                print(f"{path.name}, radius {radius} m: found {found} of {sum(exist)}", flush=True)


def plain_route(pixels: np.ndarray, start: tuple, goal: tuple) -> np.ndarray:
    """scipy's Dijkstra in eight directions, with Nav2's prices, and its walls from 99 up."""
    index, price = np.arange(pixels.size).reshape(pixels.shape), 50 + 2.0 * pixels.ravel()
    pairs = (
        (index[:, :-1], index[:, 1:], 1),
        (index[:-1], index[1:], 1),
        (index[:-1, :-1], index[1:, 1:], 2**0.5),
        (index[:-1, 1:], index[1:, :-1], 2**0.5),
    )
    edges = []
    for one, other, length in pairs:
        free = (pixels.flat[one] < 99) & (pixels.flat[other] < 99)
        edges.append((one[free], other[free], length * (price[one] + price[other])[free] / 2))
    tails, heads, weights = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_matrix((weights, (tails, heads)), (pixels.size,) * 2)
    before, path = dijkstra(graph, False, index[goal], True)[1], [index[start]]
    while path[-1] != index[goal]:
        path.append(before[path[-1]])
    return np.column_stack(np.divmod(path, pixels.shape[1]))


def aisle(path: Path) -> None:
    """Queries go from one end of the aisle to the other, and all their shortest routes take it."""
    plain = Navigator(path, None, RADIUS, True)
    for seed, (name, boxes) in enumerate(AISLES.items()):
        rng, areas = np.random.default_rng(seed), np.zeros((3, *plain.blocked.shape), bool)
        for area, box in zip(areas, boxes, strict=True):
            area[box] = True
        shunned, *sides = areas
        operator = Navigator(path, None, 0.3, True, clearance=0.3, keepout=shunned)
        queries = []
        while len(queries) < 30:
            ends = [points_in(operator, side, 1, rng)[0] for side in rng.permutation(sides)]
            if shunned[*plain.route(*ends).cells.T].any():
                queries.append(ends)
        with learned(path, [drive(operator, ends, rng) for ends in queries[:20]], seed) as agent:
            ours = Navigator(path, agent, RADIUS, True)
            ours.save_costs(agent.with_name("costs.yaml"))
            pixels = np.array(Image.open(agent.with_name("costs.pgm")))
        routes = [
            (ours.route(*ends).cells, plain_route(pixels, *ours.locate(*ends)))
            for ends in queries[20:]
        ]
        own, saved = np.sum([[not shunned[*one.T].any() for one in two] for two in routes], axis=0)
        print(f"{name}: of 10 new queries, ours shun it in {own}, and Dijkstra in {saved}")


def race_track(folder: Path, seed: int, racing: bool) -> None:
    """A track 2.2 m wide and about 300 m long, with a lap along its middle or on a racing line."""
    rng, angle = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 4000)
    waves = [rng.uniform(40, 85) * np.sin(k * angle + rng.uniform(0, 7)) for k in (2, 3, 5, 7, 9)]
    middle = evenly(1000 + ((620 + sum(waves)) * [np.cos(angle), np.sin(angle)]).T, 4)
    image = Image.new("L", (2000, 2000))
    ImageDraw.Draw(image).line(middle[:, ::-1].ravel().tolist(), 255)
    away = ndimage.distance_transform_edt(np.array(image) == 0)
    Image.fromarray(np.uint8(255) * ((away < 19) | (away > 22))).save(folder / "map.png")
    (folder / "map.yaml").write_text(YAML)
    line = middle
    for _ in range(200 * racing):  # It is pulled smooth, but keeps 0.35 m from the sides.
        shift = ndimage.gaussian_filter1d(line, 6, axis=0, mode="wrap")
        shift = 2 * shift - ndimage.gaussian_filter1d(shift, 6, axis=0, mode="wrap") - middle
        line = middle + shift / np.maximum(1, np.hypot(*shift.T) / 13)[:, None]
    frame = read_map(folder / "map.yaml").frame
    points = [frame.centre_of(*point) for point in line]
    np.savetxt(folder / "lap.csv", points, "%.3f", ";", header="x_m; y_m")


def follow_lap(folder: Path, seed: int) -> str:
    """The error on 24 stretches, each a twelfth of the lap, as a share of the shortest route's."""
    ((_, path, routes),) = read_folder(folder)
    lap, frame = evenly(next(iter(routes.values())), 1), read_map(path).frame
    with learned(path, [np.array([frame.centre_of(*point) for point in lap])], seed) as agent:
        navigators, errors = (Navigator(path, agent), Navigator(path)), []
    for first in np.linspace(0, len(lap) * 11 // 12, 24).astype(int):
        real = lap[first : first + len(lap) // 12]
        # Of the many shortest paths on a grid, the straight legs are the fair one.
        found = [one.route(*real[[0, -1]].round()).corners for one in navigators]
        errors.append([route_distance(evenly(np.array(one), 1), real) for one in found])
    ours, shortest = np.mean(errors, axis=0) * frame.resolution
    return f"{ours:.2f} m against {shortest:.2f} m, a share of {ours / shortest:.2f}"


def lap(*folders: Path) -> None:
    for folder in folders:
        print(f"{folder.name}: {follow_lap(folder, 0)}", flush=True)
    for seed in () if folders else SEEDS:
        for racing, name in enumerate(("middle", "racing line")):
            with tempfile.TemporaryDirectory() as folder:
                race_track(Path(folder), seed, bool(racing))
                print(f"track {seed}, {name}: {follow_lap(Path(folder), seed)}", flush=True)


def photos(path: Path) -> None:
    photo, routes = Image.open(path), read_tracks(path.with_suffix(".csv"), None)
    mixed = (6000, 4000), (4000, 6000), (3000, 2000), (1200, 800), (600, 400), (300, 200), (90, 60)
    for sizes in (mixed[:1], mixed):
        with tempfile.TemporaryDirectory() as name:
            for number, size in enumerate(sizes):
                photo.resize(size).save(f"{name}/{number}.jpg")
                scale = np.divide(size, photo.size)[::-1]
                rows = [(at, *one * scale) for at, own in enumerate(routes.values()) for one in own]
                np.savetxt(f"{name}/{number}.csv", rows, "%.1f", ",", header="route,row,col")
            command = [sys.executable, "-m", "train", "learn", name, "--out", f"{name}/out"]
            before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
            seconds = time.perf_counter() - began
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
        busy = sum(used[:2]) - sum(before[:2])
        peak = f"{used.ru_maxrss / 2**20:.2f} GB at most so far"
        print(f"{len(sizes)} photos: {seconds:.0f} s, {busy:.0f} s of CPU, {peak}", flush=True)


if __name__ == "__main__":
    trial = {"reach": reach, "aisle": aisle, "lap": lap, "photos": photos}[sys.argv[1]]
    trial(*map(Path, sys.argv[2:]))
