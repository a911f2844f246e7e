"""``evaluate``: which tasks are played, and how raw results become scores."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from agents.agent import Agent
from agents.evaluation.batches import Provenance, TaskSet, drawn_tasks, filed_tasks, given_tasks
from agents.evaluation.envs import env_provenance, play_env, play_vec_env
from agents.evaluation.references import Columns, exact_returns, outcomes, replanner_lengths, survey
from agents.evaluation.rollouts import play
from agents.evaluation.scores import Estimate, Scores
from agents.progress import progress_bar
from agents.storage.agent_files import as_agent
from gridnav_env import checks
from gridnav_env.solvers.expert import TIE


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
            SB3's ``predict``.
        tasks: A MovingAI ``.scen`` or one of the VIN paper's ``.mat`` files, played under its
            source's rules; or first observations (N, P, H, W), without fog. By default tasks are
            drawn from the test split.
        episodes: How many: 1,000 drawn tasks or a whole file by default. Fewer than a file holds
            are spread evenly over its lengths, the longest included.
        seed: Drawn task i is that of ``reset(seed=seed + i)``.
        deterministic: Whether the agent takes its best action or samples one.
        progress: Whether to show a bar on stderr.
        env: A Gymnasium env or an SB3 ``VecEnv`` to play through instead, wrappers included. The
            scores that cannot be known there are None.
        **settings: The env's arguments, where they differ from those that the agent learned in.
    """
    agent = as_agent(agent, **settings)
    if episodes is not None:
        checks.whole("episodes", episodes, 1, 10**7)
    checks.whole("seed", seed, 0)
    if env is None:
        chosen = _choose_tasks(agent, tasks, episodes, seed, deterministic, settings)
        total, provenance = chosen.total, chosen.provenance
        parts = _play_tasks(agent, chosen, deterministic)
    elif tasks is not None or settings:
        raise ValueError("an env has its own tasks and arguments; give those, or env, not both")
    else:
        total, provenance = episodes or 1000, env_provenance(agent, env)
        player: Any = play_vec_env if isinstance(env, VecEnv) else play_env
        parts = player(agent, env, total, seed, deterministic)

    results = []
    bar = progress_bar("evaluating", progress, total, unit="task", delay=1)
    with bar, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)  # For an agent that samples.
        for part in parts:
            results.append(part)
            bar.update(len(part["total"]))
    raw = {name: np.concatenate([part[name] for part in results]) for name in results[0]}
    return _summarise(raw, provenance)


def _choose_tasks(
    agent: Agent, tasks: Any, count: int | None, seed: int, deterministic: bool, changes: dict
) -> TaskSet:
    changes = changes | {"shaping": False}
    if not isinstance(tasks, str | os.PathLike | np.ndarray | torch.Tensor | list | None):
        raise ValueError(
            "tasks must be a file or an array; to play through an env, use evaluate(agent, env=env)"
        )
    if tasks is not None:
        agent.plain_world("evaluate")
        source = filed_tasks if isinstance(tasks, str | os.PathLike) else given_tasks
        return source(agent, tasks, count, seed, changes)
    settings = agent.plain_world("evaluate", **changes)
    one_episode = settings.one_task and settings.motion.poses == 1 and not settings.slip
    return drawn_tasks(agent, settings, 1 if one_episode and deterministic else count or 1000, seed)


def _play_tasks(agent: Agent, chosen: TaskSet, deterministic: bool) -> Iterator[Columns]:
    for simulator in chosen.batches:
        tasks = survey(simulator, agent.origin.time_limit)
        simulator.episodes["limit"] = tasks["limit"]
        tasks |= replanner_lengths(simulator)
        table = play(agent, simulator, deterministic).table
        yield tasks | outcomes(simulator) | exact_returns(simulator, tasks, table)


def _summarise(raw: Columns, provenance: Provenance) -> Scores:
    episodes = len(raw["total"])
    tasks = len(np.unique(raw["task"])) if "task" in raw else None
    # An episode that only repeats another, to the last digit, is no further evidence.
    repeats = tasks is not None and tasks == len(set(zip(raw["task"], raw["total"], strict=True)))
    evidence = tasks if repeats and tasks else episodes

    def rate(events: np.ndarray) -> Estimate:
        return Estimate.rate(events, evidence)

    def mean(values: np.ndarray | None) -> Estimate | None:
        if values is None or not len(values) or np.isnan(values).any():
            return None
        return Estimate.mean(values, min(len(values), evidence))

    expected, success = raw.get("expected", raw["total"]), raw["success"] == 1
    known = "best" in raw or (raw["told"].any() and not np.isnan(raw["success"]).any())
    collision = shortest = excess = None
    if "best" in raw:
        collided, direct = raw["collisions"] > 0, raw["length"] < raw["best"] + TIE
        collision, shortest = rate(collided), rate(success & direct & ~collided)
        excess = mean(np.where(direct, 0, raw["length"] / raw["best"] - 1)[success])
    replanner = raw.get("replanner", np.empty(0))
    arrived, saved = ~np.isnan(replanner), None
    if len(replanner) and (detours := (replanner - raw["best"])[arrived & success]).sum() > TIE:
        saved = mean((replanner - raw["length"])[arrived & success] / detours.mean())
    return Scores(
        replanner_success=rate(arrived) if len(replanner) else None,
        replanner_excess_length=mean((replanner / raw["best"] - 1)[arrived])
        if len(replanner)
        else None,
        detours_saved=saved,
        episodes=episodes,
        tasks=tasks,
        scored=provenance.description,
        unseen=provenance.unseen,
        skipped=provenance.skipped,
        success=rate(success) if known else None,
        collision=collision,
        timeout=rate(raw["truncated"]),
        shortest=shortest,
        excess_length=excess,
        episode_return=Estimate.mean(raw["total"], evidence),
        expected_return=Estimate.mean(expected, evidence),
        teacher_return=mean(raw.get("teacher")),
        optimal_return=mean(raw.get("optimal")),
        regret=mean(raw["optimal"] - expected) if "optimal" in raw else None,
    )
