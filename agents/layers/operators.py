"""What joins a recurrence's torch definition and its CPU kernel to autograd."""

import os
import threading
from abc import ABC, abstractmethod
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from gridnav_env.jit import Kernel

_FIRST_PROCESS = os.getpid()
_THREADS_IN_USE = threading.Lock()
_THREAD_WORTH = 40e-6
"""The seconds of work that pay for waking another thread."""


class Recurrence(ABC):
    """One run of a recurrence over a batch of maps, read at some of their cells.

    Args:
        shape: The batch's (B, H, W).
        cells: Flat indices into that shape, (N,), in any order.
    """

    def __init__(self, shape: tuple[int, ...], cells: np.ndarray) -> None:
        self.shape, self.cells = shape, cells
        # Map b reads the cells numbered order[bounds[b] : bounds[b + 1]].
        order = np.argsort(cells, kind="stable")
        bounds = np.searchsorted(cells[order], np.arange(shape[0] + 1) * (shape[1] * shape[2]))
        if bounds[0] != 0 or bounds[-1] != len(cells):
            raise ValueError(f"cells must index a batch of shape {shape}")
        self.reading = cells, order, bounds

    @abstractmethod
    def definition(self, *inputs: Tensor) -> Tensor:
        """The recurrence in plain torch. It serves GPUs and second derivatives."""

    @abstractmethod
    def forward(self, *inputs: np.ndarray) -> np.ndarray:
        """The kernel for the same values."""

    @abstractmethod
    def backward(self, gradient: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        """The kernel for the gradient of each input."""

    dtype: torch.dtype

    def __call__(self, *inputs: Tensor) -> Tensor:
        if all(tensor.is_cpu and tensor.dtype == self.dtype for tensor in inputs):
            return _Kernel.apply(self, *inputs)
        return self.definition(*inputs)

    def share_out(self, serial: Kernel, threaded: Kernel, task: tuple, seconds: float) -> None:
        """Runs a kernel that takes ``seconds`` a map, on up to torch's count of threads."""
        maps = self.shape[0]
        threads = torch.get_num_threads()
        parts = min(threads, maps, int(maps * seconds / _THREAD_WORTH))
        # numba's threads survive no fork, and one of its back ends allows no second caller.
        if parts > 1 and os.getpid() == _FIRST_PROCESS and _THREADS_IN_USE.acquire(blocking=False):
            try:
                numba.set_num_threads(min(parts, numba.config.NUMBA_NUM_THREADS))
                threaded(*task, np.arange(parts + 1) * maps // parts)
            finally:
                _THREADS_IN_USE.release()
            if torch.get_num_threads() != threads:  # The two can share one OpenMP runtime.
                torch.set_num_threads(threads)
        else:
            serial(*task, 0, maps)


def _arrays(tensors: tuple[Tensor, ...]) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recurrence: Recurrence, *inputs: Tensor) -> Tensor:
        context.recurrence = recurrence
        context.save_for_backward(*inputs)
        return torch.from_numpy(recurrence.forward(*_arrays(inputs)))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        if not torch.is_grad_enabled():
            results = context.recurrence.backward(*_arrays((gradient, *inputs)))
            return None, *map(torch.from_numpy, results)
        # A second derivative is coming, as in TRPO, and a kernel would leave no graph for it.
        wanted = [tensor for tensor in inputs if tensor.requires_grad]
        output = context.recurrence.definition(*inputs)
        found = iter(torch.autograd.grad(output, wanted, gradient, create_graph=True))
        return None, *(next(found) if tensor.requires_grad else None for tensor in inputs)
