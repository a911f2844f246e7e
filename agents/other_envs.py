"""Other people's envs, by their Gymnasium ids."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

FIRST_SEEDS = {"validation": 500_000, "test": 10**6}
"""Such an env has no splits, so these episodes are set apart by their seeds."""


def imported_id(given: str) -> str:
    """An id without its ``module:``, which is imported. Only a user's own words may come here."""
    if not isinstance(given, str):
        raise ValueError(f"an env's id must be text, such as MiniGrid-Unlock-v0; got {given!r}")
    module, _, name = given.rpartition(":")
    if module:
        _import(module, f"the env {name}")
    return name


def stored_id(found: object) -> str:
    """An id from a file. Such an id must never name a module to import."""
    return str(found).rpartition(":")[2]


def _import(module: str, user: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f"{user} needs the package {module}, and {error}; install it") from error


def make_env(name: str, draws: bool = False) -> gym.Env:
    """``gym.make`` for an id with no module. If it ``draws``, it gives RGB frames where it can."""
    if name not in gym.registry and name.startswith("MiniGrid-"):
        _import("minigrid", name)
    try:
        gym.spec(name)
        env = gym.make(name)
    except gym.error.Error as error:
        raise ValueError(
            f"cannot make the env {name}: {str(error).rstrip('.')}. For one of your own, name the "
            f"module that registers it: --env MODULE:{name}"
        ) from error
    if draws and "rgb_array" in env.metadata.get("render_modes", ()):
        env.close()
        return gym.make(name, render_mode="rgb_array")
    return env


@contextlib.contextmanager
def testing_env(env: Any, draws: bool = False) -> Iterator[tuple[Any, int]]:
    """An env and the seed of its episode 0. One that is given by id is made, and then closed."""
    if not isinstance(env, str):
        yield env, 0
        return
    with contextlib.closing(make_env(imported_id(env), draws)) as made:
        yield made, FIRST_SEEDS["test"]
