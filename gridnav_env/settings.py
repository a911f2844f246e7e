"""The env's arguments as a whole: checked against each other, and shared by every interface."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS, Motion
from gridnav_env.dynamics.rules import CRASH_REWARD, RULES
from gridnav_env.grid import TERRAIN
from gridnav_env.maps import as_map
from gridnav_env.options import NAMES, Options
from gridnav_env.randomness import Record

_GENERATOR = ("size", "layout", "density")


class Settings(Options):
    """``Options`` that fit together, and what follows from them.

    After construction ``size`` is (rows, cols), and ``map`` is None or a read-only bool array.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.map is None:
            self._set("size", self.size or (16, 16))
            checks.whole("size", min(self.size), 3, checks.MAX_SIDE)
        else:
            self._take_map()
        for name in ("start", "goal"):
            if (cell := getattr(self, name)) is not None:
                self._set(name, checks.cell(name, cell, self.floor_plan))
        if self.start is not None and self.start == self.goal:
            raise ValueError(f"start and goal are both {self.start}; choose different cells")

    def _take_map(self) -> None:
        found = as_map(self.map)
        walls = found.walls
        self._set("start", found.end("start", self.start))
        self._set("goal", found.end("goal", self.goal))
        describes_another = self.size not in (None, walls.shape)
        if describes_another or self.density is not None or self.layout != "obstacles":
            raise ValueError("size, layout and density describe generated maps; drop them or map")
        walls.flags.writeable = False
        self._set("map", walls)
        self._set("size", walls.shape)

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """As the constructor, but an unknown argument's error lists the known ones."""
        if unknown := sorted(arguments.keys() - set(NAMES)):
            raise TypeError(f"GridNav has no argument {unknown[0]!r}; it takes {', '.join(NAMES)}")
        return cls(**arguments)

    def arguments(self) -> dict[str, Any]:
        """The arguments that build an env with these settings."""
        return {name: getattr(self, name) for name in NAMES}

    def replace(self, **changes: Any) -> Self:
        """A copy with changes. What described an old kind of map or of collision goes with it."""
        stale = []
        if changes.get("map") is not None:
            stale = [*_GENERATOR, "start", "goal"]
        elif self.map is not None and changes.keys() & {"map", *_GENERATOR}:
            stale = ["map", "size", "start", "goal"]
        elif changes.get("layout", self.layout) != self.layout:
            stale = ["density"]
        if changes.get("on_collision", self.on_collision) != self.on_collision:
            stale.append("collision_reward")
        kept = {name: value for name, value in self.arguments().items() if name not in stale}
        return self.of(**kept | changes)

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file. A fixed map becomes rows of 0s and 1s."""
        data = self.arguments()
        if self.map is not None:
            data["map"] = [row.tobytes().decode() for row in self.map + np.uint8(ord("0"))]
        return {name: list(one) if isinstance(one, tuple) else one for name, one in data.items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The inverse of ``to_json``, for every format."""
        data = dict(data)
        if (rows := data.get("map")) is not None:
            data["map"] = [np.frombuffer(row.encode(), np.uint8) - ord("0") for row in rows]
        if data.get("on_collision") == "stay":  # In format 1 a bump paid what a crash does.
            data.setdefault("collision_reward", CRASH_REWARD)
        return cls.of(**data)

    @property
    def motion(self) -> Motion:
        """The table of ``moves``."""
        return MOTIONS[self.moves]

    @property
    def map_shape(self) -> tuple[int, int, int]:
        """A map's (planes, H, W)."""
        return TERRAIN + len(self.terrain), self.size[0], self.size[1]

    @property
    def shape(self) -> tuple[int, int, int]:
        """An observation's (P, H, W)."""
        return self.map_shape[0] + 1 + self.motion.pose_planes, self.size[0], self.size[1]

    @property
    def cells(self) -> int:
        """The map's area, border included."""
        return self.size[0] * self.size[1]

    @property
    def one_task(self) -> bool:
        """Whether the map, the start and the goal are all fixed."""
        return self.map is not None and self.start is not None and self.goal is not None

    @property
    def teacher_is_right(self) -> bool:
        """Whether a shortest path is also the best one."""
        return not (self.slip or self.terrain)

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
        rules, motion = np.zeros(1, RULES)[0], self.motion
        rules["poses"], rules["actions"] = motion.poses, motion.actions
        for name in ("next_pose", "previous_pose", "offset", "length", "veers"):
            table = getattr(motion, name)
            rules[name][tuple(slice(side) for side in table.shape)] = table
        rules["diagonals"] = motion.offset.all(axis=-1).any()
        for name in ("corner_cutting", "shaping", "shaping_gamma", "slip", "step_cost"):
            rules[name] = getattr(self, name)
        rules["crash_ends"] = self.on_collision == "terminate"
        # A bump that cost as much as a crash would make it best, on a slippery floor, to idle.
        usual = CRASH_REWARD if rules["crash_ends"] else 0.0
        given = self.collision_reward
        rules["collision_reward"] = usual if given is None else given
        rules["terrain"][: len(self.terrain)] = self.terrain
        rules["max_steps"] = self.max_steps or 0
        return rules
