"""What moves by itself: which planes do, and trees that forecast them.

A tree for each such plane gives the chance of a mark in a cell, from that cell's 3×3 patch a step
before (Dockhorn et al., 2019). So each step gives many examples, wherever the agent is.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.layers.expectation_kernel import REACH
from agents.world_model import trees
from agents.world_model.experience import Growing
from agents.world_model.situations import NEAR, OFFSETS
from agents.world_model.trees import LEAF
from gridnav_env.jit import divide, inline, kernel

PATCH = OFFSETS[NEAR]
"""A tree's feature is a place in this × C, plus a channel."""
_MARKS_A_STEP, _MOST_EXAMPLES = 16, 2**15
"""Around how many marks the cells of a step are noted, and how many of the latest are kept."""
_REFIT_GROWTH = 1.5
_FAINT = 1e-3
"""A lesser chance of a mark is taken for none, so that a forecast stays sparse."""


class Drift(Growing):
    """Learns from boards' cells (B, H, W, C), with their margins, before and after a step.

    Attributes:
        planes: Whether each channel drifts, (C,).
        examples: Each one's patch and then its centre a step later, as packed bits.
        links: Each node's feature and the first of its two sides, (M, 2). Root c is channel c's.
        means: Each node's chance, (M,).
    """

    planes: Tensor
    examples: Tensor
    links: Tensor
    means: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self._features = len(PATCH) * channels
        width = -(-(self._features + channels) // 8)
        self.register_buffer("planes", torch.zeros(channels, dtype=torch.bool))
        self.register_buffer("examples", torch.zeros(0, width, dtype=torch.uint8))
        self.register_buffer("links", torch.full((channels, 2), LEAF, dtype=torch.int32))
        self.register_buffer("means", torch.zeros(channels, dtype=torch.float64))
        self._noted = self._fitted = 0

    def note(self, before: np.ndarray, after: np.ndarray, agents: np.ndarray) -> None:
        """Takes in some steps, in which agents (B, 2) have gone a cell at most.

        A plane drifts if one step, out of the agent's reach, takes a mark away and brings another.
        What fog reveals only comes, or only goes.
        """
        changes = after.astype(np.int8) - before.view(np.int8)
        for change, (row, col) in zip(changes, agents.tolist(), strict=True):
            change[row - REACH : row + REACH + 1, col - REACH : col + REACH + 1] = 0
        drifts = (changes.min(axis=(1, 2), initial=0) < 0) & (
            changes.max(axis=(1, 2), initial=0) > 0
        )
        self.planes |= torch.from_numpy(drifts.any(axis=0))
        marks = np.argwhere(before[..., self.planes.numpy()].any(axis=3))
        if not len(marks):
            return
        marks = marks[:: -(-len(marks) // _MARKS_A_STEP)]
        index, centres = marks[:, 0].repeat(len(PATCH)), (marks[:, None, 1:] + PATCH).reshape(-1, 2)
        patches = before[index[:, None], *np.moveaxis(centres[:, None] + PATCH, -1, 0)]
        bits = np.hstack([patches.reshape(len(index), -1), after[index, *centres.T]])
        fresh = torch.from_numpy(np.packbits(bits, axis=1))
        self.examples = torch.cat([self.examples, fresh])[-_MOST_EXAMPLES:]
        self._noted += len(fresh)

    def fit(self, is_last: bool) -> None:
        """Grows the trees anew, if much is new to them or it is the last time."""
        if self._noted <= (1 if is_last else _REFIT_GROWTH) * self._fitted:
            return
        examples, channels = self.examples.numpy(), len(self.planes)
        _, firsts, counts = np.unique(examples.view(f"V{examples.shape[1]}"), True, False, True)
        bits = np.unpackbits(examples[firsts], axis=1, count=self._features + channels)
        features, later = np.hsplit(bits, [self._features])

        def tree(channel: int) -> trees.Node:
            hits = np.stack([counts, *[counts * later[:, channel]] * 2], axis=1).astype(float)
            return trees.best_tree(features, hits, trees.evidence_on_chances, np.arange(0))

        grown = [tree(one) if self.planes[one] else trees.Node(0.0) for one in range(channels)]
        self.links, self.means = map(torch.from_numpy, trees.flatten(grown))
        self._fitted = self._noted

    def forecast(self, cells: np.ndarray, steps: int) -> np.ndarray:
        """The chance of each mark after each step, (T, H, W, C), from cells (H, W, C).

        The outermost cells stay as they are.
        """
        drifting = np.flatnonzero(self.planes.numpy())
        return _forecast(self.links.numpy(), self.means.numpy(), drifting, cells, steps)[1:]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, empty in Drift(len(self.planes)).named_buffers():  # Older files have no drift.
            state.setdefault(prefix + name, empty)
        super()._load_from_state_dict(state, prefix, *rest)
        self._noted = self._fitted = len(self.examples)
        features, sides = self.links.numpy().T
        is_forest = trees.is_forest(features, sides, self._features)
        if not (is_forest and len(self.planes) <= len(sides) == len(self.means)):
            raise ValueError("the model's trees are damaged; train the agent again")


@kernel
def _forecast(
    links: np.ndarray, means: np.ndarray, drifting: np.ndarray, cells: np.ndarray, steps: int
) -> np.ndarray:
    rows, cols, channels = cells.shape
    chances = np.empty((steps + 1, rows, cols, channels), np.float32)
    chances[:] = cells
    pending = np.empty(len(links), np.int64), np.empty(len(links))
    for step in range(steps):
        now, later, is_near = chances[step], chances[step + 1], np.zeros((rows, cols), np.bool_)
        for row, col in np.ndindex(rows, cols):
            for channel in drifting:
                if now[row, col, channel]:
                    is_near[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2] = True
        for row in range(1, rows - 1):
            for col in range(1, cols - 1):
                for channel in drifting:
                    chance = 0.0
                    if is_near[row, col]:
                        chance = _expected((links, means), channel, now, row, col, pending)
                    later[row, col, channel] = chance if chance > _FAINT else 0.0
    return chances


@inline
def _expected(
    forest: tuple[np.ndarray, np.ndarray],
    root: int,
    cells: np.ndarray,
    row: int,
    col: int,
    pending: tuple[np.ndarray, np.ndarray],
) -> float:
    """What a tree says of a patch of chances: where a mark is unsure, it goes down both sides."""
    (links, means), (nodes, weights), total, count = forest, pending, 0.0, 1
    nodes[0], weights[0] = root, 1.0
    while count:
        count -= 1
        node, weight = nodes[count], weights[count]
        while links[node, 0] != LEAF and weight:
            place, channel = divide(links[node, 0], cells.shape[2])
            chance = cells[row + PATCH[place, 0], col + PATCH[place, 1], channel]
            node = links[node, 1]
            if chance:
                nodes[count], weights[count], count = node + 1, weight * chance, count + 1
                weight *= 1 - chance
        total += weight * means[node]
    return total
