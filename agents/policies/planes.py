"""How a policy reads its observations: checked, and taken apart into maps and states."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion, find_motion
from gridnav_env.dynamics.observations import map_planes, take_apart
from gridnav_env.grid import AGENT
from gridnav_env.jit import argmax, inline, kernel, lean

_MOST_PLANES = 256
_TRANSPOSE = "if the planes come last, transpose them to the front with np.moveaxis(planes, -1, 0)"
_CURES = {
    1: "remove any wrapper that flattens it, or ",
    3: f"{_TRANSPOSE}; or ",
    4: "remove any frame stack, or ",
}
"""By the number of an observation's axes."""
_RIVAL = 0.75
"""A mark of this share of the highest is a second one. Normalised marks differ by cell."""


class Planes(NamedTuple):
    """What the observations of a grid env hold.

    Attributes:
        shape: (P, H, W).
        pose_planes: How many of the last planes show the agent's pose.
        binary: Whether the space holds only 0 and 1, rather than floats.
    """

    shape: tuple[int, ...]
    pose_planes: int
    binary: bool

    @classmethod
    def of(cls, space: spaces.Space, pose_planes: int) -> Self:
        """Refuses an env that is not a grid, and names the cure."""
        shape, least = space.shape or (), 3 + checks.whole("poses", pose_planes, 0, _MOST_PLANES)
        floats = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
        binary = isinstance(space, spaces.MultiBinary) or (
            isinstance(space, spaces.Box) and (space.low.min(), space.high.max()) == (0, 1)
        )
        if not (floats or binary) or len(shape) != 3 or not least <= shape[0] <= _MOST_PLANES:
            cure = _CURES.get(len(shape), "")
            raise ValueError(
                f"this policy needs observations of shape ({least} or more, rows, cols), binary or "
                "float: planes for walls, goal, agent, then any others, and last one for each pose "
                f"if there are several; got {space}; {cure}wrap the env to give those, or use "
                "SB3's MlpPolicy"
            )
        return cls(shape, pose_planes, not floats)

    @property
    def poses(self) -> int:
        """O."""
        return max(1, self.pose_planes)

    @property
    def map_shape(self) -> tuple[int, int, int]:
        """The shape of the map that an observation shows."""
        return self.shape[0] - 1 - self.pose_planes, self.shape[1], self.shape[2]

    def as_batch(self, observations: Any, any_size: bool = True) -> np.ndarray:
        """One observation or several, as (B, P, H, W): int8 if binary, and otherwise float32."""
        if isinstance(observations, Tensor):
            half = observations.dtype == torch.bfloat16  # Which NumPy lacks.
            observations = (observations.float() if half else observations).numpy(force=True)
        elif isinstance(observations, tuple) and isinstance(observations[-1], dict):
            raise ValueError("got (observation, info), as reset() returns; pass the observation")
        batch = np.asarray(observations)
        self.check_shape(batch.shape, any_size)
        batch = batch.reshape(-1, *batch.shape[-3:])
        if batch.dtype == np.int8:
            return np.ascontiguousarray(batch)
        floats = np.ascontiguousarray(batch, np.float32)
        return floats.astype(np.int8) if _is_binary(floats.ravel()) else floats

    def check_shape(self, shape: tuple[int, ...], any_size: bool) -> None:
        """Refuses other planes, and other sizes unless ``any_size``."""
        if len(shape) not in (3, 4) or shape[-3] != self.shape[0] or 0 in shape:
            raise ValueError(
                f"expected observations of shape ({self.shape[0]}, rows, cols), or a batch of "
                f"them; got {tuple(shape)}; do not flatten them; fog, terrain and movers add "
                f"planes, and need an agent that learned with them; {_TRANSPOSE}"
            )
        if not any_size and shape[-2:] != self.shape[1:]:
            raise ValueError(
                f"this agent works only at the size it learned, {self.shape[1:]}; got "
                f"{tuple(shape[-2:])}; use that size, or the vin or converged planner"
            )

    def checked(self, observations: Any, any_size: bool = True) -> np.ndarray:
        """``as_batch``, for observations to act on, which may not be what a policy reads."""
        batch = self.as_batch(observations, any_size)
        fault = _find_fault(batch, self.pose_planes, self.binary)
        if fault:
            raise ValueError(_FAULTS[fault])
        return batch

    def take_apart(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The maps of a batch, and each agent's (pose, row, col)."""
        return take_apart(batch, self.pose_planes)

    def take_apart_tensor(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """``take_apart`` in torch, for gradients and tracing."""
        cols, cells = batch.shape[3], batch[:, AGENT].flatten(1).argmax(dim=1)
        poses = torch.zeros_like(cells)
        if self.pose_planes:
            each = torch.arange(batch.shape[0], device=batch.device)
            poses = batch[:, -self.pose_planes :].flatten(2)[each, :, cells].argmax(dim=1)
        maps = batch[:, map_planes(self.shape[0], self.pose_planes)]
        return maps, torch.stack([poses, cells // cols, cells % cols], dim=1)

    def flat(self, states: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """States (B, 3) as flat indices into (O, H, W) of their maps."""
        return states.dot((maps.shape[2] * maps.shape[3], maps.shape[3], 1))


def known_motion(action_space: spaces.Space, pose_planes: int | None) -> Motion:
    """The motion that an env's actions stand for."""
    pose_planes = getattr(action_space, "poses", None) if pose_planes is None else pose_planes
    poses = None if pose_planes is None else max(1, checks.whole("poses", pose_planes, 0))
    return find_motion(count_actions(action_space), poses)


def count_actions(space: spaces.Space) -> int:
    """A. Refuses actions that are not numbered."""
    if not isinstance(space, spaces.Discrete) or space.start != 0:
        raise ValueError(
            f"this policy needs Discrete actions from 0; got {space}; wrap the env to give those, "
            "or use SB3's MlpPolicy"
        )
    return int(space.n)


_NOT_FINITE, _SCALED, _AGENTS, _POSES = range(1, 5)
_FAULTS = {
    _NOT_FINITE: "observations must be finite; got NaN or infinity",
    _SCALED: (
        "observations must hold only 0 and 1; do not scale or normalise them, or give the env a "
        "float Box space"
    ),
    _AGENTS: (
        "an observation must mark exactly one agent, in its third plane; remove any frame stack, "
        f"such as VecFrameStack, since one frame is the whole state; {_TRANSPOSE}"
    ),
    _POSES: "an observation must mark the agent's cell in exactly one of its pose planes",
}


@kernel
def _find_fault(batch: np.ndarray, pose_planes: int, binary: bool) -> int:
    """A key of ``_FAULTS``, or 0. Under ``binary`` a map may still be graded, but not the agent."""
    not_finite = outside = False
    for value in batch.reshape(-1):
        not_finite |= not abs(value) < np.inf
        outside |= (value < 0) | (value > 1)
    if not_finite or (binary and outside):
        return _NOT_FINITE if not_finite else _SCALED
    for index in range(len(batch)):
        observation = batch[index]
        marks = observation[AGENT].reshape(-1)
        if binary and not _is_binary(marks):
            return _SCALED
        if not _has_one_peak(marks):
            return _AGENTS
        row, col = divmod(argmax(marks), batch.shape[3])
        if pose_planes and not _has_one_peak(observation[-pose_planes:, row, col].copy()):
            return _POSES
    return 0


@inline
def _has_one_peak(values: np.ndarray) -> bool:
    highest, count = values[0], 0
    for value in values:
        highest = max(highest, value)
    for value in values:
        count += value >= _RIVAL * highest
    return highest > 0 and count == 1


@lean
def _is_binary(values: np.ndarray) -> bool:
    others = False
    for value in values:
        others |= (value != 0) & (value != 1)
    return not others
