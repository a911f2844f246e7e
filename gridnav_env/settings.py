"""The env's arguments as a whole: checked against each other, and shared by every interface."""

from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS, WAITING, Motion
from gridnav_env.dynamics.rules import CRASH_REWARD, RULES
from gridnav_env.grid import MOVER_PLANES, PIT, TERRAIN
from gridnav_env.maps import as_map
from gridnav_env.maps.stacks import is_collection, read_collection
from gridnav_env.maps.zones import characters_of, read_zones
from gridnav_env.options import NAMES, Options
from gridnav_env.randomness import Record

_GENERATOR = ("size", "layout", "density")
_LEFT_OUT = {"movers": 0, "wander": 0.0, "hazard_reward": -1.0}
"""Of files, at these defaults. A comparison knows its finished runs by a hash of the rest."""
_BATCH_CELLS = 2**18
"""A batch of more cells no longer fits the processor's cache."""


class Settings(Options):
    """``Options`` that fit together, and what follows from them.

    After construction ``size`` is (rows, cols), ``map`` is None or read-only walls, (H, W) or
    (M, H, W), and ``zones`` is None or (terrains, H, W).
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
                walls = self.map.any(axis=0) if self.has_collection else self.floor_plan
                self._set(name, checks.cell(name, cell, walls))
        self._refuse_senseless_pairs()
        if self.zones is not None:
            self._check_zones()

    def _take_map(self) -> None:
        if is_collection(self.map):
            walls = read_collection(self.map)
        else:
            found = as_map(self.map, characters_of(self.zones))
            walls = found.walls
            if self.zones is not None:
                self._set("zones", read_zones(self.zones, found))
                walls = walls & ~self.zones.any(axis=0)  # It may have been read without them.
            self._set("start", found.end("start", self.start))
            self._set("goal", found.end("goal", self.goal))
        describes_another = self.size not in (None, walls.shape[-2:])
        if describes_another or self.density is not None or self.layout != "obstacles":
            raise ValueError("size, layout and density describe generated maps; drop them or map")
        walls.flags.writeable = False
        self._set("map", walls)
        self._set("size", walls.shape[-2:])

    def _check_zones(self) -> None:
        if len(zones := self.zones) != len(self.terrain):
            raise ValueError(
                f"zones has {len(zones)} masks and terrain {len(self.terrain)} costs; give one "
                "mask or character for each"
            )
        zones.flags.writeable = False
        for name in ("start", "goal"):
            if (cell := getattr(self, name)) is not None and zones[self.pits, *cell].any():
                raise ValueError(f"{name} {cell} is in a pit; choose another cell")

    def _refuse_senseless_pairs(self) -> None:
        if self.start is not None and self.start == self.goal:
            raise ValueError(f"start and goal are both {self.start}; choose different cells")
        if self.hide_goal and self.view_radius is None:
            raise ValueError("hide_goal needs fog to hide it in; give view_radius too")
        if self.hide_goal and self.shaping:
            raise ValueError("shaping would give away the goal that hide_goal hides; drop one")
        if self.movers and self.has_fog:
            raise ValueError("movers cannot be played under fog; drop movers or view_radius")
        if (self.movers or PIT in self.terrain) and self.hazard_reward >= self.goal_reward:
            raise ValueError("a pit or a mover would pay as well as the goal; lower hazard_reward")
        if self.wander and not self.movers:
            raise ValueError("wander makes movers turn, and there are none; give movers too")
        if self.movers and self.movers >= (floor := np.count_nonzero(~self.floor_plan)):
            raise ValueError(
                f"this map has no room for movers={self.movers}: each needs a cell of its own, and "
                f"at most {floor} are free; use fewer movers, or a larger map"
            )
        if self.zones is not None and not self.has_one_map:
            raise ValueError("zones lie on one fixed map; give that as map, or drop zones")
        if self.levels is not None and self.has_one_map:
            raise ValueError("levels counts maps, and map is only one; drop either")
        if self.map is None and (self.levels or 0) * self.cells > checks.MAX_BATCH_CELLS:
            raise ValueError(
                f"{self.levels} levels of {self.cells:,} cells are past the limit of "
                f"{checks.MAX_BATCH_CELLS:,} cells in all"
            )

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """As the constructor, but an unknown argument's error lists the known ones."""
        if unknown := sorted(arguments.keys() - set(NAMES)):
            raise TypeError(f"GridNav has no argument {unknown[0]!r}; it takes {', '.join(NAMES)}")
        return cls(**arguments)

    def arguments(self) -> dict[str, Any]:
        """The arguments that build an env with these settings."""
        return {name: getattr(self, name) for name in NAMES}

    def equals(self, other: Settings) -> bool:
        """Whether they describe the same world."""
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in NAMES)

    def replace(self, **changes: Any) -> Self:
        """A copy with changes. What described an old kind of map or of collision goes with it."""
        stale = []
        if changes.get("map") is not None:
            stale = [*_GENERATOR, "start", "goal", "zones", "levels"]
        elif self.map is not None and changes.keys() & {"map", *_GENERATOR}:
            stale = ["map", "size", "start", "goal", "zones"]
        elif changes.get("layout", self.layout) != self.layout:
            stale = ["density"]
        if changes.get("on_collision", self.on_collision) != self.on_collision:
            stale.append("collision_reward")
        if changes.get("view_radius", 0) is None:
            stale.append("hide_goal")
        if changes.get("movers") == 0:
            stale.append("wander")
        kept = {name: value for name, value in self.arguments().items() if name not in stale}
        return self.of(**kept | changes)

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file. A map or a zone becomes rows of 0s and 1s."""
        data = self.arguments()
        for name, default in _LEFT_OUT.items():
            if data[name] == default:
                del data[name]
        data["map"], data["zones"] = _as_rows(self.map), _as_rows(self.zones)
        return {name: list(one) if isinstance(one, tuple) else one for name, one in data.items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The inverse of ``to_json``, for every format."""
        data = dict(data)
        data["map"], data["zones"] = _from_rows(data.get("map")), _from_rows(data.get("zones"))
        if data.get("on_collision") == "stay":  # In format 1 a bump paid what a crash does.
            data.setdefault("collision_reward", CRASH_REWARD)
        return cls.of(**data)

    @property
    def motion(self) -> Motion:
        """The table of ``moves``, with a wait among movers."""
        return (WAITING if self.movers else MOTIONS)[self.moves]

    @property
    def pits(self) -> np.ndarray:
        """Whether each kind of terrain is a pit, (terrains,)."""
        return np.array([kind == PIT for kind in self.terrain], bool)

    @property
    def ground_costs(self) -> list[float]:
        """What multiplies the cost of entering each kind of terrain; 1 for a pit."""
        return [1.0 if isinstance(kind, str) else kind for kind in self.terrain]

    def pits_on(self, planes: np.ndarray) -> np.ndarray:
        """Where the pits of maps (…, P, H, W) are, (…, H, W)."""
        return np.asarray(planes[..., TERRAIN + np.flatnonzero(self.pits), :, :].any(axis=-3))

    @property
    def map_shape(self) -> tuple[int, int, int]:
        """A map's (planes, H, W)."""
        return TERRAIN + len(self.terrain), self.size[0], self.size[1]

    @property
    def known_shape(self) -> tuple[int, int, int]:
        """The same for a map as far as it is known, with planes for movers or for fog."""
        return (
            self.map_shape[0] + MOVER_PLANES * bool(self.movers) + self.has_fog,
            self.size[0],
            self.size[1],
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """An observation's (P, H, W)."""
        return self.known_shape[0] + 1 + self.motion.pose_planes, self.size[0], self.size[1]

    @property
    def has_fog(self) -> bool:
        """Whether some cells may be unseen."""
        return self.view_radius is not None

    @property
    def is_static(self) -> bool:
        """Whether the map that the agent knows stays the same throughout an episode.

        Only then does one plan, or one table of actions, serve for every step.
        """
        return not (self.has_fog or self.movers)

    @property
    def has_one_map(self) -> bool:
        """Whether every episode is on the same given map."""
        return self.map is not None and self.map.ndim == 2

    @property
    def has_collection(self) -> bool:
        """Whether episodes are on several given maps."""
        return self.map is not None and self.map.ndim == 3

    @property
    def has_few_maps(self) -> bool:
        """Whether training must keep to some maps, and draw no others."""
        return self.has_collection or self.levels is not None

    @property
    def lengths(self) -> np.ndarray:
        """The steps that each action costs, (A,)."""
        return np.where(self.motion.offset[0].all(axis=-1), self.diagonal_cost, self.motion.length)

    @property
    def cells(self) -> int:
        """The map's area, border included."""
        return self.size[0] * self.size[1]

    @property
    def one_task(self) -> bool:
        """Whether the map, the start and the goal are all fixed."""
        return self.has_one_map and self.start is not None and self.goal is not None

    @property
    def one_episode(self) -> bool:
        """Whether every episode begins in the same way."""
        return self.one_task and self.motion.poses == 1 and not self.movers

    @property
    def teacher_is_right(self) -> bool:
        """Whether there is nothing that the teacher is blind to: slip, or what terrain costs."""
        return not self.slip and all(kind == PIT for kind in self.terrain)

    def how_many(self, cells: int, most: int, least: int = 1) -> int:
        """How many of these maps fit in a budget of cells, within bounds."""
        return min(max(cells // self.cells, least), most)

    def batch_size(self, most: int = 1024) -> int:
        """How many episodes to play side by side."""
        return self.how_many(_BATCH_CELLS, most)

    @property
    def floor_plan(self) -> np.ndarray:
        """The walls of every episode: the given ones, or the border. Shape (H, W), bool."""
        if self.map is not None:
            return np.asarray(self.map.all(axis=0) if self.has_collection else self.map)
        border = np.ones(self.size, bool)
        border[1:-1, 1:-1] = False
        return border

    @cached_property
    def rules(self) -> Record:
        """The ``RULES`` record that kernels and solvers take."""
        rules, motion = _rules_of_motion(self.moves, bool(self.movers)).copy()[0], self.motion
        rules["length"][: motion.actions] = self.lengths
        for name in ("corner_cutting", "shaping", "shaping_gamma", "slip", "goal_reward"):
            rules[name] = getattr(self, name)
        rules["movers"], rules["wander"] = self.movers, self.wander
        rules["hazard_reward"] = self.hazard_reward
        # By default it shrinks with the area, so that no walk costs as much as a crash.
        usual_step = 0.01 * min(1.0, 256 / self.cells)
        rules["step_cost"] = usual_step if self.step_cost is None else self.step_cost
        rules["view_radius"], rules["hide_goal"] = self.view_radius or 0, self.hide_goal
        rules["crash_ends"] = self.on_collision == "terminate"
        # A bump that cost as much as a crash would make it best, on a slippery floor, to idle.
        usual = CRASH_REWARD if rules["crash_ends"] else 0.0
        given = self.collision_reward
        rules["collision_reward"] = usual if given is None else given
        rules["terrain"][: len(self.terrain)] = self.ground_costs
        rules["pits"] = sum(1 << at for at, kind in enumerate(self.terrain) if kind == PIT)
        # Under fog the shortest path does not say how long a task takes, so there is time to walk
        # every cell twice, with its turns.
        exploring = 2 * self.cells * (2 if motion.poses > 1 else 1)
        rules["max_steps"] = self.max_steps or (exploring if self.has_fog else 0)
        return rules


@cache
def _rules_of_motion(moves: int | str, waits: bool) -> np.ndarray:
    """The part of ``RULES`` that follows from the moves alone, as an array of one."""
    boxed, motion = np.zeros(1, RULES), (WAITING if waits else MOTIONS)[moves]
    rules = boxed[0]
    rules["poses"], rules["actions"] = motion.poses, motion.actions
    for name in ("next_pose", "previous_pose", "offset", "veers"):
        table = getattr(motion, name)
        rules[name][tuple(slice(side) for side in table.shape)] = table
    rules["diagonals"] = motion.offset.all(axis=-1).any()
    return boxed


def _as_rows(masks: np.ndarray | None) -> Any:
    if masks is None:
        return None
    if masks.ndim == 3:
        return [_as_rows(mask) for mask in masks]
    text, width = (masks + np.uint8(ord("0"))).tobytes().decode(), masks.shape[1]
    return [text[start : start + width] for start in range(0, len(text), width)]


def _from_rows(rows: Any) -> Any:
    if isinstance(rows, str):
        return np.frombuffer(rows.encode(), np.uint8) - ord("0")
    return None if rows is None else [_from_rows(row) for row in rows]
