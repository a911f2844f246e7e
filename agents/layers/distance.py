"""Value iteration run to its fixed point, on learned costs."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from agents.layers import distance_kernel as kernels
from agents.layers.distance_kernel import BEYOND
from agents.layers.operators import Recurrence
from gridnav_env.grid import offsets


class FixedPoint(Recurrence):
    """D(s) = min(e(s), minₐ c(s, a) + D(s + a)).

    Cells of the same kind cost the same. Call it with each kind's positive costs (U, A + 1) in
    float64: c for every move, then e for stopping. It returns, for the cells, each move's
    advantage c(s, a) + D(s + a) − D(s) and then D(s): (N, A + 1), float32.

    Args:
        kinds: Each cell's row in the costs, (B, H, W) int32.
        cells: As for ``Recurrence``.
    """

    dtype = torch.float64

    def __init__(self, kinds: np.ndarray, cells: np.ndarray) -> None:
        super().__init__(kinds.shape, cells)
        self.kinds = kinds
        self._seconds = 60e-9 * kinds[0].size

    def definition(self, *inputs: Tensor) -> Tensor:
        costs = inputs[0][torch.from_numpy(self.kinds).long()]
        _, rows, cols = self.shape
        steps = offsets(costs.shape[-1] - 1) + 1

        def options(distance: Tensor) -> Tensor:
            padded = pad(distance, (1, 1, 1, 1), value=BEYOND)
            onward = [padded[:, row : row + rows, col : col + cols] for row, col in steps]
            return costs + torch.stack([*onward, torch.zeros_like(distance)], dim=-1)

        distance = costs[..., -1]
        for _ in range(rows * cols):
            before, distance = distance, options(distance).min(dim=-1).values
            if torch.equal(before, distance):
                break
        advantage = options(distance)[..., :-1] - distance[..., None]
        result = torch.cat([advantage, distance[..., None]], dim=-1)
        return result.flatten(0, 2)[torch.from_numpy(self.cells)].float()

    def forward(self, *inputs: np.ndarray) -> np.ndarray:
        (costs,) = inputs
        result = np.empty((len(self.cells), costs.shape[1]), np.float32)
        self._trees = np.empty((len(self.kinds), self.kinds[0].size), np.int8)
        self._task = self.kinds, np.ascontiguousarray(offsets(costs.shape[1] - 1)), self.reading
        task = *self._task, self._trees, costs, result
        self.share_out(kernels.forward, kernels.forward_in_parts, task, self._seconds)
        return result

    def backward(self, gradient: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        d_costs = np.zeros_like(inputs[0])
        kernels.backward(*self._task, self._trees, gradient, d_costs)
        return (d_costs,)
