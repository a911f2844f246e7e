"""The paper's two baselines, which map a picture to a move without planning."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from agents.planners.base import ImitationConfig, Planner
from agents.planners.encoders import width
from gridnav_env.dynamics.motion import Motion


def centred(maps: Tensor, index: Tensor, row: Tensor, col: Tensor) -> Tensor:
    """The whole of some maps as seen from a cell of each: (N, P, 2H − 1, 2W − 1)."""
    rows, cols = maps.shape[2:]
    padded = pad(maps, (cols - 1, cols - 1, rows - 1, rows - 1))
    return padded.unfold(2, 2 * rows - 1, 1).unfold(3, 2 * cols - 1, 1)[index, :, row, col]


class FCN(Planner):
    """A fully convolutional net whose first filters span the whole map from any cell.

    That convolution is computed only at the cells read, as a dense layer on the map centred there.
    """

    imitation = ImitationConfig(steps=5000, rate=0.003, maps=64, states=8)
    plans_whole_map = any_size = False

    def __init__(self, shape: tuple[int, int, int], motion: Motion, hidden: int = 150) -> None:
        super().__init__(shape, motion)
        planes, rows, cols = shape
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(planes * (2 * rows - 1) * (2 * cols - 1), width("hidden", hidden)),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, self.poses * (self.actions + 1)),
        )

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        index, pose, row, col = self.unravel(maps, states)
        views = centred(self.with_goal_gain(maps, 10), index, row, col)
        return self.for_poses(self.layers(views), pose)


class CNN(Planner):
    """Five 3×3 convolutions, pooled after the first and the third, and a dense layer.

    It alone sees the agent's position, so it runs once for each cell read. The paper's widths
    are ``hidden`` for two layers and twice that for three, with ``hidden=50``.
    """

    imitation = ImitationConfig(steps=5000, rate=0.006, maps=64, states=1)
    plans_whole_map = any_size = False

    def __init__(self, shape: tuple[int, int, int], motion: Motion, hidden: int = 16) -> None:
        super().__init__(shape, motion)
        planes, rows, cols = shape
        widths = [planes + 1, width("hidden", hidden), hidden, *[2 * hidden] * 3]
        self.layers = nn.Sequential()
        for depth in range(5):
            convolution = nn.Conv2d(widths[depth], widths[depth + 1], 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            self.layers.append(convolution)
            if depth in (0, 2):
                self.layers.append(nn.MaxPool2d(2, ceil_mode=True))
            self.layers.append(nn.ReLU())
        area = -(-rows // 4) * -(-cols // 4)
        self.layers.extend(
            [nn.Flatten(), nn.Linear(widths[-1] * area, self.poses * (self.actions + 1))]
        )

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        (index, pose, row, col), (rows, cols) = self.unravel(maps, states), maps.shape[2:]
        agent = 5 * one_hot(row * cols + col, rows * cols).view(-1, 1, rows, cols)
        planes = torch.cat([self.with_goal_gain(maps, 5)[index], agent], dim=1)
        outputs = self.layers(planes.contiguous(memory_format=torch.channels_last))
        return self.for_poses(outputs, pose)
