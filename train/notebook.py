"""Pictures that show themselves as the last line of a notebook's cell."""

import base64
import copy
import os
from typing import Any

import numpy as np

from agents.storage.agent_files import as_agent
from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS
from gridnav_env.grid import GOAL, WALLS
from gridnav_env.maps import as_map
from gridnav_env.rendering.frames import draw_scene, paint
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import solve
from gridnav_env.solvers.optimum import optimal_values
from train.drawing.episodes import episode_frames
from train.drawing.files import encode_png, save_frames
from train.drawing.gif import encode_gif
from train.drawing.panels import Insights, Marks, Panel, heat, side_by_side

_MOST_FRAMES = 60


class Picture:
    """RGB frames. A notebook shows one as a picture, and several as an animation."""

    def __init__(self, frames: list[np.ndarray]) -> None:
        self.frames = frames

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a ``.gif``, or the last frame as a ``.png``."""
        save_frames(self.frames, path)

    def _repr_png_(self) -> bytes:
        return encode_png(self.frames[-1])

    def _repr_html_(self) -> str | None:
        if len(self.frames) == 1:
            return None
        content = base64.b64encode(b"".join(encode_gif(self.frames))).decode()
        return f'<img src="data:image/gif;base64,{content}">'


def show_episode(agent: Any, seed: int = 0, last_only: bool = False, **settings: Any) -> Picture:
    """One test episode beside what the agent has worked out. ``episode_frames`` has the rest."""
    return Picture(episode_frames(agent, seed, last_only, **settings))


def show_map(map: Any, values: Any = None, actions: Any = None, moves: int = 8) -> Picture:
    """Any values and actions over a map.

    Args:
        map: As for the env.
        values: One for each cell, (H, W) or flat. Those that are not finite are left dark.
        actions: An action for each cell, likewise; or scores (H, W, A), of which the best is shown.
        moves: 8 or 4. Scores say which by themselves.
    """
    free, steps, numbers = ~as_map(map).walls, None, None
    if values is not None:
        numbers = _for_each_cell("values", np.asarray(values, float), free.shape)
        free &= np.isfinite(numbers)
    if actions is not None:
        chosen = np.asarray(actions)
        if chosen.size in (4 * free.size, 8 * free.size):
            moves, chosen = chosen.shape[-1], chosen.argmax(axis=-1)
        offsets = MOTIONS[checks.one_of("moves", moves, (8, 4))].offset[0]
        if not np.isin(chosen, range(moves)).all():
            raise ValueError(f"actions must be whole numbers from 0 to {moves - 1}")
        steps = offsets[_for_each_cell("actions", chosen, free.shape).astype(int)]
    scale = heat(np.zeros(free.shape) if numbers is None else numbers, free, "viridis", by_rank=0)
    picture = paint(scale.colours)
    Marks(free, steps, numbers).draw(picture)
    return Picture([side_by_side([Panel("", picture, None if numbers is None else scale)])])


def _for_each_cell(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape not in (shape, (shape[0] * shape[1],)):
        raise ValueError(f"{name} must have the map's shape, {shape}; got {array.shape}")
    return array.reshape(shape)


def show_value_iteration(agent: Any = None, seed: int = 0, **settings: Any) -> Picture:
    """Values spreading from the goal, a step of value iteration to each frame.

    Args:
        agent: A VIN, whose own steps are shown. By default it is exact value iteration.
        seed: The task's seed.
        **settings: The env's arguments.
    """
    agent = None if agent is None else copy.deepcopy(as_agent(agent))
    if agent is not None and "iterations" not in agent.policy.blueprint:
        raise ValueError("only a VIN plans in steps; give one, or no agent for exact values")
    world = (
        Settings.of(**{"split": "test"} | settings)
        if agent is None
        else agent.plain_world("render", **settings)
    )
    if agent is None and world.movers:
        raise ValueError("exact values are those of a map that stands still; drop movers")
    simulator = Simulator(world)
    simulator.seed(seed)
    simulator.reset()
    (planes,), scene, frames = simulator.maps, simulator.scene(), []
    distance = solve(simulator.maps, world.rules).distance
    last = int(distance[distance < np.inf].max()) + 2
    for steps in range(1, last + 1, -(-last // _MOST_FRAMES)):
        if agent is None:
            values = optimal_values(planes, world.rules, steps).max(axis=0)
            values[planes[GOAL] != 0] = world.goal_reward
            scale = heat(values, planes[WALLS] == 0, "viridis", by_rank=0)
            panel = Panel("", draw_scene(scene, paint(scale.colours)), scale)
        else:
            agent.policy.set_options({"iterations": steps})
            panel = Insights(agent, simulator.known()[0]).panels(scene)[-1]
        frames += [side_by_side([panel._replace(title=f"Values after step {steps}")])] * 2
    return Picture(frames)
