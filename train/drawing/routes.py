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
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D

from agents import Navigator, NoRouteError, Route
from agents.costs.base import Costs
from agents.costs.tracks import Place
from gridnav_env.grid import Cell
from gridnav_env.rendering.palette import AGENT_MARK, GOAL_MARK, INK, MARGIN, ROUTE, fractions
from train.drawing.files import save_frames

_INCHES, _BORDER = 8.0, 0.04
_MOST_PIXELS = 1500
"""Of a map's side. A larger one is drawn at every so many cells."""
_SHOWN_PICTURES, _SHOWN_ROUTES = 6, 6
_OUTLINE: Any = {"path_effects": [withStroke(linewidth=3.5, foreground="white")]}


def draw_route(
    navigator: Navigator,
    result: Route | NoRouteError,
    ends: tuple[Cell, Cell],
    path: str | os.PathLike[str],
) -> None:
    """A route, or how far the agent got, over its costs. Where those are even, over its values."""
    grid, free = navigator.grid, ~navigator.blocked
    placement = _placement(navigator)
    rows, cols = (np.flatnonzero((~grid.walls).any(axis=axis)) for axis in (1, 0))
    border = max(1.5, _BORDER * max(np.ptp(rows), np.ptp(cols)))
    top, left = (max(-0.5, part[0] - border) for part in (rows, cols))
    bottom, right = (
        min(side - 0.5, part[-1] + border)
        for part, side in zip((rows, cols), free.shape, strict=True)
    )
    box = placement.transform([(left, top), (right, top), (left, bottom), (right, bottom)])
    (width, height), longest = np.ptp(box, axis=0), np.ptp(box, axis=0).max()
    size = max(4.5, _INCHES * width / longest) + 1.8, max(2, _INCHES * height / longest) + 1.2
    figure = Figure(size, dpi=110, layout="compressed")
    axes = figure.subplots()
    transform = placement + axes.transData

    _draw_ground(axes, navigator, ends[1], transform)
    cells = np.array(result.path or ends[:1])
    marks: dict[str, Any] = {"transform": transform, "ls": "", "mec": "k"}
    line = {"transform": transform, "color": fractions(AGENT_MARK), "lw": 1.8, **_OUTLINE}
    if isinstance(result, Route):
        axes.plot(*cells.T[::-1], label="path", **line)
        corners = np.array(result.corners).T[::-1]
        axes.plot(
            *corners, "o:", transform=transform, c="k", mfc="w", ms=4, lw=1, label="waypoints"
        )
        unit = (
            f"{result.length * result.frame.resolution:.2f} m"
            if result.frame
            else f"{result.length:.1f} cells"
        )
        axes.set_title(f"{unit}, {len(result.corners)} waypoints")
    else:
        axes.plot(*cells.T[::-1], label="as far as it got", **line)
        axes.plot(*cells[-1, ::-1], marker="X", color="r", ms=11, zorder=4, **marks)
        axes.set_title(
            "The agent missed a route that exists" if result.exists else "No route exists"
        )
    axes.plot(*ends[0][::-1], marker="s", color=fractions(ROUTE), ms=9, label="start", **marks)
    axes.plot(*ends[1][::-1], marker="*", color=fractions(GOAL_MARK), ms=16, label="goal", **marks)
    limits = np.stack([box.min(axis=0), box.max(axis=0)], axis=1)
    if grid.frame is None:
        axes.set(xlim=limits[0], ylim=limits[1, ::-1], xlabel="column", ylabel="row")
    else:
        axes.set(xlim=limits[0], ylim=limits[1], xlabel="x, m", ylabel="y, m")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    _save(figure, path)


def _placement(navigator: Navigator) -> Affine2D:
    """From (col, row) to the axes' units."""
    if (frame := navigator.grid.frame) is None:
        return Affine2D()
    upright = Affine2D().translate(0.5, 0.5 - frame.rows).scale(frame.resolution, -frame.resolution)
    return upright.rotate(frame.yaw).translate(frame.x, frame.y)


def _draw_ground(axes: Axes, navigator: Navigator, goal: Cell | None, transform: Any) -> None:
    grid, blocked = navigator.grid, navigator.blocked
    stride = -(-max(blocked.shape) // _MOST_PIXELS)
    every = (slice(None, None, stride),) * 2
    rows, cols = np.multiply(blocked[every].shape, stride) - 0.5
    drawn = {"extent": (-0.5, cols, rows, -0.5), "transform": transform}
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
    if even and goal is not None and (values := navigator.values(goal)) is not None:
        heat = np.ma.masked_array(values[every], blocked[every])
        label = "the agent's value, in its own units"
        # Cells that the goal cannot be reached from would take up the whole scale.
        lowest, middle, highest = np.percentile(heat.compressed(), (0, 50, 99.9))
        norm = Normalize(max(lowest, highest - 3 * (highest - middle)), highest)
    if heat is not None:
        palette = "magma_r" if isinstance(norm, LogNorm) else "viridis"
        image = axes.imshow(heat, cmap=palette, norm=norm, alpha=0.5 if is_photo else 1, **drawn)
        bar = axes.figure.colorbar(image, ax=axes, label=label, shrink=0.8)
        if isinstance(norm, LogNorm):
            bar.ax.minorticks_off()
            marks = np.geomspace(heat.min(), heat.max(), 5).tolist()
            bar.set_ticks(marks, labels=[f"{mark:.2g}" for mark in marks])


def draw_places(costs: Costs, places: Sequence[Place], path: str | os.PathLike[str]) -> None:
    """The learned costs over the pictures that have the most routes, with real and planned ones."""
    shown = sorted(places, key=lambda place: -len(place.routes))[:_SHOWN_PICTURES]
    across = math.ceil(math.sqrt(len(shown)))
    down = math.ceil(len(shown) / across)
    figure = Figure((5.5 * across, 4.8 * down + 0.4), dpi=90, layout="constrained")
    for number, place in enumerate(shown, start=1):
        axes, navigator = figure.add_subplot(down, across, number), Navigator(place.grid, costs)
        _draw_ground(axes, navigator, None, axes.transData)
        for real in place.routes[:: -(-len(place.routes) // _SHOWN_ROUTES)]:
            (first,) = axes.plot(*real.T[::-1], color=fractions(ROUTE), lw=1.6, **_OUTLINE)
            try:
                planned = navigator.route(real[0], real[-1]).cells
            except NoRouteError:  # Noise has put its ends on two sides of a wall.
                planned = real[:1]
            (second,) = axes.plot(*planned.T[::-1], "--", color=fractions(AGENT_MARK), lw=1.6)
        axes.set_title(Path(place.name).name, parse_math=False)
    labels = "a route that it learned from", "its own between the same ends"
    figure.legend([first, second], labels, loc="outside lower center", ncols=2, frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: str | os.PathLike[str]) -> None:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    save_frames([np.array(canvas.buffer_rgba())[..., :3].copy()], path)
