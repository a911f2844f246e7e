"""What has been learned: for each pose and action, the chance and the reward of every outcome."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.layers.expectation_kernel import REACH
from agents.world_model.experience import (
    ACTION,
    EDIT,
    ENDS,
    EVENT,
    JUMPS,
    NEXT_POSE,
    POSE,
    Growing,
    no_edits,
)
from agents.world_model.situations import COPY, KEEP, NEAR, SLOTS, cell_of, passes
from agents.world_model.trees import LEAF, is_forest
from gridnav_env.jit import inline, kernel

_ROUNDING = 1e-6
"""Of a reward, as a share of their range."""
_LEAST_EXPLAINED = 0.5
"""Trees whose chances add up to less have missed the usual outcome. A run of luck can hide a crash
from one tree, and to scale up the rest would make a wall look safe."""
_IN_A_ROW = np.arange(SLOTS)
"""A situation is a line of cells, with the agent at 0 and each slot at its own number."""


class Payoffs(NamedTuple):
    """What a planner must know of all the rewards that the trees can give.

    Attributes:
        worst: The lowest.
        best: The highest.
        steps: Those of the steps that end nothing and change no cell, in rising order.
        prize: The highest of an ending.
        has_gains: Whether any edit pays while the episode goes on.
    """

    worst: float
    best: float
    steps: tuple[float, ...]
    prize: float
    has_gains: bool

    @property
    def span(self) -> float:
        """Their range, or 1 if they are all the same."""
        return self.best - self.worst or 1.0

    @property
    def least_success(self) -> float:
        """An ending must pay something. Where there are only costs, it must be the cheapest."""
        rounding = _ROUNDING * self.span
        only_costs = self.prize <= 0 and self.steps[-1] < 0
        return self.prize - rounding if only_costs else rounding


class Rules(Growing):
    """Two decision trees for each outcome: its chance, and its reward.

    An outcome is a change of pose, a displacement, an edit, and whether the episode ends. A tree
    for each keeps the trees short: under slip, each way to veer depends on other cells.

    Args:
        channels: C, the numbers of a cell.
        poses: O, the values that ``NEXT_POSE`` can have without sliding.
        actions: A.
        gamma: The discount. By default there is none if every step costs something.

    Attributes:
        outcomes: The distinct events, sorted, (T, 7).
        counts: How often each was seen, (T,).
        edits: What their ``EDIT`` refers to, (E, 26, C).
        links: Each node's test, as (slot, channel, value), and the first of its two sides. The
            roots come first: those of the chances, and then of the rewards.
        means: Each node's chance or reward.
        choices: A number for each outcome's pose and action, (T,).
        spans: The first outcome of each choice, and then T. Sliding poses have theirs too.
        plain_outcomes: For each outcome, one that makes the same move and goes on; or itself.
        fit_value_iteration: Whether no cell ever changes, nothing slides, and only the 3×3 patch
            matters.
    """

    outcomes: Tensor
    counts: Tensor
    edits: Tensor
    links: Tensor
    means: Tensor

    def __init__(self, channels: int, poses: int, actions: int, gamma: float | None) -> None:
        super().__init__()
        self.channels, self.poses, self.actions, self.gamma = channels, poses, actions, gamma
        self.register_buffer("outcomes", torch.zeros(0, len(EVENT), dtype=torch.int16))
        self.register_buffer("counts", torch.zeros(0, dtype=torch.float64))
        self.register_buffer("edits", no_edits(channels))
        self.register_buffer("links", torch.zeros(0, 4, dtype=torch.int32))
        self.register_buffer("means", torch.zeros(0, dtype=torch.float64))
        self._index()

    def replace(self, *arrays: np.ndarray) -> None:
        """Takes new ``outcomes``, ``counts``, ``edits``, ``links`` and ``means``."""
        self.outcomes, self.counts, self.edits, self.links, self.means = map(
            torch.from_numpy, arrays
        )
        self._index()

    def choice(self, events: np.ndarray) -> np.ndarray:
        """A number for each event's pose and action."""
        return events[:, POSE].astype(int) * self.actions + events[:, ACTION]

    def leaves(self, node: int, path: tuple = ()) -> list[tuple[tuple, float]]:
        """All that a tree can say: each leaf's tests with their answers, and its mean."""
        *test, first = self.links[node].tolist()
        if test[0] == LEAF:
            return [(path, float(self.means[node]))]
        return [
            leaf
            for side in (False, True)
            for leaf in self.leaves(first + side, (*path, (*test, side)))
        ]

    def _index(self) -> None:
        outcomes, slots = self.outcomes.numpy(), self.links.numpy()[:, 0]
        self.choices = self.choice(outcomes)
        self.spans = np.searchsorted(self.choices, np.arange(2 * self.poses * self.actions + 1))
        slides, edits = outcomes[:, NEXT_POSE] >= self.poses, outcomes[:, EDIT] > 0
        self.fit_value_iteration = (
            not (slides | edits).any() and np.isin(slots, [LEAF, *NEAR]).all()
        )
        ends = outcomes[:, ENDS]
        # Outcomes are sorted, so the first of each move is the one that goes on, if there is any.
        _, firsts, which = np.unique(outcomes[:, :ENDS], True, True, axis=0)
        self.plain_outcomes = firsts[which.ravel()]
        paid = [[mean for _, mean in self.leaves(len(ends) + tree)] for tree in range(len(ends))]

        def amounts(marked: np.ndarray) -> list[float]:
            return sorted(itertools.chain(*itertools.compress(paid, marked))) or [0.0]

        every, steps = amounts(ends >= 0), amounts((ends == 0) & ~slides & ~edits)
        gain, prize = amounts((ends == 0) & edits)[-1], amounts(ends == 1)[-1]
        self.payoffs = Payoffs(every[0], every[-1], tuple(steps), prize, gain > 0)

    def predict(self, situations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each outcome's chance and reward in some situations, both (N, T).

        An action's chances add up to 1, or to 0 where the trees leave most of it unexplained.
        """
        trees = self.links.numpy(), self.means.numpy()
        return _predict(trees, self.spans, np.ascontiguousarray(situations))

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        # Kernels check no bounds.
        outcomes = self.outcomes.numpy()
        edits = self.edits.numpy()
        slots, channels, _, sides = self.links.numpy().T
        lowest, last_pose = (0, 0, 0, -REACH, -REACH, 0, 0), 2 * self.poses - 1
        highest = last_pose, self.actions - 1, last_pose, REACH, REACH, JUMPS, len(edits) - 1
        sound = (
            ((lowest <= outcomes) & (outcomes <= highest)).all()
            and np.array_equal(outcomes, np.unique(outcomes, axis=0))
            and ((edits >= KEEP) & (edits < COPY + SLOTS)).all()
            and len(self.counts) == len(outcomes)
            and 2 * len(outcomes) <= len(sides) == len(self.means)
            and is_forest(slots, sides, SLOTS)
            and ((channels >= 0) & (channels < self.channels) | (slots == LEAF)).all()
        )
        if not sound:
            raise ValueError("the model's trees are damaged; train the agent again")
        self._index()


Trees = tuple[np.ndarray, np.ndarray]
"""The ``links`` and the ``means``."""


@inline
def ask(trees: Trees, node: int, cells: np.ndarray, at: int, around: np.ndarray) -> float:
    """What one tree says of the agent's situation, among cells in a line."""
    links, means = trees
    while links[node, 0] != LEAF:
        cell = cell_of(links[node, 0], at, around)
        node = links[node, 3] + passes(cells, cell, links[node, 1], links[node, 2])
    return means[node]


@inline
def weigh(
    trees: Trees,
    span: tuple[int, int],
    cells: np.ndarray,
    at: int,
    around: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Writes the chances of one choice's ``span`` of outcomes, as shares of their sum."""
    total = 0.0
    for outcome in range(span[0], span[1]):
        chances[outcome] = ask(trees, outcome, cells, at, around)
        total += chances[outcome]
    for outcome in range(span[0], span[1]):
        chances[outcome] = chances[outcome] / total if total >= _LEAST_EXPLAINED else 0.0


@kernel
def _predict(
    trees: Trees, spans: np.ndarray, situations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = spans[-1]
    chances, rewards = np.empty((len(situations), count)), np.empty((len(situations), count))
    for row, cells in enumerate(situations):
        for choice in range(len(spans) - 1):
            weigh(trees, (spans[choice], spans[choice + 1]), cells, 0, _IN_A_ROW, chances[row])
        for outcome in range(count):
            rewards[row, outcome] = ask(trees, count + outcome, cells, 0, _IN_A_ROW)
    return chances, rewards
