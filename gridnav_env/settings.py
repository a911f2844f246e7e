"""The environment's arguments, checked once and shared by every interface."""

import dataclasses
import os
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from gridnav_env import checks
from gridnav_env.dynamics.rules import RULES
from gridnav_env.grid import TERRAIN, Cell
from gridnav_env.layouts import LAYOUTS
from gridnav_env.randomness import Record
from gridnav_env.tasks.splits import SPLITS

_GENERATOR = ("size", "layout", "density")


@dataclasses.dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of ``GridNav-v0``; ``GridNavEnv`` says what each means.

    After construction ``size`` is (rows, cols), and ``map`` is None or a read-only bool array.
    """

    size: Any = None
    layout: str = "obstacles"
    density: float | None = None
    map: Any = None
    start: Cell | None = None
    goal: Cell | None = None
    moves: int = 8
    corner_cutting: bool = False
    on_collision: str = "terminate"
    slip: float = 0.0
    terrain: Sequence[float] = ()
    shaping: bool = False
    shaping_gamma: float = 0.99
    max_distance: float | None = None
    max_steps: int | None = None
    split: str = "train"

    def __post_init__(self) -> None:
        clean = self._checked_rules() | self._checked_map()
        for name, value in clean.items():
            object.__setattr__(self, name, value)
        for name in ("start", "goal"):
            if (cell := getattr(self, name)) is not None:
                object.__setattr__(self, name, checks.cell(name, cell, self.floor_plan))
        if self.start is not None and self.start == self.goal:
            raise ValueError(f"start and goal are both {self.start}; choose different cells")

    def _checked_rules(self) -> dict[str, Any]:
        terrain = self.terrain.tolist() if isinstance(self.terrain, np.ndarray) else self.terrain
        if not isinstance(terrain, tuple | list) or len(terrain) > checks.MAX_TERRAINS:
            raise ValueError(
                f"terrain must list up to {checks.MAX_TERRAINS} costs, such as (3.0, 8.0); "
                f"got {terrain!r}"
            )
        clean = {
            "layout": checks.one_of("layout", self.layout, LAYOUTS),
            "moves": checks.one_of("moves", self.moves, (4, 8)),
            "corner_cutting": checks.one_of("corner_cutting", self.corner_cutting, (False, True)),
            "on_collision": checks.one_of("on_collision", self.on_collision, ("terminate", "stay")),
            "slip": checks.number("slip", self.slip, 0, 1),
            "terrain": tuple(checks.number("terrain", cost, 0.001, 10**6) for cost in terrain),
            "shaping": checks.one_of("shaping", self.shaping, (False, True)),
            "shaping_gamma": checks.number("shaping_gamma", self.shaping_gamma, 0, 1),
            "split": checks.one_of("split", self.split, SPLITS),
        }
        if self.density is not None:
            clean["density"] = checks.number("density", self.density, 0, 1)
        if self.max_distance is not None:
            clean["max_distance"] = checks.number("max_distance", self.max_distance, 1)
        if self.max_steps is not None:
            clean["max_steps"] = checks.whole("max_steps", self.max_steps, 1, 10**9)
        return clean

    def _checked_map(self) -> dict[str, Any]:
        size = self.size
        if size is not None:
            sides = (size, size) if isinstance(size, Integral) else size
            sides = checks.pair("size", sides, "a whole number or (rows, cols)")
            least = 3 if self.map is None else 1
            size = tuple(checks.whole("size", side, least, checks.MAX_SIDE) for side in sides)
            checks.map_shape(*size)
        if self.map is None:
            return {"size": size or (16, 16)}

        clean: dict[str, Any] = {}
        if isinstance(self.map, str | os.PathLike):
            from gridnav_env.maps import read_map

            found = read_map(self.map)
            walls = found.walls
            clean["start"] = found.start if self.start is None else self.start
            clean["goal"] = found.goal if self.goal is None else self.goal
        else:
            walls = checks.wall_array(self.map)
        if (
            size not in (None, walls.shape)
            or self.density is not None
            or self.layout != "obstacles"
        ):
            raise ValueError("size, layout and density describe generated maps; drop them or map")
        walls.flags.writeable = False
        return clean | {"map": walls, "size": walls.shape}

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """As the constructor, but an unknown argument's error lists the known ones."""
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(arguments.keys() - set(known)):
            raise TypeError(f"GridNav has no argument {unknown[0]!r}; it takes {', '.join(known)}")
        return cls(**arguments)

    def arguments(self) -> dict[str, Any]:
        """The arguments that build an env with these settings."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def replace(self, **changes: Any) -> Self:
        """A copy with changes. Another kind of map also drops what described the old one."""
        kept = self.arguments()
        if changes.get("map") is not None:
            stale = [*_GENERATOR, "start", "goal"]
        elif self.map is not None and changes.keys() & {"map", *_GENERATOR}:
            stale = ["map", "size", "start", "goal"]
        else:
            stale = ["density"] if changes.get("layout", self.layout) != self.layout else []
        return self.of(**{name: kept[name] for name in kept if name not in stale} | changes)

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file. A fixed map becomes rows of 0s and 1s."""
        data = self.arguments()
        if self.map is not None:
            data["map"] = [row.tobytes().decode() for row in self.map + np.uint8(ord("0"))]
        return {name: list(one) if isinstance(one, tuple) else one for name, one in data.items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The inverse of ``to_json``."""
        if (rows := data.get("map")) is not None:
            walls = [np.frombuffer(row.encode(), np.uint8) - ord("0") for row in rows]
            data = data | {"map": walls}
        return cls.of(**data)

    @property
    def shape(self) -> tuple[int, int, int]:
        """An observation's (P, H, W)."""
        return TERRAIN + len(self.terrain), self.size[0], self.size[1]

    @property
    def cells(self) -> int:
        """The map's area, border included."""
        return self.size[0] * self.size[1]

    def how_many(self, cells: int, most: int, least: int = 1) -> int:
        """How many of these maps fit in a budget of cells, within bounds."""
        return min(max(cells // self.cells, least), most)

    @property
    def step_cost(self) -> float:
        """The cost of a straight move. It shrinks with the area, so no walk costs a crash."""
        return 0.01 * min(1.0, 256 / self.cells)

    @property
    def floor_plan(self) -> np.ndarray:
        """The walls of every episode: the fixed map, or the border. Shape (H, W), bool."""
        if self.map is not None:
            return self.map
        border = np.ones(self.size, bool)
        border[1:-1, 1:-1] = False
        return border

    @cached_property
    def rules(self) -> Record:
        """The ``RULES`` record that kernels and solvers take."""
        rules = np.zeros(1, RULES)[0]
        for name in ("moves", "corner_cutting", "shaping", "shaping_gamma", "slip", "step_cost"):
            rules[name] = getattr(self, name)
        rules["stride"] = 8 // self.moves
        rules["crash_ends"] = self.on_collision == "terminate"
        rules["terrain"][: len(self.terrain)] = self.terrain
        rules["max_steps"] = self.max_steps or 0
        return rules
