"""The hierarchical VIN of the paper's appendix."""

import math

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from agents.layers.cells import Cells
from agents.planners.vin import VIN, Level


class HierarchicalVIN(VIN):
    """A VIN at half the resolution, whose values are a further reward for one at full resolution.

    A coarse step covers two cells, so K, the steps of each level, is (rows + cols) / 2 by
    default. The arguments are those of ``VIN``.
    """

    def _build(self, level: Level) -> None:
        self.coarse_net, self.coarse = level(0)
        self.reward_net, self.module = level(self.poses)

    def q_values(self, maps: Tensor, states: Tensor) -> Tensor:
        count, _, rows, cols = maps.shape
        steps = self._steps(int(rows + cols) // 2)
        pooled = max_pool2d(self._reward(self.coarse_net, maps).planes(), 2, ceil_mode=True)
        shape = count, self.poses, *pooled.shape[2:]
        everywhere = torch.arange(math.prod(shape), device=maps.device)
        value = self.coarse(Cells.from_planes(pooled), everywhere, steps).amax(dim=1).view(shape)
        value = value.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)[:, :, :rows, :cols]
        reward = torch.cat([self._reward(self.reward_net, maps).planes(), value], dim=1)
        return self.module(Cells.from_planes(reward), states, steps)
