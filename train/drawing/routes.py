"""Routes on a user's own map or photo, with axes and a colour bar."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D, Transform
from scipy import ndimage

from agents import Navigator, NoRouteError, Route
from agents.costs.pictures import PictureCosts
from agents.costs.places import Place
from agents.navigation.following import compare
from gridnav_env.grid import Cell
from gridnav_env.maps import GridMap
from gridnav_env.rendering.palette import AGENT_MARK, GOAL_MARK, INK, MARGIN, ROUTE, fractions
from train.drawing.files import save_frames

_INCHES, _BORDER = 8.0, 0.04
_MOST_PIXELS = 1500
"""Of a map's side. A larger one is drawn at every so many cells."""
_SHOWN_PICTURES, _SHOWN_ROUTES = 6, 6
_OUTLINE: Any = {"path_effects": [withStroke(linewidth=3.5, foreground="white")]}
_COMPARED: dict[str, Any] = {
    "a real route": {"color": fractions(ROUTE), "lw": 1.6, **_OUTLINE},
    "the learned one": {"color": fractions(AGENT_MARK), "lw": 1.6, "ls": "--", "zorder": 3},
    "the shortest": {"color": "k", "lw": 1.2, "ls": ":", **_OUTLINE, "zorder": 1.5},
}


def draw_route(
    navigator: Navigator,
    result: Route | NoRouteError,
    ends: tuple[Cell, Cell],
    path: str | os.PathLike[str],
) -> None:
    """A route, or how far the agent got, over its costs. Where those are even, over its values."""
    # With a tolerance, the goal may have moved, or lie off the map.
    row, col = np.clip(ends[1], 0, np.subtract(navigator.blocked.shape, 1)).tolist()
    ends = ends[0], result.path[-1] if isinstance(result, Route) else (row, col)
    limits = _limits(navigator.grid, np.array(ends))
    figure = Figure(_inches(limits), dpi=110, layout="compressed")
    axes = figure.subplots()
    transform = _draw_ground(axes, navigator, limits, ends[1])
    cells = np.array(result.path or ends[:1])
    marks: dict[str, Any] = {"transform": transform, "ls": "", "mec": "k"}
    line = {"transform": transform, "color": fractions(AGENT_MARK), "lw": 1.8, **_OUTLINE}
    if isinstance(result, Route):
        axes.plot(*cells.T[::-1], label="path", **line)
        corners = np.array(result.corners).T[::-1]
        axes.plot(
            *corners, "o:", transform=transform, c="k", mfc="w", ms=4, lw=1, label="waypoints"
        )
        unit = f"{result.world_length:.2f} m" if result.frame else f"{result.length:.1f} cells"
        axes.set_title(f"{unit}, {len(result.corners)} waypoints")
    else:
        axes.plot(*cells.T[::-1], label="as far as it got", **line)
        axes.plot(*cells[-1, ::-1], marker="X", color="r", ms=11, zorder=4, **marks)
        axes.set_title(
            "The agent missed a route that exists" if result.exists else "No route exists"
        )
    axes.plot(*ends[0][::-1], marker="s", color=fractions(ROUTE), ms=9, label="start", **marks)
    axes.plot(*ends[1][::-1], marker="*", color=fractions(GOAL_MARK), ms=16, label="goal", **marks)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    _save(figure, path)


def _placement(grid: GridMap, scale: int = 1) -> Affine2D:
    """From (col, row) to the axes' units: metres, or pixels, ``scale`` to each of the grid's."""
    corner = Affine2D().translate(0.5, 0.5)
    if (frame := grid.frame) is None:
        return corner.scale(scale).translate(-0.5, -0.5)
    return corner.scale(frame.resolution, -frame.resolution).translate(*frame.centre_of(-0.5, -0.5))


def _limits(grid: GridMap, cells: np.ndarray, scale: int = 1) -> np.ndarray:
    """The top left and bottom right (x, y) of a view of some cells, and of all that they reach."""
    regions, _ = ndimage.label(~grid.walls)
    reached = np.isin(regions, regions[*cells.round().astype(int).T]) & ~grid.walls
    spans = [np.flatnonzero(reached.any(axis=axis))[[0, -1]] for axis in (1, 0)]
    cells = np.vstack([cells, np.transpose(spans)])
    border = max(1.5, _BORDER * np.ptp(cells, axis=0).max())
    box = np.array([cells.min(axis=0) - border, cells.max(axis=0) + border])
    box = box.clip(-0.5, np.subtract(grid.walls.shape, 0.5))
    return _placement(grid, scale).transform(box[:, ::-1])


def _inches(limits: np.ndarray) -> tuple[float, float]:
    """The room for a view, with its labels and its colour bar."""
    width, height = _INCHES * np.ptp(limits, axis=0) / np.ptp(limits, axis=0).max()
    return max(4.5, width) + 1.8, max(2, height) + 1.2


def _draw_ground(
    axes: Axes, navigator: Navigator, limits: np.ndarray, goal: Cell | None = None, scale: int = 1
) -> Transform:
    """Returns the transform by which to draw (col, row) on it."""
    grid, blocked = navigator.grid, navigator.blocked
    transform = _placement(grid, scale) + axes.transData
    stride = -(-max(blocked.shape) // _MOST_PIXELS)
    every = (slice(None, None, stride),) * 2
    rows, cols = np.multiply(blocked[every].shape, stride) - 0.5
    drawn: dict[str, Any] = {"extent": (-0.5, cols, rows, -0.5), "transform": transform}
    colours = (
        np.full((*blocked[every].shape, 3), 255, np.uint8)
        if grid.colours is None
        else grid.colours[every].copy()
    )
    is_photo = grid.colours is not None and not grid.walls.any()
    colours[blocked[every]], colours[grid.walls[every]] = MARGIN, INK
    axes.imshow(colours, **drawn)

    heat, label, norm = None, "cost of a step", Normalize()
    if navigator.has_costs:
        heat, norm = np.ma.masked_invalid(navigator.costs[every]), LogNorm()
    even = heat is None or heat.max() < 1.01 * heat.min()
    if even and goal is not None and (values := _values(navigator, goal)) is not None:
        heat = np.ma.masked_array(values[every], blocked[every])
        label = "the agent's value, in its own units"
        # Cells that the goal cannot be reached from would take up the whole scale.
        lowest, middle, highest = np.percentile(heat.compressed(), (0, 50, 99.9))
        norm = Normalize(max(lowest, highest - 3 * (highest - middle)), highest)
    if heat is not None:
        palette = "magma_r" if isinstance(norm, LogNorm) else "viridis"
        image = axes.imshow(heat, cmap=palette, norm=norm, alpha=0.5 if is_photo else 0.7, **drawn)
        bar = axes.figure.colorbar(image, ax=axes, label=label, shrink=0.8)
        if isinstance(norm, LogNorm):
            bar.ax.minorticks_off()
            marks = np.geomspace(heat.min(), heat.max(), 5).tolist()
            bar.set_ticks(marks, labels=[f"{mark:.2g}" for mark in marks])
    across, down = ("x, m", "y, m") if grid.frame else ("column", "row")
    axes.set(xlim=limits[:, 0], ylim=limits[::-1, 1], xlabel=across, ylabel=down)
    return transform


def _values(navigator: Navigator, goal: Cell) -> np.ndarray | None:
    frame = navigator.grid.frame if navigator.world else None
    if navigator.blocked[goal]:
        return None
    return navigator.values(frame.centre_of(*goal) if frame else goal)


def draw_places(costs: PictureCosts, places: Sequence[Place], path: str | os.PathLike[str]) -> None:
    """The learned costs over the pictures that have the most routes, with real and planned ones."""
    busiest = sorted(places, key=lambda place: -len(place.routes))[:_SHOWN_PICTURES]
    shown = [compare(costs, place, _SHOWN_ROUTES) for place in busiest]
    views = [_limits(one.grid, np.concatenate(one.routes), one.scale) for _, one, _ in shown]
    across = math.ceil(math.sqrt(len(shown)))
    down, (width, height) = math.ceil(len(shown) / across), np.mean([*map(_inches, views)], axis=0)
    figure = Figure((width * across, height * down), dpi=130, layout="compressed")
    for number, ((navigator, place, compared), limits) in enumerate(zip(shown, views, strict=True)):
        axes = figure.add_subplot(down, across, number + 1)
        transform = _draw_ground(axes, navigator, limits, scale=place.scale)
        for routes in compared:
            for cells, style in zip(routes, _COMPARED.values(), strict=True):
                axes.plot(*cells.T[::-1], transform=transform, **style)
        axes.set_title(Path(place.name).name, parse_math=False)
    lines = [Line2D([], [], label=label, **style) for label, style in _COMPARED.items()]
    figure.legend(handles=lines, loc="outside lower center", ncols=3, frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: str | os.PathLike[str]) -> None:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    save_frames([np.array(canvas.buffer_rgba())[..., :3].copy()], path)
