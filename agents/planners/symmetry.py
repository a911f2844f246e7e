"""Weights that are shared among the eight rotations and mirror images of the grid.

Each axis of a weight says how the eight symmetries permute it, as an array (8, size). Entries
that a symmetry maps to each other are one parameter.
"""

import numpy as np
import torch
from torch import Tensor, nn

from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import HEADINGS

ORIENTATIONS = 8
_TURNS = [np.linalg.matrix_power([[0, 1], [-1, 0]], turns) for turns in range(4)]
_GROUP = np.array(
    [turn @ mirror for mirror in (np.eye(2, dtype=int), np.diag([1, -1])) for turn in _TURNS]
)


def _permutations(items: np.ndarray) -> np.ndarray:
    """Where each symmetry sends each item, for items (n, 2, k) that it multiplies."""
    moved = _GROUP[:, None] @ items
    return (moved[:, :, None] == items).all(axis=(-2, -1)).argmax(axis=-1)


def fixed(size: int) -> np.ndarray:
    """An axis that no symmetry changes, such as the planes."""
    return np.tile(np.arange(size), (8, 1))


TAPS = _permutations(np.indices((3, 3)).reshape(2, 9).T[..., None] - 1)
"""The nine cells of a 3×3 kernel."""
CENTRE = 4
PER_HEADING = _permutations(HEADINGS[..., None])
"""The movers' planes."""


def per_pose(motion: Motion) -> np.ndarray:
    """An entry for each pose."""
    return _permutations(motion.headings[..., None])


def per_action(motion: Motion, size: int) -> np.ndarray:
    """Entries in sets of one for each action. Those left over stay fixed."""
    # An action is known by the way it faces before, its displacement, and the way it faces after.
    before = np.broadcast_to(motion.headings[:, None], motion.offset.shape)
    items = np.stack([before, motion.offset, motion.headings[motion.next_pose]], axis=-1)
    count = motion.actions
    one_set = _permutations(items.reshape(-1, 2, 3))[:, :count] % count
    sets = [one_set + start for start in range(0, size - count + 1, count)]
    return np.hstack([*sets, fixed(size)[:, count * len(sets) :]])


def per_pose_and_action(motion: Motion, size: int) -> np.ndarray:
    """For each pose in turn, the ``size`` entries of ``per_action``."""
    return (per_pose(motion)[:, :, None] * size + per_action(motion, size)[:, None]).reshape(8, -1)


def oriented(size: int) -> np.ndarray:
    """Hidden units in sets of eight, one for each orientation. Those left over stay fixed."""
    sets = [_permutations(_GROUP) + start for start in range(0, size - 7, 8)]
    return np.hstack([*sets, fixed(size)[:, 8 * len(sets) :]])


class Shared(nn.Module):
    """A weight; call it for its value.

    Args:
        initial: Its first value.
        axes: How the symmetries permute each of its axes. It may have some of them joined.
        symmetric: If False, every entry is a parameter of its own.
        pace: What multiplies the stored numbers, and so each step of an adaptive optimiser.
    """

    index: Tensor

    def __init__(
        self, initial: Tensor, axes: list[np.ndarray], symmetric: bool, pace: float = 1.0
    ) -> None:
        super().__init__()
        entries = np.arange(initial.numel()).reshape([axis.shape[1] for axis in axes])
        images = [entries[np.ix_(*(axis[turn] for axis in axes))] for turn in range(8)]
        owners = np.min(images, axis=0) if symmetric else entries
        kept, index = np.unique(owners, return_inverse=True)
        self.free = nn.Parameter(initial.flatten()[kept] / pace)
        shaped = torch.from_numpy(index.reshape(initial.shape))
        self.register_buffer("index", shaped, persistent=False)
        self.pace = pace

    def to_free(self, value: Tensor) -> Tensor:
        """Of a tensor with the weight's shape and symmetry, the entries that ``free`` holds."""
        return value.new_empty(self.free.shape).index_put_((self.index,), value)

    def assign(self, value: Tensor) -> None:
        """Sets the weight to such a tensor."""
        self.free.data = self.to_free(value) / self.pace

    def forward(self) -> Tensor:
        # Unlike take and indexing, index_select sums its gradient in a fixed order.
        return (self.free * self.pace).index_select(0, self.index.flatten()).view_as(self.index)
