"""Which wrappers may change the game, told by their classes alone. None is ever run to find out.

Exact solvers and batched evaluation work on the bare env. That is right only if the wrappers
around it pass observations, actions, masks, rewards and the ends of episodes through as they are.
"""

from collections.abc import Iterator

import gymnasium as gym

from gridnav_env.env import GridNavEnv

WATCHERS = {
    "DataCollector",
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",  # It changes no step, and evaluation applies its limit.
    "PatchedTimeLimit",  # What RL Zoo puts in its place.
    "ViewOnly",  # It drops only what the model would not read.
}
"""The wrappers that only watch, if they come from one of these libraries."""
_LIBRARIES = "gymnasium.", "stable_baselines3.", "rl_zoo3.", "minari.", "gridnav_env."


def wrappers_of(env: gym.Env) -> Iterator[gym.Wrapper]:
    """From the outermost in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def unknown_wrappers(env: gym.Env) -> list[str]:
    """The names of an env's wrappers that may change the game."""
    return [
        kind.__name__
        for kind in map(type, wrappers_of(env))
        if kind.__name__ not in WATCHERS or not kind.__module__.startswith(_LIBRARIES)
    ]


def foreign_parts(env: gym.Env) -> list[str]:
    """``unknown_wrappers``, and then the env's own name unless it plays by GridNav's rules."""
    bare, rules = type(env.unwrapped), ("reset", "step", "action_masks")
    is_ours = all(getattr(bare, name, None) is getattr(GridNavEnv, name) for name in rules)
    return unknown_wrappers(env) + ([] if is_ours else [bare.__name__])


def time_limit_of(env: gym.Env) -> int | None:
    """The tightest limit among the ``TimeLimit`` wrappers, if there are any."""
    # Not by its class, which RL Zoo replaces.
    limits = [vars(wrapper).get("_max_episode_steps") for wrapper in wrappers_of(env)]
    return min(filter(None, limits), default=None)
