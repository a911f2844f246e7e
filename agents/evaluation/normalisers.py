"""Playing through wrappers that normalise, without changing them or reporting what they scaled."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from agents.training_env import describe, layers_of
from gridnav_env.unwrapping import wrappers_of

_SWITCHES = {
    VecNormalize: ("training", "norm_reward"),
    NormalizeObservation: ("update_running_mean",),
    NormalizeReward: ("update_running_mean",),
}


@contextlib.contextmanager
def frozen(env: gym.Env | VecEnv) -> Iterator[np.ndarray]:
    """Holds their statistics still. Yields what each env's rewards are still divided by, (B,)."""
    outer = list(layers_of(env)) if isinstance(env, VecEnv) else []
    stacks = [list(wrappers_of(one)) for one in _single_envs(env)]
    every: list[Any] = [*outer, *(wrapper for stack in stacks for wrapper in stack)]
    with contextlib.ExitStack() as undo:
        for kind, names in _SWITCHES.items():
            for wrapper in (one for one in every if isinstance(one, kind)):
                for name in names:
                    undo.callback(setattr, wrapper, name, getattr(wrapper, name))
                    setattr(wrapper, name, False)
        scales = [math.prod(map(_scale, stack)) for stack in stacks]
        yield np.array(scales or [1.0] * getattr(env, "num_envs", 1))


def _single_envs(env: gym.Env | VecEnv) -> list[gym.Env]:
    """Those that are in this process."""
    if isinstance(env, gym.Env):
        return [env]
    if isinstance(env.unwrapped, DummyVecEnv):
        return env.unwrapped.envs
    for name in {"NormalizeObservation", "NormalizeReward"} & set(describe(env).foreign):
        raise ValueError(f"{name} cannot be held still in another process; use a DummyVecEnv")
    return []


def _scale(wrapper: gym.Wrapper) -> float:
    if isinstance(wrapper, NormalizeReward):
        return float(np.sqrt(wrapper.return_rms.var + wrapper.epsilon))
    return 1.0
