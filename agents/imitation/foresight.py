"""Learning what unseen space tends to hold, from maps that were later revealed."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from agents.imitation.teachers import Explorer
from agents.layers.advantages import advantages
from agents.layers.distance import cost_table, distances, onward
from agents.planners.converged import Converged
from gridnav_env.dynamics.rules import open_moves_everywhere
from gridnav_env.grid import GOAL, WALLS
from gridnav_env.settings import Settings
from gridnav_env.solvers.expert import solve

_CELLS_A_STEP = 2**14
_SHUT = 1e6
_TEMPERATURE = 0.5
_SURE_WALL = 3.0
"""The log odds of a wall from which an unseen cell costs more than a step."""


class ForesightObjective:
    """Teaches a converged planner's context net what it costs to enter unseen cells.

    A teacher who sees through the fog cannot be copied move by move. But its distances can be
    predicted on average, and the planner then takes the way that is shortest in expectation. It can
    change only the costs of unseen cells, so it still always arrives.
    """

    rate = 0.004

    def __init__(self, planner: Converged, settings: Settings, seed: int) -> None:
        assert planner.context_net is not None
        self._planner, self._context, self._settings = planner, planner.context_net, settings
        self._explorer = Explorer(settings, settings.how_many(_CELLS_A_STEP, 64), seed + 1)

    def __call__(self, step: int, progress: float) -> Tensor:
        loss = self._wall_loss if self._settings.hide_goal else self._distance_loss
        return loss(*self._explorer(step))

    def _wall_loss(self, known: np.ndarray, truth: np.ndarray) -> Tensor:
        """With no goal to head for, an unseen cell costs by the odds that it is a wall.

        So the planner goes to the nearest one, as the frontier walker does, but passes over those
        that are all but sure to be walls.
        """
        planner = self._planner
        odds = self._context(self._context.inputs(planner.on_device(known)))
        logits = odds.movedim(1, -1)[planner.on_device(known[:, -1] != 0)] + _SURE_WALL
        walls = planner.floats(truth[:, WALLS][known[:, -1] != 0])[:, None].expand_as(logits)
        return binary_cross_entropy_with_logits(logits, walls)

    def _distance_loss(self, known: np.ndarray, truth: np.ndarray) -> Tensor:
        """The regret of the planner's choice on the true map, and the error of its distances."""
        planner, rules, moves = self._planner, self._settings.rules, self._settings.motion.table
        true_distance = solve(truth, rules).distance
        seen = (known[:, None, -1] == 0) & (known[:, None, WALLS] == 0)
        states = planner.on_device(
            np.flatnonzero(seen & (true_distance > 0) & (true_distance < np.inf))
        )

        maps = planner.on_device(known)
        allowed = planner.on_device(open_moves_everywhere(known, rules))
        steps = planner.floats(self._settings.lengths) * self._context.factors(maps)
        stopping = torch.where(maps[:, GOAL] > 0, 0.0, _SHUT)
        table, kinds = cost_table(torch.where(allowed, steps, _SHUT), stopping)
        plans = advantages(table, kinds, distances(table, kinds, moves), states, moves)

        here = planner.floats(true_distance)
        ahead = onward(here, moves, np.inf).flatten(0, 3)[states]
        here, lengths = here.flatten()[states], planner.floats(self._settings.lengths)
        regret = (ahead + lengths - here[:, None]).clamp(max=2 * lengths.max())
        expected_regret = (
            ((-plans[:, :-1] / _TEMPERATURE).softmax(dim=1) * regret).sum(dim=1).mean()
        )
        scale = here.mean()
        return expected_regret + smooth_l1_loss(plans[:, -1] / scale, here / scale)
