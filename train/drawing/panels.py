"""A scene beside what the agent has worked out for it, as one frame."""

import functools
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps

from agents import Agent
from gridnav_env.dynamics.observations import observation_of
from gridnav_env.grid import GOAL, WALLS
from gridnav_env.rendering.frames import cell_pixels, draw_scene, paint, pygame, surface_of
from gridnav_env.rendering.palette import AGENT_MARK, FLOOR, INK, MOVER_MARK, PAPER
from gridnav_env.scene import Scene

_MARGIN, _TITLE, _FOOT, _BAR = 16, 40, 40, 10
_ARROW_PIXELS, _NUMBER_PIXELS = 14, 40
"""The least side of a cell that can hold each."""
_HEAT_LEVELS = 2**14
_SHOWN_STEPS = 4
"""Of a forecast. More would cover the floor."""


class Heat(NamedTuple):
    """Values as colours (H, W, 3), and the scale: values from low to high, and their colours."""

    colours: np.ndarray
    levels: np.ndarray
    scale: np.ndarray


def heat(values: np.ndarray, shown: np.ndarray, palette: str, by_rank: float) -> Heat:
    """Colours that are brighter where the values are higher. Several maps may share one scale.

    They go ``by_rank`` in part or whole, because a planner's units are its own and a few values
    can dwarf the rest.
    """
    levels = np.unique(values[shown]) if shown.any() else np.zeros(1)
    levels = levels[:: -(len(levels) // _HEAT_LEVELS + 1)][::-1]  # Fewer, with the highest kept.
    linear, rank = (levels - levels[0]) / (np.ptp(levels) or 1), np.linspace(0, 1, len(levels))
    scale = colormaps[palette](0.1 + 0.9 * (by_rank * rank + (1 - by_rank) * linear), bytes=True)[
        :, :3
    ]
    colours = scale.take(levels.searchsorted(values), axis=0, mode="clip")
    colours[~shown] = INK
    return Heat(colours, levels, scale)


class Panel(NamedTuple):
    """A titled picture, with a colour bar if it has a ``heat``."""

    title: str
    picture: np.ndarray
    heat: Heat | None = None


class Marks(NamedTuple):
    """What the cells in ``where`` show: (row, col) steps as arrows, and numbers."""

    where: np.ndarray
    steps: np.ndarray | None = None
    numbers: np.ndarray | None = None

    @property
    def has_arrows(self) -> bool:
        """Whether there are steps, and cells are large enough for them."""
        return self.steps is not None and cell_pixels(self.where.shape) >= _ARROW_PIXELS

    def draw(self, frame: np.ndarray) -> None:
        """Draws them over a frame."""
        size, surface = cell_pixels(self.where.shape), surface_of(frame)
        for row, col in np.argwhere(self.where).tolist() if size >= _ARROW_PIXELS else ():
            if self.steps is not None and self.steps[row, col].any():
                ahead = pygame.Vector2(*self.steps[row, col, ::-1].tolist()).normalize() * size / 5
                centre = pygame.Vector2(col + 0.5, row + 0.5) * size
                corners = [centre + ahead, centre + ahead.rotate(145), centre + ahead.rotate(-145)]
                pygame.draw.polygon(surface, PAPER, corners)
                pygame.draw.aalines(surface, INK, True, corners)
            if self.numbers is not None and size >= _NUMBER_PIXELS:
                dark = frame[row * size + 2, col * size + 2].mean() < 110
                text = label(
                    f"{self.numbers[row, col]:.2f}", size * 3 // 10, PAPER if dark else INK
                )
                surface.blit(text, (col * size + 3, row * size + 3))


def value_panel(title: str, scene: Scene, values: Heat, marks: Marks) -> Panel:
    """Values under a scene. The goal is left plain: no move is made from it, so it has no value."""
    colours = np.where(scene.planes[GOAL, ..., None], np.array(FLOOR, np.uint8), values.colours)
    size = cell_pixels(colours.shape[:2])
    is_bare = marks.numbers is None and marks.steps is None
    if len(scene.route) != 1 or is_bare or size < _NUMBER_PIXELS:
        return Panel(title, draw_scene(scene, paint(colours), marks.draw), values)
    # A letter marks the start, since the agent would hide the number and the arrow there.
    picture = draw_scene(scene._replace(route=[]), paint(colours), marks.draw)
    (row, col), letter = scene.route[0], label("S", size // 2, AGENT_MARK)
    corner = letter.get_rect(bottomright=((col + 1) * size - 2, (row + 1) * size - 2))
    surface_of(picture).fill(PAPER, corner)
    surface_of(picture).blit(letter, corner)
    return Panel(title, picture, values)


class Insights:
    """An agent's reward and value maps for one map, as far as it is known."""

    def __init__(self, agent: Agent, known: np.ndarray) -> None:
        self._reward: list[Panel] = []
        self._value: Heat | None = None
        self._forecast: np.ndarray | None = None
        motion, free = agent.settings.motion, known[WALLS] == 0
        # The plan is the same wherever the agent stands.
        observation = observation_of(known, (0, 0, 0), motion.pose_planes)
        if (insight := agent.inspect(observation)) is None:
            return
        floor = free & ~agent.settings.pits_on(known)
        by_pose, onward = insight.value.reshape(-1, *free.shape), floor & (known[GOAL] == 0)
        value = by_pose.max(axis=0)
        self._value, steps = heat(value, onward, "viridis", by_rank=1), None
        if cell_pixels(free.shape) >= _ARROW_PIXELS:
            turns = motion.poses > 1
            steps = (
                motion.headings[by_pose.argmax(0)]
                if turns
                else motion.offset[0, insight.scores.argmax(-1)]
            )
        self._marks = Marks(onward, steps, value if agent.abilities.values_are_returns else None)
        self._title = "Value"
        if self._marks.has_arrows:
            self._title += " and best heading" if motion.poses > 1 else " and best move"
        if (forecast := agent.forecast(observation)) is not None:
            self._forecast = paint(_forecast_colours(forecast, free))
        elif insight.reward is not None:
            reward = heat(insight.reward, np.ones_like(free), "cividis", by_rank=0.3)
            self._reward = [Panel("Learned reward", paint(reward.colours), reward)]

    def panels(self, scene: Scene) -> list[Panel]:
        """Those that the agent has. The route goes under the arrows."""
        if self._value is None:
            return []
        first = self._reward
        if self._forecast is not None:
            ahead = draw_scene(scene._replace(route=scene.route[-1:]), self._forecast)
            first = [Panel(f"Its forecast of the next {_SHOWN_STEPS} steps", ahead)]
        return [*first, value_panel(self._title, scene, self._value, self._marks)]


def _forecast_colours(forecast: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Stronger where a mover is expected sooner and more surely."""
    fading = np.linspace(0.7, 0, _SHOWN_STEPS, endpoint=False)[:, None, None]
    share = (forecast[:_SHOWN_STEPS].sum(axis=1).clip(0, 1) * fading).max(axis=0)[..., None]
    return np.where(free[..., None], FLOOR + share * np.subtract(MOVER_MARK, FLOOR), INK).astype(
        np.uint8
    )


def side_by_side(panels: list[Panel]) -> np.ndarray:
    """One frame. Panels that are much wider than high are stacked instead."""
    height, width = np.max([panel.picture.shape[:2] for panel in panels], axis=0).tolist()
    stacked, down, across = width > 2 * height, height + _TITLE + _FOOT, max(width, 300) + _MARGIN
    rows, cols = (len(panels), 1) if stacked else (1, len(panels))
    frame = np.full((rows * down, cols * across + _MARGIN, 3), PAPER, np.uint8)
    for index, (title, picture, scale) in enumerate(panels):
        top, left = index * down * stacked + _TITLE, index * across * (not stacked) + _MARGIN
        frame[top : top + len(picture), left : left + picture.shape[1]] = picture
        surface_of(frame).blit(label(title), (left, top - 28))
        if scale is not None:
            _draw_bar(frame, scale, top + len(picture) + 6, left, across - _MARGIN)
    return frame


def with_title(frame: np.ndarray, title: str | None) -> np.ndarray:
    """A frame under a heading, if there is one."""
    if title is None:
        return frame
    text = label(str(title), 40)
    wider = max(0, text.get_width() + 2 * _MARGIN - frame.shape[1])
    frame = np.pad(frame, ((_TITLE + _MARGIN, 0), (0, wider), (0, 0)), constant_values=PAPER[0])
    surface_of(frame).blit(text, (_MARGIN, _MARGIN))
    return frame


def _draw_bar(frame: np.ndarray, scale: Heat, top: int, left: int, width: int) -> None:
    """The levels in order, with the values at both ends and in the middle."""
    shown = np.linspace(0, len(scale.levels) - 1, width).round().astype(int)
    frame[top : top + _BAR, left : left + width] = scale.scale[shown]
    for share in (0, 0.5, 1):
        text = label(f"{scale.levels[shown[int(share * (width - 1))]]:z.3g}", 22)
        surface_of(frame).blit(
            text, (left + int(share * (width - text.get_width())), top + _BAR + 3)
        )


@functools.lru_cache(256)
def label(text: str, size: int = 32, colour: tuple[int, ...] = INK) -> pygame.Surface:
    pygame.font.init()
    return pygame.font.Font(None, size).render(text, True, colour)
