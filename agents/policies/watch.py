"""Telling when a module has changed, so that what it has planned must be forgotten."""

from operator import is_
from typing import Any

import torch
from torch import Tensor, nn

_BOOKKEEPING = vars(nn.Module()).keys() - {"training"}
"""What torch itself keeps in every module, and never replaces."""


class Snapshot:
    """Some modules as they stood: their weights, their parts, and attributes such as K.

    It compares the weights themselves. Version counters would miss DQN's target updates and TRPO's
    steps, which write through ``.data``. It is asked at every step, so it notes where each thing
    stands, and never walks them again.
    """

    def __init__(self, modules: list[nn.Module]) -> None:
        self._modules = modules
        self._tables: list[Any] = [
            table
            for module in modules
            for part in module.modules()
            for table in (vars(part), part._parameters, part._buffers, part._modules)
        ]
        self._lengths = list(map(len, self._tables))
        entries = [(table, key) for table in self._tables for key in table.keys() - _BOOKKEEPING]
        self._places = tuple(zip(*entries, strict=True))
        self._objects = list(map(dict.get, *self._places, strict=True))
        self._tensors = [one for one in self._objects if isinstance(one, Tensor)]
        self._addresses = list(map(Tensor.data_ptr, self._tensors))
        # Tables of indices are long, and nothing trains them.
        weights = [one.detach() for one in self._tensors if one.dtype != torch.int64]
        self._near = [_bytes_of(one) for one in weights if one.is_cpu and one.is_contiguous()]
        self._far = [one for one in weights if not (one.is_cpu and one.is_contiguous())]
        self._weights = self._read()

    def _read(self) -> bytes:
        return b"".join([*self._near, *map(_bytes_of, self._far)])

    def holds(self, modules: list[nn.Module]) -> bool:
        """Whether those are still the same modules, unchanged."""
        return (
            modules == self._modules
            and list(map(len, self._tables)) == self._lengths
            and all(map(is_, map(dict.get, *self._places, strict=True), self._objects, strict=True))
            and list(map(Tensor.data_ptr, self._tensors)) == self._addresses
            and self._read() == self._weights
        )


def _bytes_of(tensor: Tensor) -> memoryview:
    """A view, if the tensor lies in one piece on the CPU, and otherwise a copy."""
    return tensor.contiguous().view(-1).view(torch.uint8).numpy(force=True).data
