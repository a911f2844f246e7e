"""An agent's episodes as frames."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents import Agent
from agents.evaluation.rollouts import play_out
from agents.storage.agent_files import as_agent
from gridnav_env.dynamics.movers import with_movers
from gridnav_env.dynamics.observations import known_along
from gridnav_env.grid import COMPASS
from gridnav_env.rendering import FRAMES_PER_SECOND
from gridnav_env.rendering.frames import draw_scene
from gridnav_env.scene import Scene
from gridnav_env.simulator import Simulator
from train.drawing.beliefs import draw_beliefs
from train.drawing.boards import frames_in
from train.drawing.panels import Insights, Panel, side_by_side

_BELIEFS_SIDE = 512
_MOST_FRAMES, _MOST_CELLS = 60, 2**24
"""Of an episode. A long one, or one on a large map, skips some frames."""


def beliefs_picture(agent: Any, side: int | None = None) -> np.ndarray | None:
    """What an agent has learned that each action does, as an RGB frame; None without a model.

    Args:
        agent: As for ``evaluate``.
        side: The picture's longer side in pixels. By default as large as is easy to read.
    """
    agent = as_agent(agent)
    if (beliefs := agent.beliefs()) is None:
        return None
    drives = not agent.origin.foreign and agent.settings.motion.poses > 1
    return draw_beliefs(beliefs, side, [f"facing {way}" for way in COMPASS[::2]] if drives else ())


def episode_frames(
    agent: Any, seed: int = 0, last_only: bool = False, **settings: Any
) -> list[np.ndarray]:
    """Plays one test task, and returns its frames. A long episode skips some.

    Args:
        agent: As for ``evaluate``.
        seed: The task's seed.
        last_only: Whether to draw only the end.
        **settings: The env's arguments, where they differ from those that the agent learned in.
            Or, for a model, ``env``: another env or its id, as for ``evaluate``.
    """
    return list(_episode(as_agent(agent, **settings), seed, last_only, settings))


def film(agent: Agent, seed: int, episodes: int | None, **settings: Any) -> Iterator[np.ndarray]:
    """Task after task, a frame at a time, with a pause after each. None is no end."""
    for task in itertools.islice(itertools.count(seed), episodes):
        for frame in _episode(agent, task, False, settings):
            yield frame
        yield from [frame] * (FRAMES_PER_SECOND * 3 // 4)


def _episode(agent: Agent, seed: int, last_only: bool, changes: dict) -> Iterator[np.ndarray]:
    env = changes.get("env", None if changes else agent.env_id)
    if env is None:
        return _in_gridnav(agent, seed, last_only, changes)
    if changes.keys() - {"env"}:
        raise ValueError("an env has its own arguments; give those, or env, not both")
    return iter(frames_in(env, agent, seed, 1 if last_only else _MOST_FRAMES))


def _in_gridnav(agent: Agent, seed: int, last_only: bool, changes: dict) -> Iterator[np.ndarray]:
    settings = agent.plain_world("render", **changes)
    simulator = Simulator(settings)
    simulator.seed(seed)
    simulator.reset()
    played, crashed = play_out(agent, simulator), simulator.scene().crashed
    route, rules = played.cells, beliefs_picture(agent, _BELIEFS_SIDE)
    extra = [] if rules is None else [Panel("What it believes each action does", rules)]
    most = 1 if last_only else settings.how_many(_MOST_CELLS, _MOST_FRAMES)
    stride, insights = math.ceil(len(route) / most), None
    moments = known_along(
        simulator.maps[0], played.trail[:, 1:], settings.view_radius, settings.hide_goal
    )
    for length, known in enumerate(map(with_movers, moments, played.movers, strict=True), start=1):
        if length == len(route) or (most > 1 and (length - 1) % stride == 0):
            insights = (
                Insights(agent, known) if insights is None or not settings.is_static else insights
            )
            ended = crashed and length == len(route)
            scene = Scene.of(known, settings, route[:length], ended, played.trail[length - 1, 0])
            yield side_by_side([Panel("Route", draw_scene(scene)), *insights.panels(scene), *extra])
