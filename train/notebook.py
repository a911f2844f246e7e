"""Pictures that show themselves as the last line of a notebook's cell."""

import base64
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from agents.storage.agent_files import as_agent
from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS
from gridnav_env.grid import GOAL, PIT, TERRAIN, WALLS
from gridnav_env.maps import as_map
from gridnav_env.maps.zones import characters_of, read_zones
from gridnav_env.options import Options
from gridnav_env.rendering.frames import ground_colours
from gridnav_env.scene import Scene
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from train.drawing.episodes import episode_frames
from train.drawing.files import encode_still, save_frames
from train.drawing.gif import encode_gif
from train.drawing.panels import Marks, heat, side_by_side, value_panel, with_title
from train.drawing.sweeps import exact_sweeps, learned_sweeps


class Picture:
    """RGB frames. A notebook shows one as a picture, and several as an animation."""

    def __init__(self, frames: Iterable[np.ndarray], title: str | None = None) -> None:
        self.frames = [with_title(frame, title) for frame in frames]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a ``.gif``, or the last frame as a ``.png``, ``.svg`` or ``.pdf``."""
        save_frames(self.frames, path)

    def _repr_png_(self) -> bytes:
        return encode_still(self.frames[-1])

    def _repr_html_(self) -> str | None:
        if len(self.frames) == 1:
            return None
        content = base64.b64encode(b"".join(encode_gif(self.frames))).decode()
        return f'<img src="data:image/gif;base64,{content}">'


def show_episode(
    agent: Any, seed: int = 0, last_only: bool = False, title: str | None = None, **settings: Any
) -> Picture:
    """One test episode beside what the agent has worked out. ``episode_frames`` has the rest."""
    return Picture(episode_frames(agent, seed, last_only, **settings), title)


def show_map(
    map: Any,
    values: Any = None,
    actions: Any = None,
    moves: int = 8,
    start: Any = None,
    goal: Any = None,
    title: str | None = None,
    terrain: Any = (),
    zones: Any = None,
) -> Picture:
    """Any values and actions over a map.

    Args:
        map: As for the env.
        values: One for each cell, (H, W) or flat. Those that are not finite are left dark.
        actions: An action for each cell, likewise; or scores (H, W, A), of which the best is shown.
        moves: 8 or 4, which the picture names. Scores say which by themselves.
        start: A cell to mark. By default a text map's.
        goal: Likewise. It shows no value and no action.
        title: A heading.
        terrain: As for the env. A pit shows no value and no action.
        zones: Likewise, one for each of ``terrain``.
    """
    grid, steps, numbers, caption = as_map(map, characters_of(zones)), None, None, ""
    start, goal = grid.start if start is None else start, grid.goal if goal is None else goal
    ground = np.zeros((0, *grid.walls.shape), bool) if zones is None else read_zones(zones, grid)
    terrain = Options(terrain=terrain).terrain
    if len(ground) != len(terrain):
        raise ValueError(f"give one of zones for each of terrain; got {zones!r} and {terrain!r}")
    planes = np.zeros((TERRAIN + len(ground), *grid.walls.shape), np.int8)
    planes[WALLS], planes[TERRAIN:] = grid.walls & ~ground.any(axis=0), ground
    pits = np.asarray(ground[[kind == PIT for kind in terrain]].any(axis=0))
    if goal is not None:
        planes[GOAL][checks.cell("goal", goal, planes[WALLS])] = 1
    free = ~(planes[:TERRAIN].any(axis=0) | pits)
    if values is not None:
        numbers = _for_each_cell("values", np.asarray(values, float), free.shape)
        free &= np.isfinite(numbers)
    if actions is not None:
        chosen = np.asarray(actions, object)
        if chosen.size in (4 * free.size, 8 * free.size):
            moves, chosen = chosen.shape[-1], chosen.argmax(axis=-1)
        motion = MOTIONS[checks.one_of("moves", moves, (8, 4))]
        chosen = checks.actions(_for_each_cell("actions", chosen, free.shape), moves, free)
        steps = motion.offset[0, chosen]
        caption = f"moves={moves}: 0 is N, 1 is {motion.names[1]}, …"
    scale = heat(np.zeros(free.shape) if numbers is None else numbers, free, "viridis", by_rank=0)
    if numbers is None:
        scale = scale._replace(colours=ground_colours(planes))
    route = [] if start is None else [checks.cell("start", start, planes[WALLS])]
    scene = Scene(planes, route, pits=pits)
    panel = value_panel(caption, scene, scale, Marks(free, steps, numbers))
    return Picture([side_by_side([panel._replace(heat=None) if numbers is None else panel])], title)


def _for_each_cell(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape not in (shape, (shape[0] * shape[1],)):
        raise ValueError(f"{name} must have the map's shape, {shape}; got {array.shape}")
    return array.reshape(shape)


def show_value_iteration(
    agent: Any = None, seed: int = 0, title: str | None = None, gamma: float = 1.0, **settings: Any
) -> Picture:
    """Values spreading from the goal, a step of value iteration to each frame.

    Args:
        agent: A VIN, whose own steps are shown. By default it is exact value iteration, until the
            values no longer change.
        seed: The task's seed.
        title: A heading.
        gamma: The discount of exact value iteration.
        **settings: The env's arguments.
    """
    gamma = checks.number("gamma", gamma, 0, 1)
    if agent is not None and gamma != 1:
        raise ValueError("a VIN has learned its own discount; drop gamma, or the agent")
    agent = None if agent is None else as_agent(agent, **settings)
    simulator = Simulator(
        Settings.of(**{"split": "test"} | settings)
        if agent is None
        else agent.plain_world("render", **settings)
    )
    simulator.seed(seed)
    simulator.reset()
    frames = exact_sweeps(simulator, gamma) if agent is None else learned_sweeps(agent, simulator)
    return Picture((frame for frame in frames for _ in range(2)), title)
