"""The VI module of Tamar et al., "Value Iteration Networks" (2016)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

from agents.layers import value_iteration_kernel as kernels
from agents.layers.operators import Recurrence


class ValueIteration(Recurrence):
    """Q = conv(R) + conv(V) and V = max Q, K times from V = 0, and then one last Q.

    Call it with the reward map (B, H, W, R), the reward kernels (C, R, 3, 3) and the value
    kernels (C, 1, 3, 3). It returns Q at the cells, (N, C).
    """

    dtype = torch.float32

    def __init__(self, shape: tuple[int, ...], cells: np.ndarray, iterations: int) -> None:
        super().__init__(shape, cells)
        self.iterations = iterations
        self._seconds = 1e-9 * iterations * shape[1] * shape[2]

    def definition(self, *inputs: Tensor) -> Tensor:
        reward, reward_kernels, value_kernels = inputs
        q = immediate = conv2d(reward.permute(0, 3, 1, 2), reward_kernels, padding=1)
        for _ in range(self.iterations):
            value = q.max(dim=1, keepdim=True).values
            q = immediate + conv2d(value, value_kernels, padding=1)
        return q.permute(0, 2, 3, 1).flatten(0, 2)[torch.from_numpy(self.cells)]

    def forward(self, *inputs: np.ndarray) -> np.ndarray:
        q = np.empty((len(self.cells), len(inputs[1])), np.float32)
        task = _by_input_channel(*inputs), self.iterations, self.reading, q
        self.share_out(kernels.forward, kernels.forward_in_parts, task, self._seconds)
        return q

    def backward(self, gradient: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        reward, weights = arrays = _by_input_channel(*inputs)
        # Each map has its own slot, so the sum does not depend on the number of threads.
        results = np.empty_like(reward), np.empty((len(reward), *weights.shape), np.float32)
        task = arrays, self.iterations, self.reading, gradient, results
        self.share_out(kernels.backward, kernels.backward_in_parts, task, 3 * self._seconds)
        total = results[1].sum(axis=0).swapaxes(0, 1).reshape(weights.shape[1], -1, 3, 3)
        return results[0], total[:, :-1].copy(), total[:, -1:].copy()


def _by_input_channel(reward: np.ndarray, *kernels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reward, and all kernels as one array (R + 1, C, 9) with the value kernels last."""
    stacked = np.concatenate(kernels, axis=1).swapaxes(0, 1)
    return reward, np.ascontiguousarray(stacked).reshape(reward.shape[-1] + 1, -1, 9)
