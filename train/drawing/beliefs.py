"""A picture of what a model believes each action does."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from agents.world_model.beliefs import Belief, Outcome
from gridnav_env.grid import GOAL, WALLS
from gridnav_env.rendering.palette import (
    AGENT_MARK,
    FLOOR,
    GOAL_MARK,
    GROUNDS,
    INK,
    ROUTE,
    fractions,
)

_TILE = 3.4, 4.3
"""The width and height that one belief takes, in cells."""
_FOOT = 0.9
_LEGEND = (
    "Arrows: where it leads on open floor.  Dark: a wall there changes that.\n"
    "Star: so does the goal.  Tint: so does another kind of cell."
)


def draw_beliefs(
    beliefs: list[Belief], side: int | None = None, pose_names: Sequence[str] = ()
) -> np.ndarray:
    """An RGB picture with a 3×3 patch for each pose and action, ``side`` pixels at its longest."""
    actions, several_poses = beliefs[-1].action + 1, beliefs[-1].pose > 0
    across = actions if several_poses else math.ceil(math.sqrt(actions))
    width, height = across * _TILE[0], math.ceil(len(beliefs) / across) * _TILE[1] + _FOOT
    cell = 52 if side is None else side / max(width, height)
    # At 72 dots an inch a point is a pixel, so text is sized in cells.
    figure = Figure((width * cell / 72, height * cell / 72), dpi=72)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    names = pose_names or [f"pose {pose}" for pose in range(beliefs[-1].pose + 1)]
    for number, belief in enumerate(beliefs):
        row, col = divmod(number, across)
        centre = np.array([(col + 0.5) * _TILE[0], row * _TILE[1] + 2.1])
        title = f"{names[belief.pose]}, " * several_poses + f"action {belief.action}"
        axes.text(centre[0], centre[1] - 1.65, title, size=0.34 * cell, ha="center")
        _draw_belief(axes, belief, centre, cell, names)
    axes.text(width / 2, height - 0.15, _LEGEND, size=min(0.3, width / 38) * cell, ha="center")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def _draw_belief(
    axes: Axes, belief: Belief, centre: np.ndarray, cell: float, names: Sequence[str]
) -> None:
    fills = {(row - 1, col - 1): FLOOR for row, col in np.ndindex(3, 3)}
    for plane, neighbour in sorted(belief.exceptions, reverse=True):
        if plane != GOAL:
            fills[neighbour] = INK if plane == WALLS else GROUNDS[(plane - 2) % len(GROUNDS)]
        else:
            star: dict = {"marker": "*", "ms": 0.36 * cell, "mew": 0, "color": fractions(GOAL_MARK)}
            axes.plot(*(centre + neighbour[::-1] + (0.3, -0.3)), **star)
    for (row, col), fill in fills.items():
        corner = centre[0] + col - 0.5, centre[1] + row - 0.5
        axes.add_patch(Rectangle(corner, 1, 1, facecolor=fractions(fill), edgecolor="0.8"))
    for outcome in belief.usual:
        if any(outcome.displacement):
            step = np.array(outcome.displacement[::-1], float)
            shaft = 0.03 + 0.1 * outcome.chance
            arrow = {"width": shaft, "length_includes_head": True, "head_length": 0.3}
            axes.arrow(*centre, *step, color=fractions(AGENT_MARK), lw=0, zorder=3, **arrow)
    axes.plot(*centre, "o", ms=0.35 * cell, color=fractions(ROUTE), zorder=4)
    axes.text(centre[0], centre[1] + 1.9, _caption(belief, names), size=0.27 * cell, ha="center")


def _caption(belief: Belief, names: Sequence[str]) -> str:
    if not belief.usual:
        return "not known"
    likeliest: Outcome = max(belief.usual)
    words = [f"{likeliest.chance:.0%}"] if len(belief.usual) > 1 else []
    if likeliest.next_pose != belief.pose:
        words.append(f"to {names[likeliest.next_pose]}")
    words.append(f"pays {sum(one.chance * one.reward for one in belief.usual):z.2g}")
    return ", ".join(words)
