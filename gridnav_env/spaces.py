"""The env's spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gridnav_env.settings import Settings


def _as_bytes(mask: Any) -> Any:
    return mask.astype(np.int8) if isinstance(mask, np.ndarray) and mask.dtype == bool else mask


class Actions(spaces.Discrete):
    """``Discrete``, whose ``sample`` also takes the bools of ``action_masks``.

    Attributes:
        poses: How many planes show the pose, if the env says. Four actions may be compass moves, or
            driving and waiting.
    """

    poses: int | None = None

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return super().sample(_as_bytes(mask), probability)


class BatchOfActions(spaces.MultiDiscrete):
    """The same for a vector env, whose masks are one array (B, A)."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return super().sample(None if mask is None else tuple(map(_as_bytes, mask)), probability)


def spaces_for(settings: Settings) -> tuple[spaces.Space, spaces.Discrete]:
    """One env's observation and action spaces."""
    observations: spaces.Space = spaces.MultiBinary(settings.shape)
    if settings.observation == "float":
        observations = spaces.Box(0, 1, settings.shape, np.float32)
    actions = Actions(settings.motion.actions)
    actions.poses = settings.motion.pose_planes
    return observations, actions
