"""The same VIN in plain eager torch, as one would write it from the paper."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn


class PlainVIN(BaseFeaturesExtractor):
    """The default widths, with K = rows + cols. The reward's convolution is done only once."""

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space, 10)
        self.reward = nn.Sequential(
            nn.Conv2d(2, 150, 3, padding=1), nn.ReLU(), nn.Conv2d(150, 1, 1, bias=False)
        )
        self.on_reward = nn.Conv2d(1, 10, 3, padding=1, bias=False)
        self.on_value = nn.Conv2d(1, 10, 3, padding=1, bias=False)
        with torch.no_grad():
            # Shifts, as in ours. Small random kernels would decay into slow denormal numbers.
            self.on_value.weight.copy_(0.97 * torch.eye(10, 9).view(10, 1, 3, 3))

    def forward(self, observations: Tensor) -> Tensor:
        q = immediate = self.on_reward(self.reward(observations[:, :2]))
        for _ in range(sum(observations.shape[2:])):
            q = immediate + self.on_value(q.max(dim=1, keepdim=True).values)
        return (q * observations[:, 2:]).sum(dim=(2, 3))


class PlainPolicy(ActorCriticPolicy):
    """``PlainVIN`` with linear heads."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        plain = {"features_extractor_class": PlainVIN, "net_arch": [], "ortho_init": False}
        super().__init__(*arguments, **plain | options)
