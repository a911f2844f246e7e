"""An agent's route beside what it has learned, as frames, a GIF or a PNG."""

import functools
import io
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from agents.agent import Agent, as_agent
from agents.evaluation.rollouts import cells_of, play
from agents.storage.files import write_atomically
from gridnav_env import checks
from gridnav_env.grid import GOAL, WALLS, offsets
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

FORMATS = ".gif", ".png"
_CLEARANCE = 150, 153, 160
_MARGIN, _TITLE = 16, 40
_MOST_FRAMES, _MOST_PIXELS = 60, 2**26


def _heat(values: np.ndarray, shown: np.ndarray, palette: str, by_rank: float) -> np.ndarray:
    """Colours (H, W, 3) that are brighter where the values are higher.

    They go ``by_rank`` in part or whole, because a planner's units are its own and a few values
    can dwarf the rest.
    """
    levels, rank = np.unique(values[shown], return_inverse=True)
    colours = np.full((*values.shape, 3), INK, np.uint8)
    linear = (levels - levels[0]) / (np.ptp(levels) or 1)
    brightness = (
        0.1 + 0.9 * (by_rank * np.linspace(0, 1, len(levels)) + (1 - by_rank) * linear)[rank]
    )
    colours[shown] = colormaps[palette](brightness, bytes=True)[:, :3]
    return colours


def _draw_arrows(frame: np.ndarray, scores: np.ndarray, where: np.ndarray) -> None:
    """An arrowhead for the best move in each cell, if cells are large enough to hold one."""
    size, surface = cell_pixels(where.shape), surface_of(frame)
    steps = offsets(scores.shape[-1])[scores.argmax(axis=-1)]
    for row, col in np.argwhere(where) if size >= 14 else ():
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
        self._reward = self._value = None
        if hasattr(agent.policy, "inspect"):
            reward, value, scores = agent.policy.inspect(planes)
            free = planes[WALLS] == 0
            # No move is made from the goal, so its own value is never learned.
            value = np.where(planes[GOAL], value[free].max(), value)
            colours = _heat(value, free, "viridis", by_rank=1)
            if walls is not None:
                colours[~free & ~walls] = _CLEARANCE
            self._value = paint(colours)
            _draw_arrows(self._value, scores, free & (planes[GOAL] == 0))
            if getattr(agent.policy, "one_task", False):  # A Q-table's values are returns.
                _draw_numbers(self._value, value, free & (planes[GOAL] == 0))
            if reward is not None:
                self._reward = paint(_heat(reward, np.ones_like(free), "cividis", by_rank=0.3))

    def over_values(self, scene: Scene) -> np.ndarray:
        """The route over the value map, or over the ground for an agent that has none."""
        return draw_scene(scene, self._value)

    def side_by_side(self, scene: Scene) -> np.ndarray:
        """Every panel, with its title."""
        panels = {"Route": draw_scene(scene), "Learned reward": self._reward}
        panels["Value and best move"] = None if self._value is None else self.over_values(scene)
        shown = {title: panel for title, panel in panels.items() if panel is not None}
        height, width, _ = next(iter(shown.values())).shape
        stacked = width > 2 * height
        down, across = height + _TITLE, max(width, 220) + _MARGIN
        rows, cols = (len(shown), 1) if stacked else (1, len(shown))
        frame = np.full((rows * down + _MARGIN, cols * across + _MARGIN, 3), PAPER, np.uint8)
        for index, (title, panel) in enumerate(shown.items()):
            top, left = index * down * stacked + _TITLE, index * across * (not stacked) + _MARGIN
            frame[top : top + height, left : left + width] = panel
            surface_of(frame).blit(_label(title), (left, top - 28))
        return frame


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
    agent = as_agent(agent)
    simulator = Simulator(agent.world(**settings))
    simulator.seed(seed)
    simulator.reset()
    panels = Panels(agent, simulator.planes[0])
    route = cells_of(play(agent, simulator).trail, simulator.settings.size[1])
    end = simulator.scene()._replace(route=route)
    last = panels.side_by_side(end)
    most = 1 if last_only else min(_MOST_FRAMES, _MOST_PIXELS // (last.size // 3)) or 1
    lengths = range(1, len(end.route), math.ceil(len(end.route) / most)) if most > 1 else ()
    return [
        *(panels.side_by_side(Scene(end.planes, end.route[:length])) for length in lengths),
        last,
    ]


def picture_format(path: str | os.PathLike[str]) -> str:
    """A path's extension, if it is one that ``save_frames`` writes."""
    return checks.one_of("a picture's extension", Path(path).suffix.lower(), FORMATS)


def save_frames(frames: list[np.ndarray], path: str | os.PathLike[str]) -> None:
    """Writes a looping GIF, or the last frame as a PNG. A GIF lingers on repeated frames."""
    content = io.BytesIO()
    if picture_format(path) == ".png":
        Image.fromarray(frames[-1]).save(content, "PNG")
    else:
        samples = np.concatenate([*frames[:: len(frames) // 6 + 1], frames[-1]])[::2, ::2]
        palette = Image.fromarray(samples).quantize(255, Image.Quantize.MAXCOVERAGE)
        images = [
            Image.fromarray(one).quantize(palette=palette, dither=Image.Dither.NONE)
            for one in frames
        ]
        waits = [1000 // FRAMES_PER_SECOND] * (len(images) - 1) + [1200]
        images[0].save(
            content, "GIF", save_all=True, append_images=images[1:], duration=waits, loop=0
        )
    write_atomically(path, content.getvalue())
