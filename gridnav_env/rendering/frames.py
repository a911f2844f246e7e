"""Scenes as RGB frames (rows, cols, 3).

Each mark has its own shape, so none depends on its colour.
"""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np

from gridnav_env.grid import GOAL, HEADINGS, TERRAIN, WALLS, Cell, locate
from gridnav_env.rendering.palette import (
    AGENT_MARK,
    FLOOR,
    FOG,
    GOAL_MARK,
    GROUNDS,
    INK,
    MOVER_MARK,
    PAPER,
    ROUTE,
)
from gridnav_env.scene import Scene

with contextlib.redirect_stdout(None):  # Its greeting would land among results.
    import pygame

_PALETTE = np.array([FLOOR, *GROUNDS, INK], np.uint8)
_WITH_FOG = np.array([*_PALETTE, FOG], np.uint8)
_SIDE = 512


def cell_pixels(shape: tuple[int, ...]) -> int:
    """A cell's side in pixels: frames are about 512 pixels, or a pixel a cell on larger maps."""
    return max(1, min(64, round(_SIDE / max(shape[-2:]))))


def ground_colours(planes: np.ndarray, seen: np.ndarray | None = None) -> np.ndarray:
    """Each cell's colour, (H, W, 3). Those that are not ``seen`` are fog."""
    kinds = planes[WALLS] * np.int8(len(_PALETTE) - 1)
    for kind, plane in enumerate(planes[TERRAIN:], start=1):
        kinds[plane != 0] = kind
    if seen is not None:
        kinds[seen == 0] = len(_PALETTE)
    return _WITH_FOG.take(kinds, axis=0)


def surface_of(frame: np.ndarray) -> pygame.Surface:
    """A surface that draws straight into a frame."""
    return pygame.image.frombuffer(frame.data, (frame.shape[1], frame.shape[0]), "RGB")


def paint(colours: np.ndarray) -> np.ndarray:
    """Blows up one colour a cell (H, W, 3) to a frame, with faint lines between large cells."""
    size = cell_pixels(colours.shape[:2])
    strips = colours.repeat(size, axis=1)
    if size < 12:
        return strips.repeat(size, axis=0)
    lines = colours - (colours >> 4)
    strips[:, ::size] = lines
    frame = strips.repeat(size, axis=0)
    frame[::size] = lines.repeat(size, axis=1)
    return frame


def draw_scene(
    scene: Scene,
    backdrop: np.ndarray | None = None,
    annotate: Callable[[np.ndarray], None] | None = None,
) -> np.ndarray:
    """The route so far, the start (a square), the goal (a star) and the agent (a disc).

    An agent with a heading is an arrowhead. A mover is a triangle, and a pit a dark ring.

    A ``backdrop`` from ``paint``, such as a value map, replaces the ground. ``annotate`` may draw
    over the route.
    """
    frame = paint(ground_colours(scene.planes, scene.seen)) if backdrop is None else backdrop.copy()
    surface, size = surface_of(frame), cell_pixels(scene.planes.shape)
    mark = max(size, max(frame.shape) / 40)
    for row, col in () if scene.pits is None else np.argwhere(scene.pits).tolist():
        surface.blit(_sprite("pit", size, (0, 0)), (col * size, row * size))
    points = [((col + 0.5) * size, (row + 0.5) * size) for row, col in scene.route]
    if len(points) > 1:
        if backdrop is not None:
            pygame.draw.lines(surface, PAPER, False, points, round(mark / 6) + 2)
        colour = ROUTE if backdrop is None else AGENT_MARK
        pygame.draw.lines(surface, colour, False, points, round(mark / 6))
    if annotate is not None:
        annotate(frame)
    for heading, row, col in scene.movers.tolist():
        sprite = _sprite("mover", size, tuple(HEADINGS[heading].tolist()))
        surface.blit(sprite, (col * size, row * size))
    row, col = locate(scene.planes[GOAL]).tolist()
    marks = [("start", point) for point in points[:1]]
    if scene.planes[GOAL, row, col]:  # It may be hidden.
        marks.append(("goal", ((col + 0.5) * size, (row + 0.5) * size)))
    marks += [("crash" if scene.crashed else "agent", point) for point in points[-1:]]
    for name, centre in marks:
        sprite = _sprite(name, round(mark), scene.heading)
        surface.blit(sprite, sprite.get_rect(center=centre))
    return frame


@functools.cache
def _sprite(name: str, size: int, heading: Cell) -> pygame.Surface:
    """A mark, drawn large and scaled down for smooth edges."""
    large = pygame.Surface((200, 200), pygame.SRCALPHA)
    if name == "start":
        pygame.draw.rect(large, PAPER, (44, 44, 112, 112), border_radius=20)
        pygame.draw.rect(large, ROUTE, (56, 56, 88, 88), border_radius=12)
    elif name == "goal":
        for colour, outer, inner in ((INK, 104, 54), (GOAL_MARK, 80, 40)):
            spokes = [(inner if at % 2 else outer, at * math.pi / 5) for at in range(10)]
            star = [(100 + r * math.sin(turn), 106 - r * math.cos(turn)) for r, turn in spokes]
            pygame.draw.polygon(large, colour, star)
    elif name == "pit":
        pygame.draw.circle(large, FOG, (100, 100), 92)
        pygame.draw.circle(large, INK, (100, 100), 70)
    elif name == "mover":
        ahead, centre = pygame.Vector2(heading[::-1]), pygame.Vector2(100, 100)
        for colour, tip, tail in ((INK, 100, 104), (MOVER_MARK, 74, 82)):
            corners = ahead * tip, ahead.rotate(136) * tail, ahead.rotate(-136) * tail
            pygame.draw.polygon(large, colour, [centre + one for one in corners])
    elif name == "agent" and any(heading):
        ahead, centre = pygame.Vector2(heading[::-1]), pygame.Vector2(100, 100)
        for colour, tip, tail in ((PAPER, 100, 96), (AGENT_MARK, 76, 72)):
            wings = [ahead.rotate(135) * tail, ahead * -tail / 3, ahead.rotate(-135) * tail]
            pygame.draw.polygon(large, colour, [centre + one for one in (ahead * tip, *wings)])
    else:
        pygame.draw.circle(large, PAPER, (100, 100), 66)
        pygame.draw.circle(large, AGENT_MARK, (100, 100), 54)
        if name == "crash":
            pygame.draw.line(large, INK, (40, 40), (160, 160), 30)
            pygame.draw.line(large, INK, (40, 160), (160, 40), 30)
    return pygame.transform.smoothscale(large, (size, size))
