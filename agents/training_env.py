"""Where an agent learned. As in SB3, a model's world is its env."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
)

from agents.other_envs import stored_id
from agents.vec_env import GridNavVecEnv
from gridnav_env.dynamics.motion import find_moves
from gridnav_env.settings import Settings
from gridnav_env.unwrapping import WATCHERS, foreign_parts, time_limit_of, unknown_wrappers

Worlds = tuple[Settings | None, ...]
"""None stands for one that is not known."""


class TrainingEnv(NamedTuple):
    """Where an agent learned. With no ``settings`` and nothing ``foreign``, that is not known.

    Attributes:
        settings: GridNav's, if that is the env.
        foreign: The names of the wrappers that may change the game, and of any other env.
        time_limit: That of a ``TimeLimit`` wrapper, on top of the env's own.
        others: Where else it may have learned, which decides whether a task is new to it.
        env_id: The id of another env, if ``gym.make`` gives just that from the id alone.
        is_stock_minigrid: Whether the env is Minigrid's own, with no wrapper that may change it.
    """

    settings: Settings | None
    foreign: tuple[str, ...] = ()
    time_limit: int | None = None
    others: Worlds = ()
    env_id: str | None = None
    is_stock_minigrid: bool = False

    @property
    def worlds(self) -> Worlds:
        """All that it may have learned in."""
        return self.settings, *self.others

    def also(self, worlds: Iterable[Settings | None]) -> TrainingEnv:
        """With more ``others``, each once."""
        known = list(self.worlds)
        for new in worlds:
            if not any(new.equals(old) if new and old else new is old for old in known):
                known.append(new)
        return self._replace(others=tuple(known[1:]))

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file."""
        settings, *others = (one and one.to_json() for one in self.worlds)
        plain = {name: getattr(self, name) for name in ("foreign", "time_limit", "env_id")}
        return plain | {"settings": settings, "others": others}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> TrainingEnv:
        """The inverse of ``to_json``. Format 1 has only the settings."""
        worlds = data["settings"], *data.get("others", ())
        settings, *others = (one and Settings.from_json(one) for one in worlds)
        foreign, limit = tuple(map(str, data.get("foreign", ()))), data.get("time_limit")
        env_id = data.get("env_id") and stored_id(data["env_id"])
        return cls(settings, foreign, limit and int(limit), tuple(others), env_id)

    def require_plain(self, user: str, cure: str) -> None:
        """Refuses an env that the settings do not describe in full."""
        if self.foreign:
            raise ValueError(
                f"{user} works on GridNav's own observations, actions and rewards, and this "
                f"agent's come through {', '.join(self.foreign)}; {cure}"
            )


def layers_of(env: VecEnv) -> Iterator[VecEnv]:
    """Its wrappers from the outermost in, and last the env that they wrap."""
    yield env
    if isinstance(env, VecEnvWrapper):
        yield from layers_of(env.venv)


def describe(env: gym.Env | VecEnv) -> TrainingEnv:
    """Looks through all wrappers, and runs none of them."""
    if isinstance(env, gym.Env):
        settings = getattr(env.unwrapped, "settings", None)
        settings = settings if isinstance(settings, Settings) else None
        is_stock = settings is None and not unknown_wrappers(env)
        return TrainingEnv(
            settings,
            tuple(foreign_parts(env)),
            time_limit_of(env),
            env_id=_registered_id(env) if is_stock else None,
            is_stock_minigrid=is_stock and type(env.unwrapped).__module__.startswith("minigrid."),
        )
    *wrappers, inner = layers_of(env)
    if isinstance(inner, GridNavVecEnv):
        parts = [TrainingEnv(inner.settings)]
    elif isinstance(inner, DummyVecEnv):
        parts = [describe(one) for one in inner.envs]
    elif isinstance(inner, SubprocVecEnv):
        parts = _ask_workers(inner)
    else:
        parts = [TrainingEnv(None, (type(inner).__name__,))]
    foreign = [type(one).__name__ for one in wrappers if not _only_watches(one)]
    foreign += [name for part in parts for name in part.foreign]
    first = parts[0]._replace(foreign=tuple(dict.fromkeys(foreign)))
    if len(first.foreign) > 1 or len({part.env_id for part in parts}) > 1:
        first = first._replace(env_id=None)
    return first.also(part.settings for part in parts[1:])


def _registered_id(env: gym.Env) -> str | None:
    spec = env.unwrapped.spec
    if spec is None or (entry := gym.registry.get(spec.id)) is None:
        return None
    given, usual = ({**one.kwargs, "render_mode": None} for one in (spec, entry))
    is_same = repr(given) == repr(usual) and time_limit_of(env) == entry.max_episode_steps
    return spec.id if is_same else None


def _only_watches(wrapper: VecEnv) -> bool:
    if type(wrapper) is VecNormalize:  # Scaling rewards only aids training, as shaping does.
        return not wrapper.norm_obs
    return type(wrapper) in (VecMonitor, VecCheckNan, VecVideoRecorder)


def _ask_workers(env: SubprocVecEnv) -> list[TrainingEnv]:
    """Nothing is known of workers that are gone, or that Ctrl-C left in the middle of a step."""
    if env.closed or env.waiting or not all(one.is_alive() for one in env.processes):
        return [TrainingEnv(None)]

    def ask(name: str) -> list[Any]:
        return env.get_attr(name) if env.has_attr(name) else [None] * env.num_envs

    # In another process, only the names can be seen: <Monitor<GridNavEnv<GridNav-v0>>>.
    names = [re.findall(r"<(\w+)(?=[< ])", text) for text in env.env_method("__str__")]
    return [
        TrainingEnv(
            settings if isinstance(settings, Settings) else None,
            tuple(name for name in own if name not in {*WATCHERS, "GridNavEnv"}),
            limit,
        )
        for own, settings, limit in zip(
            names, ask("settings"), ask("_max_episode_steps"), strict=True
        )
    ]


def settings_like(
    observation_space: spaces.Space, action_space: spaces.Space, rules: dict[str, Any]
) -> Settings:
    """Default settings that have such spaces. The ``rules`` must say what any extra planes are."""
    shape = observation_space.shape or ()
    poses = getattr(action_space, "poses", None) or (4 if rules.get("moves") == "drive" else None)
    found = (
        find_moves(int(action_space.n), poses)
        if isinstance(action_space, spaces.Discrete)
        else None
    )
    if found is None or len(shape) != 3 or shape[0] < 3 + found[1].pose_planes:
        raise ValueError(
            f"no GridNav env has this agent's spaces, {observation_space} and {action_space}; use "
            "evaluate(agent, env=env), or predict"
        )
    told = {
        name: rules[name]
        for name in ("terrain", "view_radius", "hide_goal", "movers")
        if name in rules
    }
    settings = Settings(size=np.maximum(shape[1:], 3), moves=found[0], **told)
    if settings.shape[0] != shape[0]:
        raise ValueError(
            f"the agent reads {shape[0]} planes, these rules give {settings.shape[0]}, and it has "
            "no env to say why; pass the terrain, movers and view_radius that it learned with, or "
            "load it with its env"
        )
    return settings
