"""The Gated Path Planning Network (Lee, Parisotto, Chaplot, Xing and Salakhutdinov, 2018)."""

from typing import Any

import torch
from torch import Tensor, nn

from agents.planners.base import ImitationConfig, Planner
from agents.planners.encoders import width
from agents.planners.vin import MOST_AUTOMATIC_ITERATIONS, check_iterations
from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion


class GPPN(Planner):
    """A VIN whose maximum over channels gives way to an LSTM, shared by all cells.

    Each step convolves the hidden states of a cell's neighbours into that cell's input.

    Args:
        shape: As for ``Planner``.
        motion: As for ``Planner``.
        iterations: K. By default enough steps to cross the map observed.
        hidden: The LSTM's width.
        reach: How many cells away a step sees.
    """

    imitation = ImitationConfig(steps=4000, rate=0.006, maps=8, grow=True)

    def __init__(
        self,
        shape: tuple[int, int, int],
        motion: Motion,
        iterations: int | None = None,
        hidden: int = 16,
        reach: int = 2,
    ) -> None:
        super().__init__(shape, motion)
        self.iterations = check_iterations(iterations)
        self.reach = checks.whole("reach", reach, 1, 16)
        hidden, messages = width("hidden", hidden), 4
        self.encoder = nn.Sequential(
            nn.Conv2d(shape[0], 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, hidden, 1)
        )
        self.gather = nn.Conv2d(hidden, messages, 2 * reach + 1, padding=reach)
        self.lstm = nn.LSTMCell(messages + hidden, hidden)
        self.read_out = nn.Linear(hidden, self.poses * (self.actions + 1))

    def adjustable_options(self) -> dict[str, Any]:
        return {"iterations": self.iterations}

    def options_to_see(self, steps: int) -> dict[str, int]:
        needed = min(steps, MOST_AUTOMATIC_ITERATIONS) // self.reach
        too_few = self.iterations is None and steps > sum(self.shape[1:])
        return {"iterations": needed} if too_few else {}

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        count, _, rows, cols = maps.shape
        planes = self.with_goal_gain(maps, 10).contiguous(memory_format=torch.channels_last)
        local = self.encoder(planes).permute(0, 2, 3, 1).flatten(0, 2)
        hidden, memory = local.tanh(), local
        for _ in range(self.iterations or -(-max(rows, cols) // self.reach) + 2):
            heard = self.gather(hidden.view(count, rows, cols, -1).permute(0, 3, 1, 2))
            inputs = torch.cat([heard.permute(0, 2, 3, 1).flatten(0, 2), local], dim=1)
            hidden, memory = self.lstm(inputs, (hidden, memory))
        index, pose, row, col = self.unravel(maps, states)
        return self.for_poses(self.read_out(hidden[(index * rows + row) * cols + col]), pose)
