"""The VIN's VI module: its kernels, and how they begin."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from agents.layers.cells import Cells
from agents.layers.value_iteration import q_values
from agents.planners.base import Paces
from agents.planners.encoders import uniform
from agents.planners.symmetry import CENTRE, TAPS, Shared, fixed, per_pose, per_pose_and_action
from gridnav_env.dynamics.motion import Motion

_DISCOUNT = 0.97
_PASSING = 0.2
"""At first, the share of a side cell's reward that a diagonal takes."""
_GROWTH = 3.0
"""The pace of a weight of size 1. ``_PASSING`` then fades within a short run, where it should."""
FAINT = 0.03
"""Free kernels from a random start find the shifts only if they begin faint. Otherwise they settle
on blurs that see a few cells far."""


def _align(on_reward: Tensor, on_value: Tensor, motion: Motion, convex: bool) -> None:
    """Makes channel a the reward and the discounted value of the state that action a leads to.

    A diagonal is discounted by its length, and takes a little of the rewards of the two cells that
    it passes. Spare channels stay where they are, so that a plan can rest at the goal.
    """
    channels = len(on_value) // motion.poses
    on_reward *= 0.1
    on_reward[:, 0] = on_value[:] = 0
    for pose, action in np.ndindex(motion.poses, channels):
        is_spare, channel = action >= motion.actions, pose * channels + action
        down, right = (0, 0) if is_spare else motion.offset[pose, action]
        ahead, tap = pose if is_spare else motion.next_pose[pose, action], CENTRE + 3 * down + right
        if down and right:
            on_reward[channel, 0, [tap - 3 * down, tap - right]] = _PASSING
        on_reward[channel, 0, tap] = 1
        length = max(1, math.hypot(down, right))
        on_value[channel, ahead, tap] = 7 if convex else _DISCOUNT**length


class VIModule(nn.Module):
    """The learned 3×3 kernels of value iteration. ``VIN`` describes the arguments."""

    def __init__(
        self,
        motion: Motion,
        rewards: int,
        channels: int,
        aligned: bool,
        symmetric: bool,
        convex: bool,
    ) -> None:
        super().__init__()
        axis, poses, self.convex = per_pose_and_action(motion, channels), motion.poses, convex
        on_reward = uniform(poses * channels, rewards, 9, fan_in=9 * rewards)
        on_value = uniform(poses * channels, poses, 9, fan_in=9 * poses) * (9 if convex else 1)
        if aligned:
            _align(on_reward, on_value, motion, convex)
        elif not convex:
            on_reward, on_value = FAINT * on_reward, FAINT * on_value
        self.on_reward = Shared(on_reward, [axis, fixed(rewards), TAPS], symmetric)
        # An error in a shift compounds over K steps, so aligned kernels move slowly.
        pace = 3 if convex else 0.05 if aligned else 1
        self.on_value = Shared(on_value, [axis, per_pose(motion), TAPS], symmetric, pace)

    def kernels(self) -> tuple[Tensor, Tensor]:
        """Those on the reward map (O × C, R, 9), and those on V (O × C, O, 9)."""
        on_value = self.on_value()
        if self.convex:
            on_value = _DISCOUNT * on_value.flatten(1).softmax(dim=1).view_as(on_value)
        return self.on_reward(), on_value

    def paces(self) -> Paces:
        """After an aligned start, where moves lead stays as it is: the weights that are 0 or 1.

        The others move in proportion to their size, so that they can fade, as they must where
        corners may be cut, but do not change sign.
        """
        weights = self.on_reward.free
        in_proportion = torch.where(weights == 1, 0.0, _GROWTH * weights.abs())
        return {self.on_value.free: 0.0, weights: in_proportion}

    def forward(self, reward: Cells, states: Tensor, iterations: int) -> Tensor:
        """Q (N, C) at the states, from a reward map of R channels."""
        return q_values(*reward, *self.kernels(), states, iterations)
