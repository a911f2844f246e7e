"""What an SB3 model's env really is: GridNav's own rules, or something else."""

import copy
import re
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
)

from agents.vec_env import GridNavVecEnv
from gridnav_env.dynamics.motion import MOTIONS, find_moves
from gridnav_env.probing import HARMLESS, altering_wrappers, time_limit_of
from gridnav_env.settings import Settings

_TRIAL_STEPS = 2000


class TrainingEnv(NamedTuple):
    """Where an agent learned.

    Attributes:
        settings: GridNav's. For another env, those that have its spaces, or None if none do.
        foreign: The names of that other env, or of the wrappers that changed GridNav.
        time_limit: That of a ``TimeLimit`` wrapper, on top of the env's own.
    """

    settings: Settings | None
    foreign: tuple[str, ...] = ()
    time_limit: int | None = None

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file."""
        settings = None if self.settings is None else self.settings.to_json()
        return {"settings": settings, "foreign": list(self.foreign), "time_limit": self.time_limit}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "TrainingEnv":
        """The inverse of ``to_json``. Format 1 has only the settings."""
        settings = None if data["settings"] is None else Settings.from_json(data["settings"])
        foreign, limit = tuple(map(str, data.get("foreign", ()))), data.get("time_limit")
        return cls(settings, foreign, None if limit is None else int(limit))

    def plain_settings(self, user: str, cure: str) -> Settings:
        """The settings, if they are the whole truth."""
        if self.foreign or self.settings is None:
            raise ValueError(
                f"{user} works on GridNav's own observations, actions and rewards, and this "
                f"agent's come through {', '.join(self.foreign)}; {cure}"
            )
        return self.settings


def describe(env: VecEnv) -> TrainingEnv:
    """Looks through all wrappers, without stepping or resetting the env."""
    wrappers, inner = [], env
    while isinstance(inner, VecEnvWrapper):
        wrappers.append(inner)
        inner = inner.venv
    settings = inner.get_attr("settings", [0])[0] if inner.has_attr("settings") else None
    if not isinstance(settings, Settings):
        name = _names(inner)[-1]
        return TrainingEnv(settings_like(env.observation_space, env.action_space), (name,))

    foreign = [type(wrapper).__name__ for wrapper in wrappers if _alters(wrapper, settings)]
    time_limit = None
    if isinstance(inner, DummyVecEnv):
        for one in {str(one): one for one in inner.envs}.values():
            foreign += altering_wrappers(one)
        time_limit = time_limit_of(inner.envs[0])
    elif not isinstance(inner, GridNavVecEnv):  # In other processes, only names can be seen.
        foreign += [name for name in _names(inner) if name not in {*HARMLESS, "GridNavEnv"}]
        if inner.has_attr("_max_episode_steps"):
            time_limit = inner.get_attr("_max_episode_steps", [0])[0]
    return TrainingEnv(settings, tuple(dict.fromkeys(foreign)), time_limit)


def _names(env: VecEnv) -> list[str]:
    """Of the wrappers and then the env, from text such as <Monitor<GridNavEnv<GridNav-v0>>>."""
    try:
        texts = env.env_method("__str__")
    except (AttributeError, NotImplementedError):
        texts = []
    names = [name for text in texts for name in re.findall(r"<(\w+)(?=[< ])", text)]
    return names or [type(env).__name__]


def _alters(wrapper: VecEnvWrapper, settings: Settings) -> bool:
    """As ``gridnav_env.probing`` asks of Gymnasium's wrappers."""
    if type(wrapper) in (VecMonitor, VecCheckNan, VecVideoRecorder):
        return False
    if type(wrapper) is VecNormalize:  # Scaling rewards only aids training, as shaping does.
        return wrapper.norm_obs
    bare, inner = (GridNavVecEnv(wrapper.num_envs, **settings.arguments()) for _ in range(2))
    bare.seed(0), inner.seed(0)
    count = settings.how_many(2**24, _TRIAL_STEPS, least=20) // wrapper.num_envs + 20
    lots = np.random.default_rng(0).integers(settings.motion.actions, size=(count, bare.num_envs))
    try:
        twin = object.__new__(type(wrapper))  # deepcopy itself trips over SB3's __getattr__.
        shared = {id(wrapper.venv): inner, id(wrapper.class_attributes): wrapper.class_attributes}
        vars(twin).update(copy.deepcopy(vars(wrapper), shared))
        if not np.array_equal(twin.reset(), bare.reset()):  # type: ignore[arg-type]
            return True
        results: Any = ((twin.step(actions.copy())[:3], bare.step(actions)[:3]) for actions in lots)
        return not all(all(map(np.array_equal, *pair)) for pair in results)
    except Exception:  # What cannot be tried cannot be vouched for.
        return True


def settings_like(observation_space: spaces.Space, action_space: spaces.Space) -> Settings | None:
    """Default settings whose spaces have the same shapes, if there are any."""
    shape = observation_space.shape or ()
    moves = find_moves(int(action_space.n)) if isinstance(action_space, spaces.Discrete) else None
    if moves is None or len(shape) != 3:
        return None
    terrains = shape[0] - 3 - MOTIONS[moves].pose_planes
    try:
        settings = Settings(size=np.maximum(shape[1:], 3), moves=moves, terrain=(1.0,) * terrains)
    except ValueError:
        return None
    return settings if terrains >= 0 else None


def stamped(space: spaces.Space, origin: TrainingEnv) -> spaces.Space:
    """A copy of an observation space that carries where its agent learned."""
    space = copy.copy(space)
    vars(space).update({f"gridnav_{name}": value for name, value in origin.to_json().items()})
    return space


def from_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> TrainingEnv:
    """What a policy with no env still knows: whatever the env or ``stamped`` put on its space."""
    notes = {name.removeprefix("gridnav_"): one for name, one in vars(observation_space).items()}
    if "settings" in notes:
        return TrainingEnv.from_json(notes)
    return TrainingEnv(settings_like(observation_space, action_space), ("another env",))
