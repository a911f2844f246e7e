"""An agent's route beside what it has learned, as frames, a GIF or a PNG."""

import collections
import functools
import io
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from agents.agent import Agent
from agents.evaluation.rollouts import play
from agents.storage.agent_files import as_agent
from agents.storage.files import write_atomically
from gridnav_env import checks
from gridnav_env.dynamics.observations import observation_of
from gridnav_env.grid import COMPASS, GOAL, WALLS
from gridnav_env.rendering import FRAMES_PER_SECOND
from gridnav_env.rendering.frames import (
    INK,
    PAPER,
    cell_pixels,
    draw_scene,
    paint,
    pygame,
    surface_of,
)
from gridnav_env.simulator import Scene, Simulator
from train.beliefs import draw_beliefs
from train.gif import encode_gif

FORMATS = ".gif", ".png"
_CLEARANCE = 150, 153, 160
_MARGIN, _TITLE, _ARROW_PIXELS = 16, 40, 14
_BELIEFS_SIDE = 512
_HEAT_LEVELS = 2**14
_MOST_FRAMES, _MOST_PIXELS = 60, 2**26


def _heat(values: np.ndarray, shown: np.ndarray, palette: str, by_rank: float) -> np.ndarray:
    """Colours (H, W, 3) that are brighter where the values are higher.

    They go ``by_rank`` in part or whole, because a planner's units are its own and a few values
    can dwarf the rest.
    """
    levels = np.unique(values[shown])
    levels = levels[:: -(len(levels) // _HEAT_LEVELS + 1)][::-1]  # Fewer, with the highest kept.
    linear, rank = (levels - levels[0]) / (np.ptp(levels) or 1), np.linspace(0, 1, len(levels))
    brightness = 0.1 + 0.9 * (by_rank * rank + (1 - by_rank) * linear)
    scale = colormaps[palette](brightness, bytes=True)[:, :3]
    colours = scale.take(levels.searchsorted(values), axis=0, mode="clip")
    colours[~shown] = INK
    return colours


def _draw_arrows(frame: np.ndarray, steps: np.ndarray, where: np.ndarray) -> None:
    """An arrowhead along each cell's (row, col) step."""
    size, surface = cell_pixels(where.shape), surface_of(frame)
    for row, col in np.argwhere(where):
        ahead = pygame.Vector2(*steps[row, col, ::-1].tolist()).normalize() * size / 5
        centre = pygame.Vector2(col + 0.5, row + 0.5) * size
        corners = [centre + ahead, centre + ahead.rotate(145), centre + ahead.rotate(-145)]
        pygame.draw.polygon(surface, PAPER, corners)
        pygame.draw.aalines(surface, INK, True, corners)


def _draw_numbers(frame: np.ndarray, values: np.ndarray, where: np.ndarray) -> None:
    """Each cell's value, if cells are large enough to hold it."""
    size, surface = cell_pixels(where.shape), surface_of(frame)
    for row, col in np.argwhere(where).tolist() if size >= 40 else ():
        dark = frame[row * size + 2, col * size + 2].mean() < 110
        label = _label(f"{values[row, col]:.2f}", size * 3 // 10, PAPER if dark else INK)
        surface.blit(label, (col * size + 3, row * size + 3))


class Panels:
    """Draws the scenes of one task: the route, then the reward and value maps that the agent has.

    If ``planes`` has walls thickened by a robot's radius, ``walls`` are the real ones.
    """

    def __init__(self, agent: Agent, planes: np.ndarray, walls: np.ndarray | None = None) -> None:
        self._reward: np.ndarray | None = None
        self._value: np.ndarray | None = None
        self._title, self._agent = "Value", agent
        motion, free = agent.settings.motion, planes[WALLS] == 0
        # The plan is the same wherever the agent stands.
        anywhere = observation_of(planes, (0, 0, 0), motion.pose_planes)
        if (insight := agent.inspect(anywhere)) is None:
            return
        by_pose, onward = insight.value.reshape(-1, *free.shape), free & (planes[GOAL] == 0)
        value = by_pose.max(axis=0)
        # No move is made from the goal, so its own value is never learned.
        value = np.where(planes[GOAL], value[free].max(), value)
        colours = _heat(value, free, "viridis", by_rank=1)
        if walls is not None:
            colours[~free & ~walls] = _CLEARANCE
        self._value = paint(colours)
        if cell_pixels(free.shape) >= _ARROW_PIXELS:
            if motion.poses > 1:
                self._title, steps = (
                    "Value and best heading",
                    motion.headings[by_pose.argmax(axis=0)],
                )
            else:
                self._title, steps = (
                    "Value and best move",
                    motion.offset[0, insight.scores.argmax(-1)],
                )
            _draw_arrows(self._value, steps, onward)
        if agent.abilities.values_are_returns:
            _draw_numbers(self._value, value, onward)
        if insight.reward is not None:
            self._reward = paint(_heat(insight.reward, np.ones_like(free), "cividis", by_rank=0.3))

    @functools.cached_property
    def _beliefs(self) -> np.ndarray | None:
        return beliefs_picture(self._agent, _BELIEFS_SIDE)

    def over_values(self, scene: Scene) -> np.ndarray:
        """The route over the value map, or over the ground for an agent that has none."""
        return draw_scene(scene, self._value)

    def side_by_side(self, scene: Scene) -> np.ndarray:
        """Every panel, with its title."""
        panels = {"Route": draw_scene(scene), "Learned reward": self._reward}
        panels[self._title] = None if self._value is None else self.over_values(scene)
        panels["What it believes each action does"] = self._beliefs
        shown = {title: panel for title, panel in panels.items() if panel is not None}
        height, width = np.max([panel.shape[:2] for panel in shown.values()], axis=0).tolist()
        stacked = width > 2 * height
        down, across = height + _TITLE, max(width, 220) + _MARGIN
        rows, cols = (len(shown), 1) if stacked else (1, len(shown))
        frame = np.full((rows * down + _MARGIN, cols * across + _MARGIN, 3), PAPER, np.uint8)
        for index, (title, panel) in enumerate(shown.items()):
            top, left = index * down * stacked + _TITLE, index * across * (not stacked) + _MARGIN
            frame[top : top + panel.shape[0], left : left + panel.shape[1]] = panel
            surface_of(frame).blit(_label(title), (left, top - 28))
        return frame


def beliefs_picture(agent: Any, side: int | None = None) -> np.ndarray | None:
    """What an agent has learned that each action does, as an RGB frame; None if it learns no model.

    Args:
        agent: As for ``evaluate``.
        side: The picture's longer side in pixels. By default as large as is easy to read.
    """
    agent = as_agent(agent)
    if (beliefs := agent.beliefs()) is None:
        return None
    drives = not agent.origin.foreign and agent.settings.motion.poses > 1
    return draw_beliefs(beliefs, side, [f"facing {way}" for way in COMPASS[::2]] if drives else ())


@functools.lru_cache(256)
def _label(text: str, size: int = 32, colour: tuple[int, ...] = INK) -> pygame.Surface:
    pygame.font.init()
    return pygame.font.Font(None, size).render(text, True, colour)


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
    return list(_episode(as_agent(agent), seed, last_only, settings))


def film(agent: Agent, seed: int, episodes: int | None, **settings: Any) -> Iterator[np.ndarray]:
    """Task after task, a frame at a time, with a pause after each. None is no end."""
    for task in itertools.islice(itertools.count(seed), episodes):
        for frame in _episode(agent, task, False, settings):
            yield frame
        yield from [frame] * (FRAMES_PER_SECOND * 3 // 4)


def _episode(agent: Agent, seed: int, last_only: bool, changes: dict) -> Iterator[np.ndarray]:
    simulator = Simulator(agent.plain_world("render", **changes))
    simulator.seed(seed)
    simulator.reset()
    panels, played = Panels(agent, simulator.maps[0]), play(agent, simulator)
    route, motion = played.cells, simulator.settings.motion
    last = panels.side_by_side(simulator.scene()._replace(route=route))
    most = 1 if last_only else min(_MOST_FRAMES, _MOST_PIXELS // (last.size // 3))
    for length in range(1, len(route), math.ceil(len(route) / most)) if most > 1 else ():
        heading = motion.heading(played.trail[length - 1, 0])
        yield panels.side_by_side(Scene(simulator.maps[0], route[:length], False, heading))
    yield last


def picture_format(path: str | os.PathLike[str]) -> str:
    """A path's extension, if it is one that ``save_frames`` writes."""
    return checks.one_of("a picture's extension", Path(path).suffix.lower(), FORMATS)


def save_frames(frames: Iterable[np.ndarray], path: str | os.PathLike[str]) -> None:
    """Writes a looping GIF, or the last frame as a PNG. A GIF lingers on repeated frames."""
    if picture_format(path) == ".gif":
        write_atomically(path, encode_gif(frames))
    else:
        content = io.BytesIO()
        Image.fromarray(collections.deque(frames, maxlen=1)[0]).save(content, "PNG")
        write_atomically(path, content.getvalue())
