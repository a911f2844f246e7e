"""Costs learned from tracked people: ``python -m benchmarks.walks FOLDER [TRIAL...]``.

A trial from 0 to 4 holds out that fifth of each photo's routes. Any other holds out the photos
whose names begin with it.
The score is ``route_distance``, as a share of a straight line's. It is given again for the photos
as an editor would save them: as JPEG once more, and at half and twice their size.
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from agents import Navigator
from agents.costs.folders import read_folder
from agents.costs.learning import fit_costs
from agents.costs.pictures import PictureCosts
from agents.costs.places import Recording, clean, evenly
from agents.costs.route_loss import route_distance

FOLDS = 5


def part(recordings: list[Recording], trial: str, held_out: bool) -> list[Recording]:
    """One side of a trial's split."""
    parts = []
    for name, picture, routes in recordings:
        place_is_out = Path(name).name.startswith(trial)
        kept = {
            label: route
            for number, (label, route) in enumerate(routes.items())
            if (place_is_out or str(number % FOLDS) == trial) == held_out
        }
        parts += [Recording(name, picture, kept)] * bool(kept)
    return parts


def saved_again(path: Path, scale: float) -> np.ndarray:
    photo, file = Image.open(path), io.BytesIO()
    photo.resize([round(scale * side) for side in photo.size]).save(file, "JPEG")
    return np.array(Image.open(file))


def distances(agent: PictureCosts, recordings: list[Recording], scale: float | None) -> np.ndarray:
    """From each real route to the agent's, and to a straight line, in the original's pixels.

    Shape (N, 3), with whether it knew the place.
    """
    found = []
    for _, picture, routes in recordings:
        navigator = Navigator(saved_again(picture, scale) if scale else picture, agent)
        shape = np.array(navigator.blocked.shape)
        stretch = shape / Image.open(picture).size[::-1]
        for real in routes.values():
            ends = ((real[[0, -1]] + 0.5) * stretch - 0.5).clip(0, shape - 1)
            rivals = navigator.route(*ends).cells, evenly(ends, 1)
            errors = [route_distance((rival + 0.5) / stretch - 0.5, real) for rival in rivals]
            found.append([*errors, navigator.place is not None])
    return np.array(found)


if __name__ == "__main__":
    recordings = read_folder(sys.argv[1])
    for seed, trial in enumerate(sys.argv[2:] or map(str, range(FOLDS))):
        began = time.perf_counter()
        agent = fit_costs(*clean(part(recordings, trial, held_out=False)), seed)
        print(f"{trial}: {time.perf_counter() - began:.0f} s of training")
        for name, scale in {"as they are": None, "as JPEG": 1, "half": 0.5, "twice": 2}.items():
            found = distances(agent, part(recordings, trial, held_out=True), scale)
            ours, straight, known = found.mean(axis=0)
            scores = f"{ours:.1f} pixels against {straight:.1f}, a share of {ours / straight:.2f}"
            print(f"  {name}: {len(found)} routes, {scores}; {known:.0%} known", flush=True)
