"""A reactive actor-critic with a memory, for sb3-contrib's RecurrentPPO."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from agents.planners.encoders import width
from agents.planners.reactive import centred
from agents.policies.base import Abilities, GridPolicy
from agents.policies.planes import Planes, known_motion
from gridnav_env.grid import AGENT, GOAL


class FourConvolutions(BaseFeaturesExtractor):
    """Four 3×3 convolutions and a dense layer, on the map as seen from the agent's cell.

    The strides blur single cells, so the agent's own 3×3 patch is passed on as it is.
    """

    def __init__(self, observation_space: spaces.Space, channels: int = 16) -> None:
        assert observation_space.shape
        planes, rows, cols = observation_space.shape
        super().__init__(observation_space, 128 + 9 * (planes - 1))
        widths = [planes - 1, channels, channels, 2 * channels, 2 * channels]
        self.layers = nn.Sequential()
        for depth, stride in enumerate((2, 2, 1, 1)):
            convolution = nn.Conv2d(widths[depth], widths[depth + 1], 3, stride, padding=1)
            self.layers.extend([convolution, nn.ReLU()])
        area = -(-(2 * rows - 1) // 4) * -(-(2 * cols - 1) // 4)
        self.layers.extend([nn.Flatten(), nn.Linear(widths[-1] * area, 128), nn.ReLU()])

    def forward(self, observations: Tensor) -> Tensor:
        count, planes, rows, cols = observations.shape
        here = observations[:, AGENT].flatten(1).argmax(dim=1)
        others = observations[:, [plane for plane in range(planes) if plane != AGENT]]
        others[:, GOAL] *= 10  # The goal is one mark among many walls.
        view = centred(others, torch.arange(count, device=here.device), here // cols, here % cols)
        near = nn.functional.pad(view, (2 - cols, 2 - cols, 2 - rows, 2 - rows))
        far = self.layers(view.contiguous(memory_format=torch.channels_last))
        return torch.cat([far, near.flatten(1)], dim=1)


class RecurrentPolicy(RecurrentActorCriticPolicy, GridPolicy):  # type: ignore[misc]
    """``FourConvolutions``, an LSTM, and linear actor and critic heads. It does not plan."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None,
        channels: int = 16,
        memory: int = 64,
        **options: Any,
    ) -> None:
        self.planes = Planes.of(observation_space, known_motion(action_space, None).pose_planes)
        if "planner" in options:
            raise ValueError(
                "the recurrent agent has no planner; drop it, or choose another algorithm"
            )
        self._widths = {
            "channels": width("channels", channels),
            "memory": width("memory", memory),
        }
        super().__init__(
            observation_space,
            action_space,
            lr_schedule or self._dummy_schedule,
            net_arch=[],
            features_extractor_class=FourConvolutions,
            features_extractor_kwargs={"channels": channels},
            lstm_hidden_size=memory,
            shared_lstm=True,
            enable_critic_lstm=False,
            **options,
        )

    _get_constructor_parameters = GridPolicy._get_constructor_parameters

    @property
    def abilities(self) -> Abilities:
        return Abilities(imitates="sequences")

    @property
    def blueprint(self) -> dict[str, Any]:
        return dict(self._widths)

    def predict(self, observation: Any, *arguments: Any, **options: Any) -> tuple[np.ndarray, Any]:
        """sb3-contrib's ``predict``, on checked observations."""
        self.checked(observation)
        return super().predict(observation, *arguments, **options)

    def forward(self, obs: Tensor, *arguments: Any, **options: Any) -> Any:
        """sb3-contrib's ``forward``, likewise."""
        self.checked(obs)
        return super().forward(obs, *arguments, **options)

    def evaluate_sequences(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The logits (B × T, A) and values (B × T,) along episodes (B, T, P, H, W)."""
        steps = observations.flatten(0, 1)
        blank = torch.zeros(1, len(observations), self.lstm_output_dim, device=self.device)
        starts = torch.zeros(len(steps), device=self.device)
        memory = RNNStates((blank, blank), (blank, blank))
        values, *_ = self.evaluate_actions(steps, starts.long(), memory, starts)
        return self.action_dist.distribution.logits, values[:, 0]  # type: ignore[union-attr]
