"""Playing an agent through any env, wrappers included."""

import math
from collections.abc import Generator
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from agents.agent import Agent
from agents.evaluation.batches import Provenance, provenance
from agents.evaluation.games import OneEpisode, SharedEpisodes
from agents.evaluation.normalisers import frozen
from agents.evaluation.references import (
    Columns,
    exact_returns,
    outcomes,
    replanner_outcomes,
    task_facts,
)
from agents.evaluation.rollouts import AgentActor
from agents.training_env import describe
from gridnav_env.env import GridNavEnv
from gridnav_env.playing import finish
from gridnav_env.unwrapping import foreign_parts, time_limit_of

LONGEST_EPISODE = 10**5
"""For an env that is not GridNav, and so may have no time limit."""


def env_provenance(agent: Agent, env: Any) -> Provenance:
    """What an env's episodes are."""
    if not isinstance(env, gym.Env | VecEnv):
        raise ValueError(
            "env must be one Gymnasium env, such as gym.make gives, or an SB3 VecEnv; got "
            f"{type(env).__name__}"
        )
    if (found := describe(env)).settings is None:
        return Provenance(f"episodes of {found.env_id or type(env.unwrapped).__name__}", None)
    drawn = provenance(agent, found.settings)
    return drawn._replace(description=f"{drawn.description}, through the given env")


def play_env(
    agent: Agent, env: Any, count: int, seed: int, deterministic: bool
) -> Generator[Columns]:
    """The results of some episodes. Of a single env, episode i is ``reset(seed=seed + i)``'s."""
    longest = LONGEST_EPISODE if describe(env).settings is None else math.inf
    with frozen(env) as scales:
        if isinstance(env, VecEnv):
            batch = SharedEpisodes(env, count, seed, scales, longest)
            finish(batch, AgentActor(agent, batch, deterministic))
            yield from batch.ended
            return
        for number in range(count):
            game = OneEpisode(env, seed + number, scales, longest)
            yield _play_episode(game, AgentActor(agent, game, deterministic), env)


def _play_episode(game: OneEpisode, act: AgentActor, env: gym.Env) -> Columns:
    """GridNav's simulator tells more than its wrappers do, and most if they only watch."""
    if not isinstance(env.unwrapped, GridNavEnv):
        finish(game, act)
        return game.ended[0]
    simulator = env.unwrapped.simulator
    is_plain = not simulator.settings.shaping and not foreign_parts(env)
    tasks = task_facts(simulator, time_limit_of(env))
    tasks |= replanner_outcomes(simulator, tasks["limit"]) if is_plain else {}
    finish(game, act)
    own = outcomes(simulator)
    played = tasks | own | game.ended[0] | {"success": own["success"]}
    return played | (exact_returns(simulator, tasks, None) if is_plain else {})
