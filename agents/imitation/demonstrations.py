"""Recorded trajectories, and their ``.npz`` files. ``docs/formats.md`` gives the format."""

import dataclasses
import io
import os
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from agents.storage.files import check_version, write_atomically
from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS, WAITING, Motion
from gridnav_env.dynamics.movers import mover_planes, with_movers
from gridnav_env.dynamics.observations import known_along
from gridnav_env.grid import GOAL, MOVER_PLANES, PIT, TERRAIN, WALLS, locate
from gridnav_env.maps.files import decoding, reading
from gridnav_env.settings import Settings
from gridnav_env.simulator import Episode

FORMAT = 3
MAX_UNPACKED_BYTES = 2**31
_OPTIONAL = "layout", "poses", "view_radius", "hide_goal", "pits", "movers", "wander"


class Routes(NamedTuple):
    """Each episode's map and length (E,); and each step's state (T, 3), action and movers."""

    maps: np.ndarray
    lengths: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    movers: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Demonstrations:
    """T steps, in E episodes, on M maps. Construction checks them.

    Attributes:
        maps: Walls, goal and any terrain, (M, P, H, W) of 0 and 1.
        held_out: Whether a map is kept from training, (M,).
        episode_map: Each episode's map, (E,).
        episode_length: Each episode's number of steps, (E,).
        positions: The (row, col) before each step, episode after episode, (T, 2).
        actions: The action of each step, (T,).
        moves: As for the env.
        corner_cutting: The rule that they were recorded under.
        layout: The layout of the maps, if it is known.
        poses: The pose before each step, (T,), if the moves have several.
        view_radius: The fog that they were recorded under. ``maps`` are the true ones all the same.
        hide_goal: Likewise.
        pits: Whether each kind of terrain is a pit, if any is.
        movers: The (heading, row, col) of any movers before each step, (T, N, 3).
        wander: Theirs.
    """

    maps: np.ndarray
    held_out: np.ndarray
    episode_map: np.ndarray
    episode_length: np.ndarray
    positions: np.ndarray
    actions: np.ndarray
    moves: int | str
    corner_cutting: bool
    layout: str | None = None
    poses: np.ndarray | None = None
    view_radius: int | None = None
    hide_goal: bool = False
    pits: np.ndarray | None = None
    movers: np.ndarray | None = None
    wander: float = 0.0

    def __post_init__(self) -> None:
        if self.layout is not None:
            object.__setattr__(self, "layout", str(self.layout))
        moves = checks.one_of("moves", np.asarray(self.moves).tolist(), MOTIONS)
        object.__setattr__(self, "moves", moves)
        self._accept("corner_cutting", (), 0, 1, bool)
        self._accept("hide_goal", (), 0, 1, bool)
        if self.view_radius is not None:
            self._accept("view_radius", (), 1, checks.MAX_VIEW_RADIUS, int)
        count, planes, rows, cols = self._accept("maps", (None,) * 4, 0, 1, np.int8)
        checks.whole("the number of planes in maps", planes, 2, 2 + checks.MAX_TERRAINS)
        checks.map_shape(rows, cols)
        if (self.maps[:, GOAL].sum(axis=(1, 2)) != 1).any():
            raise ValueError("each map must have exactly one goal, in its second plane")
        self._accept("held_out", (count,), 0, 1, bool)
        (episodes,) = self._accept("episode_map", (None,), 0, count - 1, np.int32)
        self._accept("episode_length", (episodes,), 1, 10**9, np.int32)
        steps = int(self.episode_length.sum(dtype=np.int64))
        self._accept("actions", (steps,), 0, self.motion.actions - 1, np.int8)
        self._accept("positions", (steps, 2), 0, (rows - 1, cols - 1), np.int16)
        if self.motion.poses > 1 or self.poses is not None:
            self._accept("poses", (steps,), 0, self.motion.poses - 1, np.int8)
        if self.pits is not None:
            self._accept("pits", (planes - TERRAIN,), 0, 1, bool)
        if self.movers is not None:
            highest = MOVER_PLANES - 1, rows - 1, cols - 1
            self._accept("movers", (steps, None, 3), 0, highest, np.int16)
        wander = checks.number("wander", np.asarray(self.wander).tolist(), 0, 1)
        object.__setattr__(self, "wander", wander)
        if (on_wall := self.maps[self.step_map, WALLS, *self.positions.T]).any():
            raise ValueError(f"step {on_wall.argmax()} stands on a wall; positions are (row, col)")

    def _accept(self, name: str, shape: tuple, low: int, high: Any, kind: Any) -> tuple[int, ...]:
        array = np.asarray(getattr(self, name))
        sides = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(want in (None, got) for want, got in sides)
        if not fits or not array.size:
            wanted = str(shape).replace("None", "any")
            raise ValueError(f"{name} must have shape {wanted} and not be empty; got {array.shape}")
        numbers = array.dtype.kind
        whole = numbers in "biu" or (numbers == "f" and (array == array.round()).all())
        if not whole or (array < low).any() or (array > high).any():
            raise ValueError(f"{name} must hold whole numbers from {low} to {high}")
        object.__setattr__(self, name, array.astype(kind, order="C") if shape else kind(array))
        return array.shape

    @property
    def step_map(self) -> np.ndarray:
        """Each step's map, (T,)."""
        return np.repeat(self.episode_map.astype(np.int64), self.episode_length)

    @property
    def motion(self) -> Motion:
        """The table of ``moves``."""
        return (MOTIONS if self.movers is None else WAITING)[self.moves]

    @property
    def step_poses(self) -> np.ndarray:
        """Each step's pose, (T,)."""
        return np.zeros_like(self.actions) if self.poses is None else self.poses

    @property
    def states(self) -> np.ndarray:
        """Each step's flat index into (O, H, W), shape (T,)."""
        shape = self.motion.poses, *self.maps.shape[2:]
        return np.ravel_multi_index((self.step_poses, *self.positions.T), shape)

    @property
    def rules(self) -> dict[str, Any]:
        """The env's arguments that they record."""
        names = "moves", "corner_cutting", "view_radius", "hide_goal"
        return {name: getattr(self, name) for name in names}

    def known_maps(self, steps: np.ndarray) -> np.ndarray:
        """The maps as they were known at steps that run through whole episodes."""
        if self.movers is not None:
            return with_movers(self.maps[self.step_map[steps]], self.movers[steps])
        ends, known = np.cumsum(self.episode_length), list[np.ndarray]()
        for episode in dict.fromkeys(np.searchsorted(ends, steps, side="right").tolist()):
            walk = self.positions[ends[episode] - self.episode_length[episode] : ends[episode]]
            planes = self.maps[self.episode_map[episode]]
            known += known_along(planes, walk, self.view_radius, self.hide_goal)
        return np.array(known)

    def futures(self, steps: np.ndarray, count: int) -> np.ndarray | None:
        """The planes of any movers for a count of steps after some; −1 past an episode's end."""
        if self.movers is None:
            return None
        ends, later = np.cumsum(self.episode_length), steps[:, None] + np.arange(1, count + 1)
        planes = mover_planes(self.movers.take(later, axis=0, mode="clip"), self.maps.shape)
        planes[later >= ends[np.searchsorted(ends, steps, side="right"), None]] = -1
        return planes

    def env_arguments(self) -> dict[str, Any]:
        """The env that they come from, as far as they show it. What they all share is fixed."""
        # What their terrains cost is not recorded, and imitation does not ask.
        pits = np.zeros(self.maps.shape[1] - TERRAIN) if self.pits is None else self.pits
        rules = self.rules | {"terrain": tuple(PIT if pit else 1.0 for pit in pits)}
        if self.movers is not None:
            rules |= {"movers": self.movers.shape[1], "wander": self.wander}
        walls = self.maps[:, WALLS]
        if (walls != walls[0]).any():
            return rules | {"size": walls.shape[1:], "layout": self.layout or "obstacles"}
        firsts = np.cumsum(self.episode_length) - self.episode_length
        ends = {"start": self.positions[firsts], "goal": locate(self.maps[:, GOAL])}
        shared = {name: one[0] for name, one in ends.items() if (one == one[0]).all()}
        if (ground := self.maps[:, TERRAIN:]).size and (ground == ground[0]).all():
            shared["zones"] = ground[0]
        return rules | {"map": walls[0]} | shared

    def remaining(self, action_lengths: np.ndarray | None = None) -> np.ndarray:
        """The length still walked from each step, (T,). NaN in an episode that misses its goal."""
        steps = self.motion.offset[self.step_poses, self.actions]
        lengths = (self.motion.length if action_lengths is None else action_lengths)[self.actions]
        walked, ends = np.cumsum(lengths), np.cumsum(self.episode_length) - 1
        goals = locate(self.maps[:, GOAL])[self.episode_map]
        arrived = (self.positions[ends] + steps[ends] == goals).all(axis=1)
        totals = np.where(arrived, walked[ends], np.nan)
        return np.repeat(totals, self.episode_length) - walked + lengths

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a compressed ``.npz``, whole or not at all."""
        buffer = io.BytesIO()
        arrays = {name: item for name, item in vars(self).items() if item is not None}
        np.savez_compressed(buffer, format=FORMAT, **arrays)
        write_atomically(path, buffer.getvalue())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file of ``save``'s, or one that a user made like it."""
        names = [field.name for field in dataclasses.fields(cls) if field.name not in _OPTIONAL]
        with reading(path) as file:
            with decoding("an .npz file of numbers"), zipfile.ZipFile(file) as archive:
                arrays = {
                    name: _read_array(archive, name) for name in ("format", *_OPTIONAL, *names)
                }
            version = arrays.pop("format")
            check_version("demonstrations", None if version is None else version.tolist(), FORMAT)
            if missing := [name for name in names if arrays[name] is None]:
                raise ValueError(f"the array {missing[0]} is missing; it needs {', '.join(names)}")
            return cls(**{name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def from_episodes(cls, episodes: Sequence[Episode], settings: Settings) -> Self:
        """From episodes in an env. Every fifth is held out."""
        maps, states, actions, movers = zip(*episodes, strict=True)
        index = np.arange(len(episodes))
        steps = (np.concatenate(one) for one in (states, actions, movers))
        routes = Routes(index, np.array([len(one) for one in actions]), *steps)
        held_out = (index % 5 == 4) | (settings.split != "train")
        return cls.recorded(settings, np.array(maps), held_out, routes)

    @classmethod
    def recorded(
        cls, settings: Settings, maps: np.ndarray, held_out: np.ndarray, routes: Routes
    ) -> Self:
        """From routes under some settings."""
        episode_map, episode_length, states, actions, movers = routes
        return cls(
            maps=maps,
            held_out=held_out,
            episode_map=episode_map,
            episode_length=episode_length,
            positions=states[:, 1:],
            actions=actions,
            moves=settings.moves,
            corner_cutting=settings.corner_cutting,
            layout=settings.layout,
            poses=states[:, 0] if settings.motion.poses > 1 else None,
            view_radius=settings.view_radius,
            hide_goal=settings.hide_goal,
            pits=settings.pits if settings.pits.any() else None,
            movers=movers if settings.movers else None,
            wander=settings.wander,
        )


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    """One array, or None. Its header is checked first, since numpy allocates what that claims."""
    if f"{name}.npy" not in archive.namelist():
        return None
    npy = np.lib.format
    with archive.open(f"{name}.npy") as member:
        first = npy.read_magic(member) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(member)
        if np.prod(shape, dtype=float) * kind.itemsize > MAX_UNPACKED_BYTES:
            raise ValueError(f"{name} unpacks past the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
