"""Which wrappers change the game.

Exact solvers and batched evaluation work on the bare env. That is right only if the wrappers
around it pass observations, actions, rewards and the ends of episodes through as they are.
"""

import copy
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gridnav_env.env import GridNavEnv

HARMLESS = {
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",  # It changes no step, and evaluation applies its limit.
    "PatchedTimeLimit",  # What RL Zoo puts in its place.
}
"""Gymnasium's, SB3's and RL Zoo's wrappers that only watch."""
_EPISODES, _STEPS = 100, 2000


def wrappers_of(env: gym.Env) -> Iterator[gym.Wrapper]:
    """From the outermost in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def altering_wrappers(env: gym.Env) -> list[str]:
    """The names of the wrappers around a ``GridNavEnv`` that change the game."""
    names, bare = [type(one).__name__ for one in wrappers_of(env) if _alters(one)], env.unwrapped
    return names if type(bare).step is GridNavEnv.step else [*names, type(bare).__name__]


def time_limit_of(env: gym.Env) -> int | None:
    """The tightest limit among the ``TimeLimit`` wrappers, if there are any."""
    # Not by its class, which RL Zoo replaces.
    limits = [vars(wrapper).get("_max_episode_steps") for wrapper in wrappers_of(env)]
    return min(filter(None, limits), default=None)


def _alters(wrapper: gym.Wrapper) -> bool:
    kind = type(wrapper)
    stock = kind.__module__.startswith(("gymnasium.", "stable_baselines3.", "rl_zoo3."))
    inherited = kind.step is gym.Wrapper.step and kind.reset is gym.Wrapper.reset
    if inherited or (stock and kind.__name__ in HARMLESS):
        return False
    if isinstance(wrapper, gym.ActionWrapper | gym.RewardWrapper):
        return True
    # Any other is tried out. A copy plays on an env of its own, so that the user's is untouched.
    bare: Any = wrapper.unwrapped
    witness = _Witness(GridNavEnv(**bare.settings.arguments()))
    try:
        twin = copy.deepcopy(wrapper, {id(wrapper.env): witness, id(bare): witness.env})
        return not all(_agreements(twin, witness))
    except Exception:  # What cannot be tried cannot be vouched for.
        return True


class _Witness(gym.Wrapper):
    """Notes what really goes into the env and comes out of it."""

    env: GridNavEnv

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self.events: list[tuple] = [(observation.copy(),)]
        return observation, info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *result, info = self.env.step(action)
        self.events.append((action, observation.copy(), *result))
        return observation, *result, info

    def saw_only(self, *event: Any) -> bool:
        """Whether just this has happened since it was last asked."""
        events, self.events = self.events, []
        return len(events) == 1 and all(map(np.array_equal, event, events[0]))


def _agreements(wrapped: gym.Env, witness: _Witness) -> Iterator[bool]:
    """Plays episodes that arrive, wander and crash, and compares both sides of the wrapper."""
    rng, simulator, steps = np.random.default_rng(0), witness.env.simulator, 0
    for seed in range(simulator.settings.how_many(2**20, _EPISODES, least=2)):
        yield witness.saw_only(wrapped.reset(seed=seed)[0])
        episode, optimal = simulator.episodes[0], witness.env.expert().optimal
        optimal = optimal.reshape(-1, *optimal.shape[-3:])
        while not episode["done"]:
            lots = rng.random(optimal.shape[-1])
            action = int((lots + optimal[*episode["state"]] * (seed % 2 == 0)).argmax())
            yield witness.saw_only(action, *wrapped.step(action)[:4])
            steps += 1
        if seed and steps > _STEPS:
            return
