"""How closely learned costs follow real routes: the score of ``gridnav learn``."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agents.costs.base import MoveCosts, clear_moves
from agents.costs.learning import fit_costs, remember
from agents.costs.pictures import PictureCosts
from agents.costs.places import Place, evenly, walked
from agents.costs.route_loss import route_distance
from agents.costs.scenes import cell_for, is_one_way, thinned
from agents.navigation.navigator import Navigator
from agents.navigation.routes import NoRouteError
from gridnav_env.dynamics.motion import SIXTEEN
from gridnav_env.maps import GridMap

_FOLDS, _MOST_SCORED = 5, 120
_PART = 192
"""In cells. A longer drive is held out and scored in parts."""
_PIXELS_A_CELL = 3
"""Routes on a larger picture would take longer, and be no more telling."""
_GAIN, _ROUNDING = 0.9, 0.1
"""Learned costs leave less than this share of the shortest route's error, less so many pixels."""


class _Lengths:
    """Costs under which the cheapest route is the shortest, in the same sixteen directions."""

    def read_map(self, source: GridMap) -> GridMap:
        return source

    def move_costs(self, planes: np.ndarray, grid: GridMap) -> MoveCosts:
        return MoveCosts.even(SIXTEEN, clear_moves(grid.walls, SIXTEEN))


class Comparison(NamedTuple):
    """A real route (T, 2), and between its ends the learned one and the shortest, in pixels."""

    real: np.ndarray
    learned: np.ndarray
    shortest: np.ndarray


class Errors(NamedTuple):
    """The mean ``route_distance`` to some real routes, of the learned ones and of the shortest.

    ``rounding`` is how much of either may be due to pixels alone.
    """

    routes: int
    learned: float
    shortest: float
    rounding: float
    unit: str

    @property
    def is_better(self) -> bool:
        """Whether learning has brought them clearly nearer."""
        return self.learned < _GAIN * self.shortest - self.rounding

    def __str__(self) -> str:
        return (
            f"its routes lie {self.learned:.2f} {self.unit} from the real ones, and the shortest "
            f"{self.shortest:.2f} {self.unit} (stretches scored: {self.routes})"
        )


class Following(NamedTuple):
    """The errors on held-out routes, if there were enough to spare some, and on all the routes."""

    held_out: Errors | None
    shown: Errors
    has_learned: bool

    def __str__(self) -> str:
        held_out = "There are too few routes for a held-out score."
        lines = [
            f"On held-out routes, {self.held_out}." if self.held_out else held_out,
            f"On those that it learned from, {self.shown}.",
        ]
        if not self.has_learned:
            lines.append(
                "Warning: it has learned nothing that holds for other routes, and only remembers "
                "these; give it more."
                if self.shown.is_better
                else "Warning: it has learned nothing; the shortest routes follow these as well."
            )
        return "\n".join(lines)


def fit_and_score(
    places: list[Place], drawn_walls: bool, seed: int = 0, progress: bool = False
) -> tuple[PictureCosts, Following]:
    """``fit_costs`` on four routes in five, and a score on the fifth, which it then remembers."""
    parts = [list(_parts(place)) for place in places]
    order = np.random.default_rng(seed).permutation(sum(map(len, parts)))
    spared = iter(order % _FOLDS == _FOLDS - 1)
    kept, held_out = [], []
    for place, own in zip(places, parts, strict=True):
        out = list(itertools.islice(spared, len(own)))
        out[0] &= not all(out)  # Or it would not know the place.
        kept.append(place._replace(routes=list(itertools.compress(own, np.logical_not(out)))))
        held_out += [place._replace(routes=list(itertools.compress(own, out)))] * any(out)
    learned = fit_costs(kept if held_out else places, drawn_walls, seed, progress)
    score = errors(learned, held_out) if held_out else None
    if held_out:
        remember(learned, places, seed, progress)
    shown = errors(learned, places)
    # A held-out part of a lone lap lies where no other goes, so no memory could help with it.
    is_telling = sum(len(place.routes) for place in places) >= _FOLDS
    return learned, Following(score, shown, (score if score and is_telling else shown).is_better)


def _parts(place: Place) -> Iterator[np.ndarray]:
    """Its routes, evenly spaced, with the long ones cut up."""
    cell = cell_for(place)
    for route in place.routes:
        points = evenly(thinned(route, cell), cell / 2)
        cuts = np.linspace(0, len(points) - 1, math.ceil(len(points) / 2 / _PART) + 1).astype(int)
        yield from (points[first : last + 1] for first, last in itertools.pairwise(cuts))


def _one_way(route: np.ndarray) -> list[np.ndarray]:
    """A route, halved until no part of it is a loop."""
    if len(route) <= 2 or is_one_way(route, walked(route)[-1] / (len(route) - 1)):
        return [route]
    return _one_way(route[: len(route) // 2 + 1]) + _one_way(route[len(route) // 2 :])


def compare(
    costs: PictureCosts, place: Place, most: int
) -> tuple[Navigator, Place, list[Comparison]]:
    """The place at the size at which it is scored, its navigator, and some of its stretches."""
    place = place.shrunk(int(cell_for(place) // _PIXELS_A_CELL))
    navigators = Navigator(place.grid, costs), Navigator(place.grid, _Lengths())
    stretches, found = [one for part in _parts(place) for one in _one_way(part)], []
    for real in stretches[:: math.ceil(len(stretches) / most)]:
        free = real[~place.grid.walls[*real.round().astype(int).T]]
        with contextlib.suppress(NoRouteError):  # Noise has put its ends on two sides of a wall.
            if len(free) > 1:
                rivals = [one.route(free[0], free[-1]).cells for one in navigators]
                found.append(Comparison(real, *rivals))
    return navigators[0], place, found


def errors(costs: PictureCosts, places: list[Place]) -> Errors:
    """In metres if all the places are ROS maps, and otherwise in the user's pixels."""
    in_metres, found = all(place.grid.frame for place in places), []
    for place in places:
        _, small, compared = compare(costs, place, math.ceil(_MOST_SCORED / len(places)))
        pixel = small.grid.frame.resolution if in_metres and small.grid.frame else small.scale
        for real, *rivals in compared:
            found.append(
                pixel * np.array([*(route_distance(one, real) for one in rivals), _ROUNDING])
            )
    learned, shortest, rounding = np.mean(found or [(0, 0, 0)], axis=0).tolist()
    return Errors(len(found), learned, shortest, rounding, "m" if in_metres else "pixels")
