"""The env's arguments, each declared once: its default, its check, and its flag and help.

This module loads no kernel, so that the command's help comes at once.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS
from gridnav_env.grid import PIT, Cell

Check = Callable[[str, Any], Any]
"""Takes an argument's name and value, and returns the value in its standard form."""


def _option(default: Any, check: Check | None, help: str, **flag: Any) -> Any:
    """A field. ``flag`` is for argparse; without it, the flag is a switch."""
    return dataclasses.field(default=default, metadata={"check": check, "help": help, "flag": flag})


def _choice(*allowed: Any) -> Check:
    return partial(checks.one_of, allowed=allowed)


def _between(low: float, high: float = np.inf) -> Check:
    return partial(checks.number, low=low, high=high)


def _size(name: str, value: Any) -> Cell:
    sides = (value, value) if isinstance(value, Integral) else value
    sides = checks.pair(name, sides, "a whole number or (rows, cols)")
    rows, cols = (checks.whole(name, side, 1, checks.MAX_SIDE) for side in sides)
    checks.map_shape(rows, cols)
    return rows, cols


def _layout(name: str, value: Any) -> str:
    from gridnav_env.layouts import LAYOUTS

    return checks.one_of(name, value, LAYOUTS)


def _terrain(name: str, value: Any) -> tuple[float | str, ...]:
    kinds = value.tolist() if isinstance(value, np.ndarray) else value
    is_list = isinstance(kinds, tuple | list) and len(kinds) <= checks.MAX_TERRAINS
    if not is_list or any(isinstance(kind, str) and kind != PIT for kind in kinds):
        raise ValueError(
            f"{name} must list up to {checks.MAX_TERRAINS} kinds of ground, each a cost or "
            f"{PIT!r}, such as (3.0, {PIT!r}); got {kinds!r}"
        )
    return tuple(
        PIT if isinstance(kind, str) else checks.number(name, kind, 0.001, 10**6) for kind in kinds
    )


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


_SWITCH = _choice(False, True)
_REWARD = _between(-(10**6), 10**6)
_CELL: dict[str, Any] = {"nargs": 2, "type": int, "metavar": ("ROW", "COL")}


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """The arguments of ``GridNav-v0``. Those with no check here depend on the map."""

    size: Any = _option(
        None,
        _size,
        "a side, or rows and columns, border included (default 16)",
        nargs="+",
        type=int,
        metavar="N",
    )
    layout: str = _option(
        "obstacles", _layout, "obstacles (default), scatter, maze, rooms, mixed", metavar="NAME"
    )
    density: float | None = _option(None, _between(0, 1), "0 (an empty room) to 1", type=float)
    map: Any = _option(
        None, None, "a fixed map (text, MovingAI, ROS, image, .npy), or a folder", metavar="PATH"
    )
    start: Cell | None = _option(None, None, "a fixed start (default: a text map's S)", **_CELL)
    goal: Cell | None = _option(None, None, "a fixed goal (default: a text map's G)", **_CELL)
    moves: int | str = _option(
        8, _choice(*MOTIONS), "8 (default), 4, or drive: left, right, forward", type=_number_or_word
    )
    corner_cutting: bool = _option(False, _SWITCH, "a diagonal may pass a blocked side cell")
    on_collision: str = _option(
        "terminate", _choice("terminate", "stay"), "terminate (default) or stay", metavar="RULE"
    )
    collision_reward: float | None = _option(
        None,
        _REWARD,
        "what a collision pays (default -1, or 0 under stay)",
        type=float,
        metavar="R",
    )
    slip: float = _option(
        0.0, _between(0, 1), "the chance that a move veers left or right", type=float, metavar="P"
    )
    terrain: Sequence[float | str] = _option(
        (),
        _terrain,
        "each extra kind of ground: what multiplies its cost, or pit; such as 3 8 pit",
        nargs="*",
        type=_number_or_word,
        metavar="COST",
    )
    shaping: bool = _option(False, _SWITCH, "potential-based reward shaping")
    shaping_gamma: float = _option(
        0.99,
        _between(0, 1),
        "the shaping's discount (default 0.99); training sets it to the learner's",
        type=float,
        metavar="G",
    )
    max_distance: float | None = _option(
        None, _between(1), "the longest shortest path of a task", type=float, metavar="D"
    )
    max_steps: int | None = _option(
        None,
        partial(checks.whole, low=1, high=10**9),
        "the time limit (default: by task)",
        type=int,
        metavar="N",
    )
    split: str = _option(
        "train", _choice("train", "validation", "test"), "train, validation or test", metavar="NAME"
    )

    levels: int | None = _option(
        None,
        partial(checks.whole, low=1, high=checks.MAX_CELLS),
        "how many maps the training split holds (default: no limit)",
        type=int,
        metavar="N",
    )
    zones: Any = _option(
        None,
        None,
        "on a fixed map, where each terrain lies: a mask's file, or a text map's character",
        nargs="+",
        metavar="ZONE",
    )
    view_radius: int | None = _option(
        None,
        partial(checks.whole, low=1, high=checks.MAX_VIEW_RADIUS),
        "fog: how many cells far the agent sees (default: the whole map)",
        type=int,
        metavar="N",
    )
    hide_goal: bool = _option(False, _SWITCH, "under fog, show the goal only once it is seen")
    goal_reward: float = _option(
        1.0, _REWARD, "what reaching the goal pays (default 1)", type=float, metavar="R"
    )
    step_cost: float | None = _option(
        None,
        _between(0, 10**6),
        "what a straight move costs (default 0.01, and less past 256 cells)",
        type=float,
        metavar="C",
    )
    diagonal_cost: float = _option(
        2**0.5, _between(1, 100), "a diagonal's length (default: root 2)", type=float, metavar="L"
    )
    observation: str = _option(
        "binary", _choice("binary", "float"), "binary (default) or float planes", metavar="KIND"
    )
    movers: int = _option(
        0,
        partial(checks.whole, low=0),
        "how many obstacles move; with any, a last action waits",
        type=int,
        metavar="N",
    )
    wander: float = _option(
        0.0, _between(0, 1), "the chance that a mover turns left or right", type=float, metavar="P"
    )
    hazard_reward: float = _option(
        -1.0, _REWARD, "what a pit or meeting a mover pays (default -1)", type=float, metavar="R"
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, check = getattr(self, field.name), field.metadata["check"]
            if check is not None and value is not field.default:
                self._set(field.name, check(field.name, value))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


NAMES = tuple(field.name for field in dataclasses.fields(Options))
