"""``evaluate``: which tasks are played."""

import contextlib
import os
from collections.abc import Generator
from typing import Any

import numpy as np
import torch

from agents.agent import Agent
from agents.evaluation.batches import Provenance, TaskSet, drawn_tasks, filed_tasks, given_tasks
from agents.evaluation.envs import env_provenance, play_env
from agents.evaluation.references import (
    Columns,
    exact_returns,
    outcomes,
    replanner_outcomes,
    task_facts,
)
from agents.evaluation.rollouts import play_out
from agents.evaluation.scores import Scores
from agents.evaluation.summary import summarise
from agents.other_envs import testing_env
from agents.policies.table import TablePolicy
from agents.progress import progress_bar
from agents.storage.agent_files import as_agent
from gridnav_env import checks
from gridnav_env.grid import GOAL, WALLS
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.spaces import spaces_for
from gridnav_env.tabular import require_fixed_goal

_PATIENCE = 2000
"""The time limit for an array of actions under slip. Homework solves a model with no limit, and
the usual one would mark a careful optimum below a hasty mistake."""


def evaluate(
    agent: Any,
    tasks: Any = None,
    episodes: int | None = None,
    seed: int = 0,
    deterministic: bool = True,
    progress: bool = False,
    *,
    env: Any = None,
    **settings: Any,
) -> Scores:
    """Plays each task once, and compares the agent with the teacher and the optimum.

    Args:
        agent: An SB3 model, an ``Agent``, a path or a shipped agent's name, or anything with
            SB3's ``predict``. Or, for a fixed map and goal, an array with an action for each state.
        tasks: A MovingAI ``.scen`` or one of the VIN paper's ``.mat`` files, played under its
            source's rules; or first observations (N, P, H, W), without fog. By default tasks are
            drawn from the test split.
        episodes: How many: 1,000 drawn tasks or a whole file by default. Fewer than a file holds
            are spread evenly over its lengths, the longest included.
        seed: Drawn task i is that of ``reset(seed=seed + i)``.
        deterministic: Whether the agent takes its best action or samples one.
        progress: Whether to show a bar on stderr.
        env: A Gymnasium env or an SB3 ``VecEnv`` to play through instead, wrappers included. The
            scores that cannot be known there are None. Any normalising wrapper learns nothing
            meanwhile, and returns are those from before it. It may be an id, whose episode i is
            that of ``reset(seed=10**6 + seed + i)``. A model's own env is made in that way.
        **settings: The env's arguments, where they differ from those that the agent learned in.
    """
    is_table = isinstance(agent, np.ndarray | torch.Tensor | list | tuple | dict)
    agent = _table_agent(agent, settings) if is_table else as_agent(agent, **settings)
    if episodes is not None:
        checks.whole("episodes", episodes, 1, 10**7)
    checks.whole("seed", seed, 0)
    if env is None and tasks is None and not settings:
        env = agent.env_id
    if env is None:
        chosen = _choose_tasks(agent, tasks, episodes, seed, deterministic, settings)
        parts = _play_tasks(agent, chosen, deterministic)
        provenance = chosen.provenance._replace(unseen=None) if is_table else chosen.provenance
        return _gather(parts, chosen.total, provenance, seed, progress)
    if tasks is not None or settings:
        raise ValueError("an env has its own tasks and arguments; give those, or env, not both")
    with testing_env(env) as (played, first_seed):
        total, provenance = episodes or 1000, env_provenance(agent, played)
        parts = play_env(agent, played, total, first_seed + seed, deterministic)
        return _gather(parts, total, provenance, seed, progress)


def _table_agent(given: Any, arguments: dict[str, Any]) -> Agent:
    """One that takes given actions, numbered as in ``TabularStates`` or laid out as the map is."""
    settings, actions = Settings.of(**arguments), np.asarray(given, object)
    require_fixed_goal(settings, "an array of actions")
    policy = TablePolicy(*spaces_for(settings))
    (states, count), shape = policy.table.shape, tuple(policy.q.shape[:-1])
    if actions.shape not in (shape, (states,)):
        raise ValueError(f"actions must be of shape {shape} or ({states},); got {actions.shape}")
    simulator = Simulator(settings)
    simulator.reset()
    planes = simulator.maps[0]
    moves_on = (planes[WALLS] == 0) & (planes[GOAL] == 0) & ~settings.pits_on(planes)
    actions = checks.actions(actions.reshape(shape), count, moves_on)
    if "moves" not in arguments and actions.max() < 4:
        raise ValueError("these actions may be those of 4 moves or of 8; give moves")
    policy.table[np.arange(states), actions.ravel()] = 1
    if settings.slip and settings.max_steps is None:
        settings = settings.replace(max_steps=max(_PATIENCE, 2 * states))
    return Agent(policy, settings)


def _gather(
    parts: Generator[Columns],
    total: int,
    provenance: Provenance,
    seed: int,
    progress: bool,
) -> Scores:
    results = []
    bar = progress_bar("evaluating", progress, total, unit="task", delay=1)
    with bar, contextlib.closing(parts), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)  # For an agent that samples.
        for part in parts:
            results.append(part)
            bar.update(len(part["total"]))
    raw = {name: np.concatenate([part[name] for part in results]) for name in results[0]}
    return summarise(raw, provenance)


def _choose_tasks(
    agent: Agent, tasks: Any, count: int | None, seed: int, deterministic: bool, changes: dict
) -> TaskSet:
    if not isinstance(tasks, str | os.PathLike | np.ndarray | torch.Tensor | list | None):
        raise ValueError(
            "tasks must be a file or an array; to play through an env, use evaluate(agent, env=env)"
        )
    agent.require_world("evaluate", is_told=bool(changes) or tasks is not None)
    changes = changes | {"shaping": False}
    if tasks is not None:
        source = filed_tasks if isinstance(tasks, str | os.PathLike) else given_tasks
        return source(agent, tasks, count, seed, changes)
    settings = agent.world(**changes)
    one_episode = settings.one_episode and not settings.slip
    return drawn_tasks(agent, settings, 1 if one_episode and deterministic else count or 1000, seed)


def _play_tasks(agent: Agent, chosen: TaskSet, deterministic: bool) -> Generator[Columns]:
    for simulator in chosen.batches:
        tasks = task_facts(simulator, agent.origin.time_limit)
        simulator.episodes["limit"] = tasks["limit"]
        tasks |= replanner_outcomes(simulator, tasks["limit"])
        table = play_out(agent, simulator, deterministic).table
        yield tasks | outcomes(simulator) | exact_returns(simulator, tasks, table)
