"""Playing an agent through any env, wrappers included."""

from collections.abc import Generator, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv

from agents.agent import Agent
from agents.evaluation.batches import Provenance, provenance
from agents.evaluation.normalisers import frozen
from agents.evaluation.references import (
    Columns,
    exact_returns,
    outcomes,
    replanner_outcomes,
    survey,
)
from agents.evaluation.rollouts import takes_masks
from agents.training_env import describe
from gridnav_env.env import GridNavEnv
from gridnav_env.unwrapping import foreign_parts, time_limit_of

_LONGEST_EPISODE = 10**5
"""For an env that is not GridNav, and so may have no time limit."""


def env_provenance(agent: Agent, env: Any) -> Provenance:
    """What an env's episodes are."""
    if not isinstance(env, gym.Env | VecEnv):
        raise ValueError(
            "env must be one Gymnasium env, such as gym.make gives, or an SB3 VecEnv; got "
            f"{type(env).__name__}"
        )
    if (settings := describe(env).settings) is None:
        return Provenance(f"episodes of {type(env.unwrapped).__name__}", None)
    drawn = provenance(agent, settings)
    return drawn._replace(description=f"{drawn.description}, through the given env")


def play_env(
    agent: Agent, env: Any, count: int, seed: int, deterministic: bool
) -> Generator[Columns, None, None]:
    """The results of some episodes."""
    player: Any = _play_batch if isinstance(env, VecEnv) else _play_single
    with frozen(env) as scales:
        yield from player(agent, env, count, seed, deterministic, scales)


def _play_single(
    agent: Agent, env: gym.Env, count: int, seed: int, deterministic: bool, scales: np.ndarray
) -> Iterator[Columns]:
    """Episode i is that of ``reset(seed=seed + i)``. Under it GridNav may tell more."""
    bare, masked = env.unwrapped, takes_masks(agent)
    simulator = bare.simulator if isinstance(bare, GridNavEnv) else None
    plain = simulator is not None and not simulator.settings.shaping and not foreign_parts(env)
    for number in range(count):
        observation, _ = env.reset(seed=seed + number)
        tasks = {} if simulator is None else survey(simulator, time_limit_of(env))
        tasks |= replanner_outcomes(simulator, tasks["limit"]) if simulator and plain else {}
        total, steps, memory, terminated, truncated = 0.0, 0, None, False, False
        while not (terminated or truncated):
            masks = {"action_masks": get_action_masks(env)} if masked else {}
            # A recurrent state needs a batch, and an observation of any kind needs none.
            first = np.array([steps == 0])
            action, memory = agent.predict(observation, memory, first, deterministic, **masks)
            observation, reward, terminated, truncated, info = env.step(_plain(action))
            total, steps = total + float(reward) * scales[0], steps + 1
            if simulator is None and steps > _LONGEST_EPISODE:
                raise ValueError(
                    f"an episode took over {steps - 1:,} steps; add a TimeLimit wrapper"
                )
        played = _ending(total, truncated and not terminated, info)
        if simulator is not None:
            own = outcomes(simulator)
            played = tasks | own | played | {"success": own["success"]}
        yield played | (exact_returns(simulator, tasks, None) if simulator and plain else {})


def _plain(action: Any) -> Any:
    """Toy-text envs look an action up in a dictionary, which a 0-d array cannot key."""
    return np.asarray(action).item() if np.ndim(action) == 0 else action


def _ending(total: float, truncated: bool, info: dict[str, Any]) -> Columns:
    """An episode that ran out of time has not arrived, whether the env says so or not."""
    success = float(info.get("is_success", 0.0 if truncated else np.nan))
    told = {
        "total": total,
        "truncated": truncated,
        "success": success,
        "told": "is_success" in info,
    }
    return {name: np.array([value]) for name, value in told.items()}


def _play_batch(
    agent: Agent, env: VecEnv, count: int, seed: int, deterministic: bool, scales: np.ndarray
) -> Iterator[Columns]:
    """Each env plays its share of the episodes. Taking the first to end would favour short ones."""
    owed, masked = (count + np.arange(env.num_envs)) // env.num_envs, takes_masks(agent)
    totals, steps, dones = (
        np.zeros(env.num_envs),
        np.zeros(env.num_envs),
        np.ones(env.num_envs, bool),
    )
    env.seed(seed)
    observations: Any = env.reset()
    memory, longest = None, np.inf if env.has_attr("settings") else _LONGEST_EPISODE
    while owed.any():
        masks = {"action_masks": get_action_masks(env)} if masked else {}
        actions, memory = agent.predict(observations, memory, dones, deterministic, **masks)
        observations, rewards, dones, infos = env.step(actions)
        totals, steps = totals + rewards * scales, steps + 1
        for index in np.flatnonzero(dones & (owed > 0)):
            info, owed[index] = infos[index], owed[index] - 1
            yield _ending(totals[index], info.get("TimeLimit.truncated", False), info)
        totals[dones] = steps[dones] = 0
        if steps.max() > longest:
            raise ValueError(f"an episode took over {longest:,} steps; add a TimeLimit wrapper")
