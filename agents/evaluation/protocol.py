"""Scoring an agent on tasks that it has not seen."""

import itertools
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from agents.agent import Agent, as_agent
from agents.evaluation.rollouts import play
from agents.evaluation.scores import Estimate, Scores
from gridnav_env import checks
from gridnav_env.dynamics.episodes import default_limit
from gridnav_env.dynamics.rules import COLLISION_REWARD, GOAL_REWARD
from gridnav_env.grid import compose
from gridnav_env.maps.task_files import read_tasks
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import TIE, shortest_all, solve
from gridnav_env.solvers.optimum import optimal_values, policy_values

_DRAWING = {"size", "layout", "density", "start", "goal", "split", "max_distance"}
_BATCH_CELLS = 2**18
_EXACT_WORK = 2**24
"""The most cells × steps of one task for which value iteration is run."""


def evaluate(
    agent: Any,
    tasks: str | os.PathLike[str] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    deterministic: bool = True,
    progress: bool = False,
    **settings: Any,
) -> Scores:
    """Plays each task once, and compares the agent with the teacher and the optimum.

    Args:
        agent: An SB3 model, an ``Agent``, a path or a shipped agent's name, or anything with
            SB3's ``predict``.
        tasks: A MovingAI ``.scen`` or one of the VIN paper's ``.mat`` files, played under its
            source's rules. By default tasks are drawn from the test split.
        episodes: How many tasks: 1,000 drawn ones or a whole file by default. Fewer than a file
            holds are spread evenly over its lengths, the longest included.
        seed: Drawn task i is that of ``reset(seed=seed + i)``.
        deterministic: Whether the agent takes its best action or samples one.
        progress: Whether to show a bar on stderr.
        **settings: The env's arguments, where they differ from those that the agent learned in.
    """
    agent = as_agent(agent)
    if not isinstance(tasks, str | os.PathLike | None):
        raise ValueError("tasks must be a file; in place of an env, pass its arguments: size=28")
    if episodes is not None:
        checks.whole("episodes", episodes, 1, 10**7)
    checks.whole("seed", seed, 0)
    settings["shaping"] = False
    if tasks is None:
        batches = _drawn_tasks(agent.world(**settings), episodes or 1000, seed)
    else:
        batches = _filed_tasks(agent, tasks, episodes, seed, settings)
    results = []
    bar = tqdm(desc="evaluating", unit="task", disable=not progress, delay=1)
    with bar, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)  # For an agent that samples.
        for simulator, bar.total in batches:
            results.append(_measure(agent, simulator, deterministic))
            bar.update(len(simulator.episodes))
    return _summarise({name: np.concatenate([one[name] for one in results]) for name in results[0]})


def _drawn_tasks(settings: Settings, count: int, seed: int) -> Iterator[tuple[Simulator, int]]:
    size, simulator = settings.how_many(_BATCH_CELLS, 1024), None
    for first in range(0, count, size):
        if simulator is None or count - first < size:
            simulator = Simulator(settings, min(size, count - first))
        simulator.seed(seed + first)
        simulator.reset()
        yield simulator, count


def _filed_tasks(
    agent: Agent, path: Any, count: int | None, seed: int, changes: dict[str, Any]
) -> Iterator[tuple[Simulator, int]]:
    for name in changes.keys() & _DRAWING:
        raise ValueError(f"{name} has no effect on a task file, which fixes its tasks; drop it")
    tasks, rules = read_tasks(path, changes.pop("map", None))
    learned, played = agent.settings.corner_cutting, (rules | changes)["corner_cutting"]
    if learned != played and hasattr(agent.policy, "observation_space"):
        warnings.warn(
            f"these tasks have corner_cutting={played}, and the agent learned with "
            f"corner_cutting={learned}; an agent trained under their rule will score higher",
            stacklevel=3,
        )
    if count is not None and count < len(tasks):
        ranked = np.argsort([task.length for task in tasks], kind="stable")
        picked = ranked[np.linspace(len(tasks) - 1, 0, count).round().astype(int)]
        tasks = [tasks[index] for index in np.sort(picked)]
    for _, same_size in itertools.groupby(tasks, lambda task: task.walls.shape):
        group = list(same_size)
        settings = agent.world(**rules | changes, map=group[0].walls)
        size = settings.how_many(_BATCH_CELLS, 1024)
        for first in range(0, len(group), size):
            walls, starts, goals, _, limits = zip(*group[first : first + size], strict=True)
            planes = compose(np.array(walls), np.array(starts), np.array(goals), settings.shape[0])
            simulator = Simulator(settings, len(planes), tasks=planes)
            simulator.seed(seed)
            seed += len(planes)
            if settings.max_steps is None:
                simulator.episodes["limit"] = [limit or 0 for limit in limits]
            yield simulator, len(tasks)


def _measure(agent: Agent, simulator: Simulator, deterministic: bool) -> dict[str, np.ndarray]:
    """Plays a batch, and returns each task's raw results."""
    settings, episodes = simulator.settings, simulator.episodes
    starts = np.stack([episodes["row"], episodes["col"]], axis=1)
    goals = np.stack([episodes["goal_row"], episodes["goal_col"]], axis=1)
    best, steps = shortest_all(simulator.planes, settings.rules, starts, goals)
    if np.isinf(best).any():
        start, goal = (tuple(cells[np.isinf(best).argmax()].tolist()) for cells in (starts, goals))
        raise ValueError(f"no route joins {start} to {goal} under these rules; remove that task")
    by_task = [default_limit(settings.size, count) for count in steps.tolist()]
    episodes["limit"] = np.where(episodes["limit"] > 0, episodes["limit"], by_task)
    table = play(agent, simulator, deterministic).table

    # Where the teacher is right, has the time and beats a crash, its return is the optimum.
    teacher = GOAL_REWARD - settings.step_cost * best
    optimal, expected = teacher.copy(), episodes["total"].copy()
    unsettled = (
        (steps > episodes["limit"])
        | (teacher < COLLISION_REWARD)
        | bool(settings.slip or settings.terrain)
    )
    for index in np.flatnonzero(unsettled):
        model = simulator.planes[index], settings.rules, int(episodes["limit"][index])
        start = tuple(starts[index])
        if settings.cells * min(model[2], 8 * sum(settings.size)) > _EXACT_WORK:
            teacher[index] = optimal[index] = np.nan
            continue
        optimal[index] = optimal_values(*model)[start]
        teacher[index] = policy_values(*model, solve(*model[:2]).optimal)[start]
        if table is not None and settings.slip:
            chosen = np.eye(settings.moves, dtype=bool)[table[index]]
            expected[index] = policy_values(*model, chosen)[start]
    played = ("success", "truncated", "collisions", "length", "total")
    exact = {"best": best, "teacher": teacher, "optimal": optimal, "expected": expected}
    return {name: episodes[name].copy() for name in played} | exact


def _summarise(raw: dict[str, np.ndarray]) -> Scores:
    def mean(values: np.ndarray) -> Estimate | None:
        return Estimate.mean(values) if len(values) and not np.isnan(values).any() else None

    success, collided = raw["success"], raw["collisions"] > 0
    direct = raw["length"] < raw["best"] + TIE
    excess = np.where(direct, 0, raw["length"] / raw["best"] - 1)
    return Scores(
        episodes=len(success),
        success=Estimate.rate(success),
        collision=Estimate.rate(collided),
        timeout=Estimate.rate(raw["truncated"]),
        shortest=Estimate.rate(success & direct & ~collided),
        excess_length=mean(excess[success]),
        episode_return=Estimate.mean(raw["total"]),
        expected_return=Estimate.mean(raw["expected"]),
        teacher_return=mean(raw["teacher"]),
        optimal_return=mean(raw["optimal"]),
        regret=mean(raw["optimal"] - raw["expected"]),
    )
