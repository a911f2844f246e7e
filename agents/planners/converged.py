"""A planner that runs value iteration to its fixed point, and so sees across any map."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from agents.layers.advantages import advantages
from agents.layers.cells import Cells
from agents.layers.distance import distances
from agents.layers.mended_distances import SHUT
from agents.layers.operators import is_traced
from agents.planners.base import Batch, ImitationConfig, Memory, Planner
from agents.planners.context import CONTEXTS, Context, factors_of_leaving
from agents.planners.encoders import Encoder, LocalNet, PatchEncoder
from agents.planners.replanning import Replanning
from agents.planners.symmetry import Shared, per_pose_and_action
from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL

_NEGLIGIBLE, _IMPASSABLE = -14.0, 20.0
"""Log costs: too small to change a route, and more than any detour within the limits on maps."""
_PESSIMISM = 0.02
"""A move stays open if the teacher makes it at more than this share of a kind's cells."""
_LEAST_TO_MEND, _MOST_TO_MEND = 56**2, 2**20
"""In cells. A smaller map is little more than a change reaches. A batch keeps 800 bytes a cell."""


class CostParts(NamedTuple):
    """The two parts of the cost of each action, and then of stopping, for each kind of cell.

    Attributes:
        tolls: (U, O, A + 1).
        barriers: Likewise.
        kinds: Each cell's row in those, (B, H, W).
    """

    tolls: Tensor
    barriers: Tensor
    kinds: Tensor


class Converged(Planner):
    """Learns what each action and stopping cost, and follows the cheapest route to a stop.

    It is told where each action leads. What blocks, what attracts and what a step costs are
    learned, from each cell's features. A cost is a toll plus a barrier, each learned as a log: the
    barrier can become as good as infinite, and the toll holds the differences of everyday size.

    Args:
        shape: As for ``Planner``.
        motion: As for ``Planner``.
        encoder: By default each cell's 3×3 patch.
        symmetric: Whether weights are shared among rotations and mirror images.
        hidden: The barrier net's width.
        context: What else multiplies the tolls: a demonstrator's ``"taste"``, or what unseen
            cells may hold, under ``"fog"`` or in a ``"search"`` for a hidden goal. ``pretrain``
            sets it, and nothing else trains it.
    """

    anchored: Tensor
    open_floor_toll: Tensor
    imitation = ImitationConfig(steps=2500, rate=0.03, vary=True)
    has_cpu_kernel, value_is_free, learns_context = True, False, True

    def __init__(
        self,
        shape: tuple[int, int, int],
        motion: Motion,
        encoder: Encoder | None = None,
        symmetric: bool = True,
        hidden: int = 64,
        context: str | None = None,
    ) -> None:
        super().__init__(shape, motion)
        symmetric = checks.one_of("symmetric", symmetric, (False, True))
        choices = per_pose_and_action(motion, self.actions + 1)
        self.encoder = encoder or PatchEncoder(shape[0])
        self.barrier_net = LocalNet(self.encoder, hidden, choices, symmetric, goal_gain=1.0)
        self.toll_net = LocalNet(self.encoder, 32, choices, symmetric, goal_gain=1.0)
        torch.nn.init.zeros_(self.toll_net.last.free)
        # Stopping starts dear everywhere, so that the first routes are long enough to learn from.
        stopping = torch.eye(self.actions + 1)[-1].repeat(self.poses)
        self.base_toll = Shared(3 * stopping, [choices], symmetric)
        self.register_buffer("anchored", torch.tensor(False))
        self.register_buffer("open_floor_toll", torch.zeros_like(stopping))
        self.motion, self._moves, self.context = motion, motion.table, None
        self.context_net: Context | None = None
        self.set_options({"context": context})

    def adjustable_options(self) -> dict[str, Any]:
        return {"context": self.context}

    def set_options(self, options: dict[str, Any]) -> None:
        context = options.get("context", self.context)
        if context is not None and context != self.context:
            kind = CONTEXTS[checks.one_of("context", context, CONTEXTS)]
            self.context = context
            self.context_net = kind(self.shape[0], self.motion).to(self.log_sharpness)

    def parameters_to_fine_tune(self) -> list[nn.Parameter]:
        return [one for name, one in self.named_parameters() if not name.startswith("context_net")]

    def costs(self, maps: Tensor) -> CostParts:
        """What it has learned that moves cost on some maps."""
        if (context := self.context_net) is None:
            return self._local_costs(maps)
        with torch.no_grad():
            log_factors = context.log_factors(maps)
        return self.costs_given(maps, log_factors, context.assumed_goals(maps))

    def _local_costs(self, maps: Tensor) -> CostParts:
        rows, kinds = self.encoder(maps)
        logs = self._log_tolls(rows), self.barrier_net(rows)
        return CostParts(self._from_logs(logs[0]), self._from_logs(logs[1]), kinds)

    def costs_given(self, maps: Tensor, log_factors: Tensor, goals: Tensor | None) -> CostParts:
        """``costs``, from what its context says of the maps. Each cell is a kind of its own."""
        tolls, barriers, kinds = self._local_costs(maps)
        factors = pad(factors_of_leaving(log_factors, self.motion), (0, 1), value=1.0)
        if self.context == "taste":
            tolls, barriers = tolls.detach(), barriers.detach()
        tolls, barriers = tolls[kinds.long()] * factors, barriers[kinds.long()]
        if goals is not None:
            # Only stopping is told of them. The local nets have learned to leave no goal's side,
            # and would see no way past an unseen cell.
            stops = pad(goals[..., None, None], (self.actions, 0))
            tolls = tolls.masked_fill(stops, math.exp(_NEGLIGIBLE))
            barriers = barriers.masked_fill(stops, 0)
        tolls, own = Cells.of_each(tolls)
        return CostParts(tolls, barriers.flatten(0, 2), own)

    def _from_logs(self, logs: Tensor) -> Tensor:
        """The bounds keep every cost positive, so that no route loops, and below ``BEYOND``."""
        return logs.clamp(_NEGLIGIBLE, _IMPASSABLE + 5).exp().view(-1, self.poses, self.actions + 1)

    def _log_tolls(self, rows: Tensor) -> Tensor:
        tolls = self.base_toll() + self.toll_net(rows)
        if not is_traced() and not self.anchored:
            return tolls
        # Once anchored, this is 1 for a patch of open floor, and 0 for any other binary patch.
        openness = (1 - rows.abs().sum(dim=1, keepdim=True)).relu() * self.anchored
        return tolls + openness * (self.open_floor_toll - tolls)

    @torch.no_grad()
    def anchor(self) -> None:
        """Fixes the tolls on open floor, where the teacher is right in any world.

        Reinforcement learning would bend them too. Under slip a diagonal is the safer move beside
        a wall, and the price of a sawtooth elsewhere is too faint to be noticed.
        """
        if not self.anchored:
            open_floor = torch.zeros(1, math.prod(self.encoder.shape))
            self.open_floor_toll.copy_(self.base_toll() + self.toll_net(open_floor)[0])
            self.anchored.fill_(True)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):  # Format 1 has no anchor.
            state.setdefault(prefix + name, torch.zeros_like(buffer))
        super()._load_from_state_dict(state, prefix, *rest)

    def _read_out(self, costs: Tensor, kinds: Tensor, states: Tensor) -> Tensor:
        excess = advantages(costs, kinds, distances(costs, kinds, self._moves), states, self._moves)
        return self._as_plans(excess)

    def _as_plans(self, excess: Tensor) -> Tensor:
        """From what each action costs beyond the best, and then D, in place. Shape (N, A + 1)."""
        return excess.log1p_().neg_().to(self.log_sharpness.dtype)

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        tolls, barriers, kinds = self.costs(maps)
        return self._read_out(tolls.double() + barriers, kinds, states)

    @torch.inference_mode()
    def replan(self, maps: np.ndarray, states: np.ndarray, memory: Memory) -> np.ndarray | None:
        """Under fog, on large maps, it mends the last plan whose agent stood nearest to each."""
        context, size = self.context_net, maps.shape[2:]
        is_plain = isinstance(self.encoder, PatchEncoder) and self.log_sharpness.is_cpu
        gains = _LEAST_TO_MEND <= math.prod(size) <= _MOST_TO_MEND / len(maps)
        if context is None or context.is_taste or not (is_plain and gains):
            return None
        kept, excess = memory.notes([self], maps), []
        spare, begin = kept.copy(), partial(Replanning, context, self.costs_given, size)
        kept.clear()
        for planes, state in zip(maps, states, strict=True):
            away = [np.abs(one.state - state)[1:].max() for one in spare]
            own = spare.pop(np.argmin(away)) if spare else begin()
            excess.append(own.advantages(planes, state))
            kept.append(own)
        return self._as_plans(torch.cat(excess)).numpy()

    def forward_with_loss(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """Adds a regression of D on the teacher's lengths, and a pessimism prior.

        The teacher's costs do not vary with the cell, so the local toll is left for reinforcement
        learning.
        """
        self.anchored.fill_(False)  # A new teacher may have other tolls.
        maps = self.on_device(batch.maps)
        features = self.encoder(maps)
        barrier = self.barrier_net(features.rows).view(-1, self.poses, self.actions + 1)
        costs = self._from_logs(self.base_toll()).double() + self._from_logs(barrier)
        plans = self._read_out(costs, features.kinds, self.on_device(batch.states))
        kinds = features.kinds.numpy(force=True)
        goals = kinds[maps[:, GOAL].numpy(force=True) != 0]
        target = self.floats(np.log1p(batch.distance))
        regression = (plans[:, -1] + target)[~target.isnan()].square().sum() / len(target)
        # Where the teacher stops, its route has no length left. Without this, "stop anywhere, at
        # the mean distance" is a local optimum.
        regression += costs[goals, :, -1].log1p().square().mean().float()
        return plans, 3 * regression + 0.1 * self._pessimism(barrier, kinds, goals, batch)

    def _pessimism(
        self, barrier: Tensor, kinds: np.ndarray, goals: np.ndarray, batch: Batch
    ) -> Tensor:
        """Raises every barrier, while each move of the teacher's pulls its own down far harder.

        Barriers thus end either negligible or impassable. Without this a wall is merely dear, and
        on a large map some detour is dearer.
        """
        labelled, action = batch.right.nonzero()
        plane, cell = np.divmod(batch.states[labelled], kinds[0].size)
        index, pose = np.divmod(plane, self.poses)
        taken = np.zeros(barrier.shape)
        np.add.at(taken, (kinds.reshape(len(kinds), -1)[index, cell], pose, action), 1)
        np.add.at(taken[..., -1], goals, 1)
        share = self.floats(taken / np.bincount(kinds.ravel())[:, None, None])
        raised = _PESSIMISM * (_IMPASSABLE - barrier).relu()
        lowered = share * (barrier - _NEGLIGIBLE).relu()
        # A mean over kinds rather than cells, so that the rare ones are learned as well.
        return (raised + lowered).sum(dim=2).mean()

    def move_costs(self, maps: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        for_every_goal = self.context_net is None or self.context_net.is_taste
        if self.poses > 1 or not for_every_goal or not isinstance(self.encoder, PatchEncoder):
            return None
        *parts, kinds = self.costs(maps)
        tolls, barriers = (one.double().numpy(force=True)[:, 0, :-1] for one in parts)
        is_open = barriers < SHUT * tolls
        return tolls + barriers * is_open, is_open, kinds.numpy(force=True)

    def reward_map(self, maps: Tensor) -> Tensor:
        tolls, barriers, kinds = self.costs(maps)
        return -(tolls + barriers).log1p().mean(dim=(1, 2))[kinds.long()]
