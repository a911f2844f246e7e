"""The hierarchical VIN of the paper's appendix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from agents.planners.base import LocalNet
from agents.planners.symmetry import fixed
from agents.planners.vin import VIN, VIModule


class HierarchicalVIN(VIN):
    """A VIN at half the resolution, whose values are a further reward for one at full resolution.

    A coarse step covers two cells, so K, the steps of each level, is (rows + cols) / 2 by
    default. The arguments are those of ``VIN``.
    """

    extra_rewards = 1

    def __init__(self, shape: tuple[int, int, int], moves: int, **options: Any) -> None:
        super().__init__(shape, moves, **options)
        rewards, hidden = self.reward_net.last.shape
        channels = self.read_out.shape[1]
        self.coarse_net = LocalNet(shape[0], hidden, fixed(rewards), self.symmetric)
        self.coarse = VIModule(moves, rewards, channels, self.aligned, self.symmetric)

    def q_values(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        rows, cols = maps.shape[2:]
        steps = self.iterations or (rows + cols) // 2
        pooled = max_pool2d(self.coarse_net(maps).permute(0, 3, 1, 2), 2, ceil_mode=True)
        reward = pooled.permute(0, 2, 3, 1)
        q = self.coarse(reward, np.arange(reward[..., 0].numel()), steps)
        value = q.amax(dim=1).view(*reward.shape[:3], 1)
        value = value.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)[:, :rows, :cols]
        return self.module(torch.cat([self.reward_net(maps), value], dim=-1), cells, steps)
