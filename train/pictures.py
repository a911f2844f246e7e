"""An agent's episodes as frames, a GIF or a PNG."""

import collections
import io
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from agents import Agent
from agents.evaluation.rollouts import play
from agents.storage.agent_files import as_agent
from agents.storage.files import write_atomically
from gridnav_env import checks
from gridnav_env.dynamics.observations import known_along
from gridnav_env.grid import COMPASS
from gridnav_env.rendering import FRAMES_PER_SECOND
from gridnav_env.rendering.frames import draw_scene
from gridnav_env.simulator import Scene, Simulator
from train.beliefs import draw_beliefs
from train.gif import encode_gif
from train.panels import Insights, Panel, side_by_side

FORMATS = ".gif", ".png"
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
    """
    return list(_episode(as_agent(agent, **settings), seed, last_only, settings))


def film(agent: Agent, seed: int, episodes: int | None, **settings: Any) -> Iterator[np.ndarray]:
    """Task after task, a frame at a time, with a pause after each. None is no end."""
    for task in itertools.islice(itertools.count(seed), episodes):
        for frame in _episode(agent, task, False, settings):
            yield frame
        yield from [frame] * (FRAMES_PER_SECOND * 3 // 4)


def _episode(agent: Agent, seed: int, last_only: bool, changes: dict) -> Iterator[np.ndarray]:
    settings = agent.plain_world("render", **changes)
    simulator = Simulator(settings)
    simulator.seed(seed)
    simulator.reset()
    played, crashed = play(agent, simulator), simulator.scene().crashed
    route, rules = played.cells, beliefs_picture(agent, _BELIEFS_SIDE)
    extra = [] if rules is None else [Panel("What it believes each action does", rules)]
    most = 1 if last_only else settings.how_many(_MOST_CELLS, _MOST_FRAMES)
    stride, insights = math.ceil(len(route) / most), None
    moments = known_along(
        simulator.maps[0], played.trail[:, 1:], settings.view_radius, settings.hide_goal
    )
    for length, known in enumerate(moments, start=1):
        if length == len(route) or (most > 1 and (length - 1) % stride == 0):
            insights = Insights(agent, known) if insights is None or settings.has_fog else insights
            heading = settings.motion.heading(played.trail[length - 1, 0])
            ended = crashed and length == len(route)
            scene = Scene.of(known, settings.has_fog, route[:length], ended, heading)
            yield side_by_side([Panel("Route", draw_scene(scene)), *insights.panels(scene), *extra])


def picture_format(path: str | os.PathLike[str]) -> str:
    """A path's extension, if it is one that ``save_frames`` writes."""
    return checks.one_of("a picture's extension", Path(path).suffix.lower(), FORMATS)


def save_frames(frames: Iterable[np.ndarray], path: str | os.PathLike[str]) -> None:
    """Writes a looping GIF, or the last frame as a PNG. A GIF lingers on repeated frames."""
    if picture_format(path) == ".gif":
        write_atomically(path, encode_gif(frames))
    else:
        write_atomically(path, encode_png(collections.deque(frames, maxlen=1)[0]))


def encode_png(frame: np.ndarray) -> bytes:
    """An RGB frame as a file's content."""
    content = io.BytesIO()
    Image.fromarray(frame).save(content, "PNG")
    return content.getvalue()
