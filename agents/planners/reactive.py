"""The paper's two baselines, which map a picture to a move without planning."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from agents.planners.base import Planner, Schooling, width
from gridnav_env.grid import GOAL


class FCN(Planner):
    """A fully convolutional net whose first filters span the whole map from any cell.

    That convolution is computed only at the cells read, as a dense layer on the map centred there.
    """

    schooling = Schooling(steps=5000, rate=0.003, maps=64, cells=8)
    plans_whole_map = any_size = False

    def __init__(self, shape: tuple[int, int, int], moves: int, hidden: int = 150) -> None:
        super().__init__(shape, moves)
        planes, rows, cols = shape
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(planes * (2 * rows - 1) * (2 * cols - 1), width("hidden", hidden)),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, moves + 1),
        )

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        count, _, rows, cols = maps.shape
        index, row, col = np.unravel_index(cells, (count, rows, cols))
        padded = np.pad(maps, ((0, 0), (0, 0), (rows - 1,) * 2, (cols - 1,) * 2))
        padded[:, GOAL] *= 10
        windows = sliding_window_view(padded, (2 * rows - 1, 2 * cols - 1), axis=(2, 3))
        return self.layers(self.tensor(windows[index, :, row, col]))


class CNN(Planner):
    """Five 3×3 convolutions, pooled after the first and the third, and a dense layer.

    It alone sees the agent's position, so it runs once for each cell read. The paper's widths
    are ``hidden`` for two layers and twice that for three, with ``hidden=50``.
    """

    schooling = Schooling(steps=5000, rate=0.006, maps=64, cells=1)
    plans_whole_map = any_size = False

    def __init__(self, shape: tuple[int, int, int], moves: int, hidden: int = 16) -> None:
        super().__init__(shape, moves)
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
        self.layers.extend([nn.Flatten(), nn.Linear(widths[-1] * area, moves + 1)])

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        count, _, rows, cols = maps.shape
        index, row, col = np.unravel_index(cells, (count, rows, cols))
        planes = np.pad(maps[index], ((0, 0), (0, 1), (0, 0), (0, 0)))
        planes[:, GOAL] *= 5
        planes[np.arange(len(cells)), -1, row, col] = 5
        return self.layers(self.tensor(planes).contiguous(memory_format=torch.channels_last))
