"""The Gated Path Planning Network (Lee, Parisotto, Chaplot, Xing and Salakhutdinov, 2018)."""

import numpy as np
import torch
from torch import Tensor, nn

from agents.planners.base import MAX_ITERATIONS, Planner, Schooling, width
from gridnav_env import checks
from gridnav_env.grid import GOAL


class GPPN(Planner):
    """A VIN whose maximum over channels gives way to an LSTM, shared by all cells.

    Each step convolves the hidden states of a cell's neighbours into that cell's input.

    Args:
        shape: As for ``Planner``.
        moves: As for ``Planner``.
        iterations: K. By default enough steps to cross the map observed.
        hidden: The LSTM's width.
        reach: How many cells away a step sees.
    """

    schooling = Schooling(steps=4000, rate=0.006, maps=8, grow=True)

    def __init__(
        self,
        shape: tuple[int, int, int],
        moves: int,
        iterations: int | None = None,
        hidden: int = 16,
        reach: int = 2,
    ) -> None:
        super().__init__(shape, moves)
        if iterations is not None:
            checks.whole("iterations", iterations, 1, MAX_ITERATIONS)
        self.iterations, self.reach = iterations, checks.whole("reach", reach, 1, 16)
        hidden, messages = width("hidden", hidden), 4
        self.encoder = nn.Sequential(
            nn.Conv2d(shape[0], 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, hidden, 1)
        )
        self.gather = nn.Conv2d(hidden, messages, 2 * reach + 1, padding=reach)
        self.lstm = nn.LSTMCell(messages + hidden, hidden)
        self.read_out = nn.Linear(hidden, moves + 1)

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        count, _, rows, cols = maps.shape
        planes = self.tensor(maps).contiguous(memory_format=torch.channels_last)
        planes[:, GOAL] *= 10
        local = self.encoder(planes).permute(0, 2, 3, 1).flatten(0, 2)
        hidden, memory = local.tanh(), local
        for _ in range(self.iterations or -(-max(rows, cols) // self.reach) + 2):
            heard = self.gather(hidden.view(count, rows, cols, -1).permute(0, 3, 1, 2))
            inputs = torch.cat([heard.permute(0, 2, 3, 1).flatten(0, 2), local], dim=1)
            hidden, memory = self.lstm(inputs, (hidden, memory))
        return self.read_out(hidden[torch.from_numpy(cells)])
