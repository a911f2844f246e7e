"""A planner that runs value iteration to its fixed point, and so sees across any map."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, mse_loss, softplus

from agents.ops.fixed_point import FixedPoint
from agents.planners.base import LocalNet, Planner, Schooling
from agents.planners.symmetry import Shared, oriented, per_move
from gridnav_env import checks
from agents.planners.vin import X

_IMPASSABLE = 20.0
"""A log cost that no detour on a map within the limits can reach."""


class Converged(Planner):
    """Learns what each move and stopping cost at a cell, and follows the cheapest route to a stop.

    It is told which neighbour each move leads to. What blocks, what attracts and what a step costs
    are learned, from each cell's 3×3 patch. A cost is softplus(toll) + exp(barrier): the barrier
    can become as good as infinite, and the toll holds the differences of everyday size.

    Args:
        shape: As for ``Planner``.
        moves: As for ``Planner``.
        symmetric: Whether weights are shared among rotations and mirror images.
        hidden: The cost net's channels.
    """

    schooling = Schooling(steps=1500, rate=0.03, vary=True)

    def __init__(
        self, shape: tuple[int, int, int], moves: int, symmetric: bool = True, hidden: int = 128
    ) -> None:
        super().__init__(shape, moves)
        symmetric = checks.one_of("symmetric", symmetric, (False, True))
        options = per_move(moves, moves + 1)
        self.barrier_net = LocalNet(shape[0], hidden, options, symmetric, goal_gain=X("GG", 1.0))
        self.base_toll = Shared(torch.zeros(moves + 1), [options], symmetric)
        self.local_toll = Shared(torch.zeros(moves + 1, hidden), [options, oriented(hidden)], symmetric, pace=X("TPACE", 1))

    def _costs(self, maps: np.ndarray, local: bool = True) -> tuple[Tensor, Tensor, np.ndarray]:
        """The costs and barriers (U, A + 1) of the distinct patches, and each cell's row."""
        features, kinds = self.barrier_net.features(maps)
        barrier = linear(features, self.barrier_net.last())
        toll = linear(features, self.local_toll(), self.base_toll()) if local else self.base_toll()
        # The floor keeps every cost positive, so that the cheapest route cannot loop.
        costs = softplus(toll).double() + barrier.clamp(-12, _IMPASSABLE + 5).double().exp()
        return costs, barrier, kinds

    @staticmethod
    def _plan(costs: Tensor, kinds: np.ndarray, cells: np.ndarray) -> Tensor:
        return -FixedPoint(kinds, cells)(costs).log1p_()

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        costs, _, kinds = self._costs(maps)
        return self._plan(costs, kinds, cells)

    def study(
        self, maps: np.ndarray, cells: np.ndarray, distance: Tensor, progress: float
    ) -> tuple[Tensor, Tensor]:
        costs, barrier, kinds = self._costs(maps, local=False)
        plan = self._plan(costs, kinds, cells)
        share = self.tensor(np.bincount(kinds.ravel()) / kinds.size)
        prior = (_IMPASSABLE - barrier).relu()
        if progress > X("SPLIT", 0.5):
            prior = prior.where(barrier > X("EDGE", 0), (barrier + 12).relu())
        return plan, mse_loss(-plan[:, -1], distance.log1p()) + X("PRIOR", 0.03) * share @ prior.mean(dim=1)

    def reward_map(self, maps: np.ndarray) -> Tensor:
        costs, _, kinds = self._costs(maps)
        return -costs.log1p().mean(dim=1).float()[torch.from_numpy(kinds).long()]
