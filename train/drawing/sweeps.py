"""Value iteration, a step to each frame: exact, or a VIN's own."""

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np

from agents import Agent
from gridnav_env.grid import GOAL
from gridnav_env.rendering.frames import draw_scene
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import solve
from gridnav_env.solvers.optimum import greedy_actions, optimal_values
from train.drawing.panels import Insights, Marks, Panel, heat, side_by_side, value_panel

_MOST_FRAMES, _MOST_STEPS = 60, 2**14
_UNSEEN_CHANGE = 5e-4
"""Values are shown to two decimals."""


def _shown_steps(last: int) -> list[int]:
    """All of the first steps, and then fewer, as less changes."""
    early = np.arange(1, min(last, _MOST_FRAMES // 2) + 1)
    late = np.geomspace(early[-1], last, _MOST_FRAMES // 2).round().astype(int)
    return np.union1d(early, late).tolist()


def exact_sweeps(simulator: Simulator, gamma: float) -> Iterator[np.ndarray]:
    """The optimal values for a growing horizon, on one scale, until they no longer change."""
    if simulator.settings.movers:
        raise ValueError("exact values are those of a map that stands still; drop movers")
    (planes,), rules, motion = simulator.maps, simulator.settings.rules, simulator.settings.motion
    shown = (solve(simulator.maps, rules).distance[0] < np.inf).all(axis=0) & (planes[GOAL] == 0)
    after = partial(optimal_values, planes, rules, gamma=gamma)
    final, last = after(_MOST_STEPS), 1
    while np.abs(after(last) - final)[:, shown].max() > _UNSEEN_CHANGE:
        last = min(last + 1 + last // 4, _MOST_STEPS)

    steps = _shown_steps(last)
    values = np.array([after(step) for step in steps])
    best = values.max(axis=1)
    scale = heat(best, np.broadcast_to(shown, best.shape), "viridis", by_rank=0)
    scene = simulator.scene()._replace(planes=planes, seen=None)
    for index, step in enumerate(steps):
        if motion.poses > 1:
            arrows = motion.headings[values[index].argmax(axis=0)]
        else:
            arrows = motion.offset[0, greedy_actions(planes, rules, gamma * after(step - 1))[0]]
        own = scale._replace(colours=scale.colours[index])
        panel = value_panel(
            f"Values after step {step}", scene, own, Marks(shown, arrows, best[index])
        )
        yield side_by_side([Panel("Map", draw_scene(scene)), panel])


def learned_sweeps(agent: Agent, simulator: Simulator) -> Iterator[np.ndarray]:
    """A VIN's reward map, and its values for a growing K, until that covers every route."""
    if "iterations" not in agent.policy.blueprint:
        raise ValueError("only a VIN plans in steps; give one, or no agent for exact values")
    agent, distance = copy.deepcopy(agent), solve(simulator.maps, simulator.settings.rules).distance
    for step in _shown_steps(int(distance[distance < np.inf].max()) + 2):
        agent.policy.set_options({"iterations": step})
        *others, values = Insights(agent, simulator.known()[0]).panels(simulator.scene())
        yield side_by_side([*others, values._replace(title=f"Values after step {step}")])
