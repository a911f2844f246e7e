"""Value iteration under chance, run to convergence. It has no gradient."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from agents.layers import expectation_kernel as kernels
from agents.layers.expectation_kernel import REACH

_STATES_A_CALL = 2**23
"""The states that one call of the kernel may visit. Python sees Ctrl-C only between calls."""


class Dynamics(NamedTuple):
    """What each action does at each of U kinds of cell.

    Attributes:
        outcomes: T ways for an episode to go on, as (pose, action, next pose, rows, cols), sorted.
            None goes further than ``REACH`` cells.
        chances: Each one's chance, (U, T) float64. The rest of an action's chance ends the episode.
        rewards: Each action's expected reward, (U, O, A) float64.
        failures: Its chance of ending the episode in failure, (U, O, A) float64.
        discount: γ.
        floor: The value of a state from which nothing better can be had, and of leaving the grid.
        resolution: A change of V that is too small to matter, where there is no discount.
    """

    outcomes: np.ndarray
    chances: np.ndarray
    rewards: np.ndarray
    failures: np.ndarray
    discount: float
    floor: float
    resolution: float


def definition(dynamics: Dynamics, kinds: Tensor) -> Tensor:
    """Q(s, a) = r(s, a) + γ Σ p(s′ | s, a) V(s′) + f(s, a) min(0, V(s)).

    V(s) = max(floor, maxₐ Q(s, a)). Where V ≥ 0 this is Bellman's equation. Where going on costs
    more than it will bring, a failure, whose chance is f, is still charged that cost. So it is
    never a way out of a long walk.

    Args:
        dynamics: For each kind of cell.
        kinds: Each cell's kind, (B, H, W).

    Returns:
        Q − V for each action, and then V. Shape (B, O, H, W, A + 1), float64: under a discount,
        the values far from a goal are too small for float32.
    """
    chances = torch.from_numpy(dynamics.chances)[kinds.long()]
    rewards = torch.from_numpy(dynamics.rewards)[kinds.long()].movedim(3, 1)
    failures = torch.from_numpy(dynamics.failures)[kinds.long()].movedim(3, 1)
    (rows, cols), value = kinds.shape[1:], torch.full_like(rewards[..., 0], dynamics.floor)
    while True:
        q = rewards + failures * value.clamp(max=0)[..., None]
        padded = pad(value, (REACH,) * 4, value=dynamics.floor)
        for outcome, (pose, action, next_pose, down, right) in enumerate(
            dynamics.outcomes.tolist()
        ):
            ahead = padded[:, next_pose, REACH + down :, REACH + right :][:, :rows, :cols]
            q[:, pose, ..., action] += dynamics.discount * chances[..., outcome] * ahead
        before, value = value, q.amax(dim=-1).clamp(min=dynamics.floor)
        if (value - before).max() < 1e-12:
            return torch.cat([q - value[..., None], value[..., None]], dim=-1)


def expected_values(dynamics: Dynamics, kinds: np.ndarray) -> np.ndarray:
    """``definition``, by its kernel."""
    (count, rows, cols), (_, poses, actions) = kinds.shape, dynamics.rewards.shape
    dynamics = dynamics._replace(
        outcomes=np.ascontiguousarray(dynamics.outcomes, np.int64),
        chances=np.ascontiguousarray(dynamics.chances),
        rewards=np.ascontiguousarray(dynamics.rewards),
        failures=np.ascontiguousarray(dynamics.failures),
    )
    values = np.full((count, poses, rows + 2 * REACH, cols + 2 * REACH), dynamics.floor)
    pending = np.zeros(values.shape, np.bool_)
    plans, done, sweeps = np.empty((count, poses, rows, cols, actions + 1)), 0, 0
    while done < count:
        arguments = kinds[done:], values[done:], pending[done:], plans[done:]
        finished, sweeps = kernels.solve(dynamics, *arguments, sweeps, _STATES_A_CALL)
        done += finished
    return plans
