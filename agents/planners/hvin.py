"""The hierarchical VIN of the paper's appendix."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from agents.planners.vin import VIN, Level


class HierarchicalVIN(VIN):
    """A VIN at half the resolution, whose values are a further reward for one at full resolution.

    A coarse step covers two cells, so K, the steps of each level, is (rows + cols) / 2 by
    default. The arguments are those of ``VIN``.
    """

    def _build(self, level: Level) -> None:
        self.coarse_net, self.coarse = level(0)
        self.reward_net, self.module = level(1)

    def q_values(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        rows, cols = maps.shape[2:]
        steps = self.iterations or (rows + cols) // 2
        pooled = max_pool2d(self.coarse_net(maps).permute(0, 3, 1, 2), 2, ceil_mode=True)
        reward = pooled.permute(0, 2, 3, 1)
        q = self.coarse(reward, np.arange(reward[..., 0].numel()), steps)
        value = q.amax(dim=1).view(*reward.shape[:3], 1)
        value = value.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)[:, :rows, :cols]
        return self.module(torch.cat([self.reward_net(maps), value], dim=-1), cells, steps)
