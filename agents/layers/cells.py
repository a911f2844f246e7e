"""Numbers for each cell of a batch of maps, in the form that the layers' kernels take."""

from typing import NamedTuple

import torch
from torch import Tensor


class Cells(NamedTuple):
    """A table, and each cell's row in it. Cells that look alike may share a row.

    Attributes:
        rows: (U, ...).
        kinds: (B, H, W) int32.
    """

    rows: Tensor
    kinds: Tensor

    @classmethod
    def of_each(cls, values: Tensor) -> Cells:
        """A row for each cell of values (B, H, W, ...)."""
        count, rows, cols = values.shape[:3]
        kinds = torch.arange(count * rows * cols, dtype=torch.int32, device=values.device)
        return cls(values.flatten(0, 2), kinds.view(count, rows, cols))

    @classmethod
    def from_planes(cls, planes: Tensor) -> Cells:
        """A row for each cell of planes (B, F, H, W)."""
        return cls.of_each(planes.permute(0, 2, 3, 1))

    def planes(self) -> Tensor:
        """Rows (U, F) as planes (B, F, H, W)."""
        index = self.kinds.long().view(-1, 1).expand(-1, self.rows.shape[1])
        return self.rows.gather(0, index).unflatten(0, self.kinds.shape).permute(0, 3, 1, 2)
