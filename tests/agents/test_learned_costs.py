import itertools
import json

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy import ndimage
from stable_baselines3 import PPO

from agents import (
    Navigator,
    VINPolicy,
    evaluate,
    learn_costs,
    load_agent,
    plan_route,
    pretrain,
    save_agent,
    warm_start,
)
from agents.costs import learning
from agents.costs.folders import read_folder
from agents.costs.pictures import PictureCosts
from agents.costs.places import Place, Recording, clean, evenly
from agents.costs.route_loss import route_distance
from agents.costs.scenes import Scene, cell_for
from benchmarks.drives import plain_route
from benchmarks.real_maps import spare_room
from benchmarks.tastes import TASTES, demonstrate, excess
from gridnav_env.maps.pictures import read_picture
from tests.agents.test_navigation import ROBOT, ros_map
from tests.gridnav_env.test_maps import YAML, write
from tests.worlds import make, observations, target


def test_a_taste_is_learned_kept_and_loses_no_route(gridnav):
    demonstrate(TASTES["right"], 400, size=12).save("demos.npz")
    flags = "--planner", "converged", "--demos", "demos.npz", "--imitation-steps", 600
    code, out, _ = gridnav("train", *flags, "--steps", 2000, "--out", "run")
    assert code == 0 and "Learned the demonstrator's taste" in out
    walls = observations(1, size=60, layout="rooms", density=0.2)[0, 0] != 0
    assert (
        excess("run", TASTES["right"], walls) < 0.03 < 0.08 < excess(None, TASTES["right"], walls)
    )
    assert evaluate("run", layout="mixed", size=31, episodes=50).success == 1
    model = PPO(
        VINPolicy,
        make(size=12),
        policy_kwargs={"planner": "converged"},
        learning_rate=0.1,
        n_steps=64,
    )
    warm_start(model, "run")
    model.learn(256).save("model")
    assert (Navigator(walls, PPO.load("model")).costs == Navigator(walls, "run").costs).all()


def test_a_whim_is_said_not_to_be_learned():
    rng = np.random.default_rng(0)
    data = demonstrate(lambda planes: rng.uniform(1, 9, (8, *planes.shape[1:])), 150, size=12)
    model = PPO(VINPolicy, make(size=12), policy_kwargs={"planner": "converged"}, seed=0)
    following = pretrain(model, 300, demonstrations=data).following
    assert not following.learned and "Has NOT learned" in str(following)


def lawn(rng):
    """A grey path that arches over green, and noisy walks along it, with pauses."""
    cols = np.arange(60)
    middle = 32 - rng.uniform(14, 24) * np.sin(np.pi * cols / 59)
    path = np.abs(np.arange(40)[:, None] - middle) < 3
    photo = np.where(path[..., None], (170, 165, 160), (60, 130, 50)) + rng.normal(
        0, 8, (40, 60, 3)
    )
    samples = [np.sort([0, *rng.integers(60, size=40), 59]) for _ in range(4)]
    walks = [np.c_[middle[at], at] + rng.normal(0, 0.6, (42, 2)) for at in samples]
    return photo.astype(np.uint8), walks


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(learning, "_NET_STEPS", 120)
    monkeypatch.setattr(learning, "_MEMORY_STEPS", 8)


def test_costs_from_photos_carry_over_to_a_new_one(quickly, gridnav, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "walks"
    folder.mkdir()
    for name in "abc":
        photo, walks = lawn(rng)
        Image.fromarray(photo).save(folder / f"{name}.png")
        lines = [f"{n},{row},{col}" for n, walk in enumerate(walks) for row, col in walk]
        write(
            folder / f"{name}.csv", "\n".join(["route,row,col", *lines, "far,900,1", "far,900,9"])
        )
    with pytest.warns(UserWarning, match=r"\.csv: route far is off its map"):
        code, out, _ = gridnav("learn", folder, "--out", "costs.safetensors")
    assert (
        code == 0 and "12 routes on 3 pictures" in out and (tmp_path / "costs-costs.png").exists()
    )
    photo, (walk, *_) = lawn(rng)
    Image.fromarray(photo).save("new.png")
    question = "new.png", "--agent", "costs.safetensors", "--start", 32, 0, "--goal", 32, 59
    path = np.array(json.loads(gridnav("plan", *question, "--json", "--out", "a.png")[1])["path"])
    assert route_distance(path, walk) < 2.5 and np.abs(np.diff(path, axis=0)).max() == 1
    assert np.array_equal(plan_route(photo, (32, 0), (32, 59), "costs.safetensors").cells, path)
    assert "no episodes" in gridnav("eval", "costs.safetensors")[2]


def test_a_place_is_remembered_and_its_walls_stay_walls(quickly, tmp_path):
    walls = np.zeros((40, 60), bool)
    walls[:34, 45] = True
    Image.fromarray(np.uint8(254) * ~walls).save(tmp_path / "room.png")
    ros = write(tmp_path / "room.yaml", YAML)
    habit = np.array([(20, 3), (8, 20), (20, 38), (33.4, 45), (36, 47), (20, 55)])
    agent = load_agent(save_agent(learn_costs([ros], [[habit] * 3]), tmp_path / "agent"))
    route = plan_route(ros, (20, 3), (20, 55), agent)
    assert not walls[*route.cells.T].any() and route.cells[route.cells[:, 1] == 20, 0].min() < 13


@pytest.fixture(scope="module")
def aisles(tmp_path_factory):
    """A hall with a shelf, and an agent from four logs that go the long way round it."""
    folder, walls = tmp_path_factory.mktemp("aisles"), np.zeros((40, 60), bool)
    walls[8:24, 15:45] = True
    path = ros_map(folder / "hall.yaml", 254 * ~walls, 0.1, (0, 0, 0))
    habit = np.array([(0.5, 3), (1.2, 1.1), (4.8, 1.1), (5.5, 3)])
    for number in range(4):
        drive = habit[:: (-1) ** number] + number / 20
        np.savetxt(folder / f"{number}.csv", drive, delimiter=",", header="x,y")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "_NET_STEPS", 10)
        agent = learning.fit_costs(*clean(read_folder(folder)), seed=0)
    return walls, path, load_agent(save_agent(agent, folder / "out"))


def test_a_plain_planner_keeps_the_habit_on_the_saved_costs(aisles, tmp_path):
    walls, path, agent = aisles
    navigator = Navigator(path, agent)
    assert navigator.route((10, 5), (10, 55)).cells[:, 0].max() > 23
    navigator.save_costs(tmp_path / "costs.yaml")
    pixels = np.array(Image.open(tmp_path / "costs.pgm"))
    assert ((pixels >= 99) == walls).all()
    assert plain_route(pixels, (10, 5), (10, 55))[:, 0].max() > 23
    assert plain_route(100 * walls, (10, 5), (10, 55))[:, 0].max() < 23


@pytest.mark.parametrize("radius", [0, 0.3, 1.2])
def test_learned_costs_lose_no_route_and_clear_the_radius(aisles, radius):
    walls = np.random.default_rng(0).random((40, 60)) < (0.02 if radius > 1 else 0.2)
    assert min(spare_room(Navigator(walls, aisles[2], radius), radius, 30)) > 0
    navigator = Navigator(walls, aisles[2], radius)
    regions = ndimage.label(~navigator.blocked)[0]
    cells = np.argwhere(regions == np.bincount(regions[regions > 0]).argmax())
    for ends in np.random.default_rng(0).choice(cells, (30, 2)):
        for here, there in itertools.pairwise(navigator.route(*ends).path):
            step = np.subtract(there, here)
            assert abs(step).max() == 1 and target(navigator.blocked, here, step, False) == there


def test_a_map_is_known_again_when_edited_grown_or_moved(aisles, tmp_path, gridnav):
    walls, path, agent = aisles
    edited = walls.copy()
    edited[3, 3] = True
    for pixels, size, origin in (
        (edited, 0.1, (0, 0, 0)),
        (np.pad(walls, ((0, 9), (25, 0))), 0.1, (-2.5, -0.9, 0)),
        (walls.repeat(2, 0).repeat(2, 1), 0.05, (0, 0, 0)),
    ):
        changed = ros_map(tmp_path / "a.yaml", 254 * ~pixels, size, origin)
        navigator = Navigator(changed, agent, world=True)
        route = navigator.route((0.5, 3), (5.5, 3))
        assert navigator.place == "hall.yaml" and min(y for _, y in route.world_path) < 1.6
    moved = ros_map(tmp_path / "a.yaml", 254 * ~walls, 0.1, (5e5, 5e6, 0))
    other = ros_map(tmp_path / "b.yaml", 254 * ~walls[::-1], 0.1, (0, 0, 0))
    question = "--agent", path.parent / "out", "--start", 1, 1, "--goal", 2, 2
    assert "knows this place as hall.yaml" in gridnav("plan", moved, *question)[2]
    assert "does not know this place" in gridnav("plan", other, *question)[2]


def test_a_photo_is_known_again_when_saved_again_or_resized(monkeypatch, tmp_path):
    monkeypatch.setattr(learning, "_NET_STEPS", 1)
    rng = np.random.default_rng(0)
    photo, other = (
        Image.fromarray(rng.integers(256, size=(10, 15, 3), dtype=np.uint8)).resize((60, 40))
        for _ in range(2)
    )
    habit = evenly(np.array([(32, 4), (10, 30), (32, 56)]), 1)
    agent = learn_costs([np.array(photo)], [[habit]])
    for scale in (0.5, 1, 2):
        photo.resize((int(60 * scale), int(40 * scale))).save(tmp_path / "a.jpg")
        route = plan_route(tmp_path / "a.jpg", *scale * habit[[0, -1]], agent)
        assert route_distance(route.cells / scale, habit) < 2.5
    assert Navigator(np.array(other), agent).place is None
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    photo.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=tags)
    with pytest.warns(UserWarning, match="those of the upright photo"):
        assert Navigator(tmp_path / "a.jpg", agent).place == "picture 0"


def test_a_route_does_not_tack_where_slanting_moves_are_cheap():
    agent = PictureCosts(cell=8)
    agent.net.last.bias.data[2::2] = -1  # The knight's moves.
    route = plan_route(np.zeros((9, 60)), (4, 0), (4, 58), agent)
    assert route.waypoints == [(4, 0), (4, 58)]


@pytest.mark.parametrize("name", ["lap", "lap_open"])
def test_a_lap_teaches(quickly, gridnav, name):
    code, out, _ = gridnav("learn", ROBOT / name, "--out", "lap")
    assert code == 0 and "too few routes for a held-out score" in out and "nothing" not in out
    navigator = Navigator(ROBOT / name / "yard.yaml", "lap")
    corner = evenly(np.array([(16, 3), (16, 16), (3, 16)]), 1)
    routes = navigator.route((16, 3), (3, 16)), plan_route(navigator.grid, (16, 3), (3, 16))
    ours, shortest = (route_distance(evenly(np.array(one.corners), 1), corner) for one in routes)
    assert ours < 0.7 * shortest
    assert navigator.route((12, 0), (11, 14)).path[-1] == (11, 14)


def test_a_narrow_track_gets_small_cells_and_is_learned_a_window_at_a_time():
    away = np.abs(np.hypot(*np.indices((640, 640)) - 319.5) - 280)
    angles = np.linspace(0, 2 * np.pi, 500)
    lap = 319.5 + 280 * np.c_[np.cos(angles), np.sin(angles)]
    place = Place("track", read_picture(away > 8, False), [lap])
    assert cell_for(place) == pytest.approx(2, abs=0.3)
    sample = Scene(place, 2).sample(np.random.default_rng(0), 8)
    assert max(sample.open.shape) <= 128 and min(map(len, sample.stretches)) > 20


def test_straight_routes_are_said_to_teach_nothing(monkeypatch, gridnav, tmp_path):
    monkeypatch.setattr(learning, "_NET_STEPS", 5)
    (tmp_path / "logs").mkdir()
    ros_map(tmp_path / "logs/room.yaml", np.full((20, 20), 254), 1, (0, 0, 0))
    lines = [f"{n} {n} {x} {3 * n + 0.5}" for n in range(6) for x in (2.5, 17.5)]
    write(tmp_path / "logs/people.txt", "\n".join(lines))
    assert "--columns" in gridnav("learn", "logs", "--out", "a")[2]
    code, out, _ = gridnav("learn", "logs", "--out", "a", "--columns", "-", "route", "x", "y")
    assert code == 0 and "6 routes" in out and "it has learned nothing" in out
    assert "held-out routes, its routes lie" in out and "the shortest 0.1" in out
    assert min(Image.open("a/costs.png").size) > 1000 and load_agent("a").places


def test_a_log_in_another_frame_is_not_learned_from(aisles):
    drive = evenly(np.array([(28, 5), (28, 55)]), 1)
    routes = {"good": drive, "odom": drive - (10, 0), "grazing": drive - (5, 0)}
    with pytest.warns(UserWarning) as said:
        (place,), _ = clean([Recording("hall", aisles[1], routes)])
    skipped, grazing = (str(one.message) for one in said)
    assert len(place.routes) == 2 and "odom is off its map" in skipped and "60%" in skipped
    assert "odometry" in skipped and "grazing has 60% of its points in walls" in grazing


def test_each_table_finds_its_picture(tmp_path):
    ros_map(tmp_path / "site.yaml", np.full((9, 9), 254), 1, (0, 0, 0))
    Navigator(tmp_path / "site.yaml").save_costs(tmp_path / "saved.yaml")
    Image.new("RGB", (9, 9), "green").save(tmp_path / "photo.jpg")
    write(tmp_path / "metadata.yaml", "rosbag2_bagfile_information: {}")
    write(tmp_path / "README.txt", "Drives of Tuesday.")
    write(tmp_path / "monday.tum", "# t tx ty\n0 1 1\n")
    write(tmp_path / "photo.csv", "row,col\n1,1\n")
    with pytest.warns(UserWarning, match=r"skipped .*README\.txt"):
        assert [one.picture.name for one in read_folder(tmp_path)] == ["site.yaml", "photo.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("route,x,y\n0,1,1\n", "need a ROS map"),
        ("0,1,1\n", "no header names"),
        ("route,row,col\n0,1,5,2\n", "line 2: expected route, row, col"),
        ("route,row,col\n0,1,2\n,3,4\n", "line 3: its route is empty"),
        ("route,row,col\n0,one,2\n0,1,2\n", "line 2: expected a number"),
        ("route,row,col\n0,99,99\n0,99,90\n", "no route is left"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*off its map")
def test_bad_tracks_name_their_cause(tmp_path, text, message):
    Image.new("RGB", (9, 9), "green").save(tmp_path / "a.png")
    write(tmp_path / "a.csv", text)
    with pytest.raises(ValueError, match=message):
        clean(read_folder(tmp_path))
