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

from agents.imitation.trainer import imitation_loss
from agents.planners.base import width
from agents.policies.network import check_spaces
from gridnav_env.grid import AGENT, GOAL
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import solve

_SEQUENCE_STEPS = 8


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
        maps = observations[:, [plane for plane in range(planes) if plane != AGENT]]
        maps[:, GOAL] *= 10  # The goal is one mark among many walls.
        padded = nn.functional.pad(maps, (cols - 1, cols - 1, rows - 1, rows - 1))
        windows = padded.unfold(2, 2 * rows - 1, 1).unfold(3, 2 * cols - 1, 1)
        centred = windows[torch.arange(count, device=here.device), :, here // cols, here % cols]
        near = nn.functional.pad(centred, (2 - cols, 2 - cols, 2 - rows, 2 - rows))
        far = self.layers(centred.contiguous(memory_format=torch.channels_last))
        return torch.cat([far, near.flatten(1)], dim=1)


class RecurrentPolicy(RecurrentActorCriticPolicy):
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
        check_spaces(observation_space, action_space)
        if "planner" in options:
            raise ValueError(
                "the recurrent agent has no planner; drop it, or choose another algorithm"
            )
        self.blueprint = {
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

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces_ = {"observation_space": self.observation_space, "action_space": self.action_space}
        return spaces_ | self.blueprint | {"lr_schedule": None}


def sequence_loss(
    policy: RecurrentPolicy, simulator: Simulator, gamma: float, seed: list[int]
) -> Tensor:
    """Imitation along a few of the expert's steps in each env, with a loss for the critic too."""
    rng, settings = np.random.default_rng(seed), simulator.settings
    policy.set_training_mode(True)  # cuDNN's LSTM has no backward pass otherwise.
    simulator.seed(int(rng.integers(2**63)))
    simulator.reset()
    distance, optimal = solve(simulator.planes, settings.rules)
    episodes, record = simulator.episodes, []
    for _ in range(_SEQUENCE_STEPS):
        here = np.arange(len(episodes)), episodes["row"], episodes["col"]
        record.append((simulator.planes.copy(), optimal[here], distance[here], ~episodes["done"]))
        simulator.step((optimal[here] + rng.random(optimal[here].shape)).argmax(axis=1))
    # sb3-contrib takes each env's steps together, env after env.
    seen, right, away, live = (
        torch.as_tensor(np.stack(parts, axis=1), device=policy.device).flatten(0, 1)
        for parts in zip(*record, strict=True)
    )
    blank = torch.zeros(1, len(episodes), policy.lstm_output_dim, device=policy.device)
    starts, state = (
        torch.zeros(len(seen), device=policy.device),
        RNNStates((blank, blank), (blank, blank)),
    )
    values, *_ = policy.evaluate_actions(seen, starts.long(), state, starts)
    logits = policy.action_dist.distribution.logits  # type: ignore[union-attr]
    returns = gamma ** (away - 1) - settings.step_cost * away
    return (
        imitation_loss(logits[live], right[live])
        + (values[:, 0] - returns.float())[live].square().mean()
    )
