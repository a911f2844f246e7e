"""A planner that runs value iteration to its fixed point, and so sees across any map."""

import numpy as np
import torch
from torch import Tensor

from agents.layers.distance import FixedPoint
from agents.planners.base import Lesson, LocalNet, Planner, Schooling
from agents.planners.patches import distinct_patches
from agents.planners.symmetry import Shared, per_move
from gridnav_env import checks

_NEGLIGIBLE, _IMPASSABLE = -14.0, 20.0
"""Log costs: too small to change a route, and more than any detour within the limits on maps."""
_PESSIMISM = 0.02
"""A move stays open if the teacher makes it at more than this share of a patch's cells."""


class Converged(Planner):
    """Learns what each move and stopping cost at a cell, and follows the cheapest route to a stop.

    It is told which neighbour each move leads to. What blocks, what attracts and what a step costs
    are learned, from each cell's 3×3 patch. A cost is exp(toll) + exp(barrier): the barrier
    can become as good as infinite, and the toll holds the differences of everyday size.

    Args:
        shape: As for ``Planner``.
        moves: As for ``Planner``.
        symmetric: Whether weights are shared among rotations and mirror images.
        hidden: The barrier net's channels.
    """

    schooling = Schooling(steps=2500, rate=0.03, vary=True)
    has_cpu_kernel, value_is_free = True, False

    def __init__(
        self, shape: tuple[int, int, int], moves: int, symmetric: bool = True, hidden: int = 64
    ) -> None:
        super().__init__(shape, moves)
        symmetric = checks.one_of("symmetric", symmetric, (False, True))
        options = per_move(moves, moves + 1)
        self.barrier_net = LocalNet(shape[0], hidden, options, symmetric, goal_gain=1.0)
        self.toll_net = LocalNet(shape[0], 32, options, symmetric, goal_gain=1.0)
        torch.nn.init.zeros_(self.toll_net.last.free)
        # Stopping starts dear everywhere, so that the first routes are long enough to learn from.
        self.base_toll = Shared(3 * torch.eye(moves + 1)[-1], [options], symmetric)

    def _costs(self, maps: np.ndarray, local: bool = True) -> tuple[Tensor, Tensor, np.ndarray]:
        """The costs and barriers (U, A + 1) of the distinct patches, and each cell's row."""
        patches, kinds = distinct_patches(maps)
        barrier = self.barrier_net.on_patches(patches)
        toll = self.base_toll() + (self.toll_net.on_patches(patches) if local else 0)
        # The bounds keep every cost positive, so that no route loops, and below ``BEYOND``.
        bounds = _NEGLIGIBLE, _IMPASSABLE + 5
        costs = toll.clamp(*bounds).exp().double() + barrier.clamp(*bounds).exp().double()
        return costs, barrier, kinds

    @staticmethod
    def _plan(costs: Tensor, kinds: np.ndarray, cells: np.ndarray) -> Tensor:
        return FixedPoint(kinds, cells)(costs).log1p_().neg_()

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        costs, _, kinds = self._costs(maps)
        return self._plan(costs, kinds, cells)

    def study(self, lesson: Lesson) -> tuple[Tensor, Tensor]:
        """Adds a regression of D on the teacher's lengths, and a pessimism prior.

        The prior raises every barrier, and each move of the teacher's pulls its own down far
        harder. Barriers thus end either negligible or impassable: without this a wall is merely
        dear, and on a large map some detour is dearer. The teacher's costs do not vary with the
        patch, so the local toll is left for reinforcement learning.
        """
        costs, barrier, kinds = self._costs(lesson.maps, local=False)
        plan = self._plan(costs, kinds, lesson.cells)
        kinds = kinds.ravel()
        target = self.tensor(np.log1p(lesson.distance))
        regression = (plan[:, -1] + target)[~target.isnan()].square().sum() / len(target)
        # Where the teacher stops, its route has no length left. Without this, "stop anywhere, at
        # the mean distance" is a local optimum.
        regression += costs[kinds[lesson.ends], -1].log1p().square().mean().float()

        cell, move = lesson.right.nonzero()
        taken = np.zeros(barrier.shape)
        np.add.at(taken, (kinds[lesson.cells[cell]], move), 1)
        np.add.at(taken, (kinds[lesson.ends], -1), 1)
        raised = _PESSIMISM * (_IMPASSABLE - barrier).relu()
        lowered = self.tensor(taken / np.bincount(kinds)[:, None]) * (barrier - _NEGLIGIBLE).relu()
        # A mean over patches rather than cells, so that the rare ones are learned as well.
        return plan, 3 * regression + 0.1 * (raised + lowered).sum(dim=1).mean()

    def reward_map(self, maps: np.ndarray) -> Tensor:
        costs, _, kinds = self._costs(maps)
        return -costs.log1p().mean(dim=1).float()[torch.from_numpy(kinds).long()]
