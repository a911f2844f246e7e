"""A planner that runs value iteration to its fixed point, and so sees across any map."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from agents.layers.advantages import advantages
from agents.layers.distance import distances
from agents.planners.base import Batch, ImitationConfig, Planner
from agents.planners.context import ContextNet, factors_of_leaving
from agents.planners.encoders import Encoder, LocalNet, PatchEncoder
from agents.planners.symmetry import Shared, per_pose_and_action
from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL

_NEGLIGIBLE, _IMPASSABLE = -14.0, 20.0
"""Log costs: too small to change a route, and more than any detour within the limits on maps."""
_SHUT = 1e4
"""A barrier of this many tolls is a wall."""
_PESSIMISM = 0.02
"""A move stays open if the teacher makes it at more than this share of a kind's cells."""
_DILATIONS = {"taste": (1, 1, 1, 1), "fog": (1, 2, 4, 1, 2, 1), "search": (1, 2, 1)}


class Costs(NamedTuple):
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
    learned, from each cell's features. A cost is exp(toll) + exp(barrier): the barrier can become
    as good as infinite, and the toll holds the differences of everyday size.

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
        self._motion, self.context = motion, None
        self.context_net: ContextNet | None = None
        self.set_options({"context": context})

    def adjustable_options(self) -> dict[str, Any]:
        return {"context": self.context}

    def set_options(self, options: dict[str, Any]) -> None:
        context = options.get("context", self.context)
        if context is not None and context != self.context:
            dilations = _DILATIONS[checks.one_of("context", context, _DILATIONS)]
            self.context, is_taste = context, context == "taste"
            net = ContextNet(self.shape[0] - is_taste, self._motion, dilations, turnable=is_taste)
            self.context_net = net.to(self.log_sharpness)

    def parameters_to_fine_tune(self) -> list[nn.Parameter]:
        return [one for name, one in self.named_parameters() if not name.startswith("context_net")]

    def assume(self, maps: Tensor) -> Tensor:
        """In a search, until the goal is seen, any unseen cell may be it."""
        if self.context != "search":
            return maps
        goal, unseen = maps[:, GOAL : GOAL + 1], maps[:, -1:]
        found = goal.amax(dim=(2, 3), keepdim=True) > 0
        return torch.cat([maps[:, :GOAL], torch.where(found, goal, unseen), maps[:, GOAL + 1 :]], 1)

    def context_factors(self, maps: Tensor, turns: int = 0) -> Tensor:
        """What multiplies the toll of each move out of each cell, (B, H, W, O, A)."""
        assert self.context_net is not None
        if self.context != "taste":  # What has been seen costs what it costs.
            logs = self.context_net(maps) * maps[:, -1:]
            # If open space drew a search on, it would leave pockets behind, and have to come back.
            return factors_of_leaving(
                logs.relu() if self.context == "search" else logs, self._motion
            )
        # A taste does not depend on the goal, so a map's factors serve every query.
        without_goal = torch.cat([maps[:, :GOAL], maps[:, GOAL + 1 :]], dim=1)
        return factors_of_leaving(self.context_net(without_goal, turns), self._motion)

    def costs(self, maps: Tensor) -> Costs:
        """What it has learned that moves cost on some maps."""
        rows, kinds = self.encoder(maps)
        tolls, barriers = self._bounded(self._tolls(rows)), self._bounded(self.barrier_net(rows))
        if self.context_net is None:
            return Costs(tolls, barriers, kinds)
        assumed = self.assume(maps)
        with torch.no_grad():
            factors = pad(self.context_factors(assumed), (0, 1), value=1.0).flatten(0, 2)
        if self.context == "taste":  # The env's rewards would only train it away.
            tolls, barriers = tolls.detach(), barriers.detach()
        each = kinds.flatten().long()
        own = torch.arange(each.shape[0], dtype=kinds.dtype, device=kinds.device).view(kinds.shape)
        # Only stopping is told of the assumed goals. The local nets have learned to leave no goal's
        # side, and would see no way past an unseen cell.
        stops = torch.zeros_like(factors, dtype=torch.bool)
        stops[..., -1] = (assumed[:, GOAL] != maps[:, GOAL]).reshape(-1, 1)
        tolls = (tolls[each] * factors).masked_fill(stops, math.exp(_NEGLIGIBLE))
        return Costs(tolls, barriers[each].masked_fill(stops, 0), own)

    def _bounded(self, logs: Tensor) -> Tensor:
        """The bounds keep every cost positive, so that no route loops, and below ``BEYOND``."""
        return logs.clamp(_NEGLIGIBLE, _IMPASSABLE + 5).exp().view(-1, self.poses, self.actions + 1)

    def _tolls(self, rows: Tensor) -> Tensor:
        openness = (1 - rows.abs().sum(dim=1, keepdim=True)).relu() * self.anchored
        tolls = self.base_toll() + self.toll_net(rows)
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
        excess = advantages(costs, kinds, distances(costs, kinds), states)
        return excess.log1p_().neg_().to(self.log_sharpness.dtype)

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        tolls, barriers, kinds = self.costs(maps)
        return self._read_out(tolls.double() + barriers, kinds, states)

    def forward_with_loss(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """Adds a regression of D on the teacher's lengths, and a pessimism prior.

        The teacher's costs do not vary with the cell, so the local toll is left for reinforcement
        learning.
        """
        self.anchored.fill_(False)  # A new teacher may have other tolls.
        maps = self.on_device(batch.maps)
        features = self.encoder(maps)
        barrier = self.barrier_net(features.rows).view(-1, self.poses, self.actions + 1)
        costs = self._bounded(self.base_toll()).double() + self._bounded(barrier)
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

    def move_costs(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
        sees_all = self.context in (None, "taste")
        if self.poses > 1 or not sees_all or not isinstance(self.encoder, PatchEncoder):
            return None
        tolls, barriers, kinds = self.costs(maps)
        tolls, barriers = tolls[:, 0, :-1].double(), barriers[:, 0, :-1]
        is_open = barriers < _SHUT * tolls
        return torch.where(is_open, tolls + barriers, tolls), is_open, kinds

    def reward_map(self, maps: Tensor) -> Tensor:
        tolls, barriers, kinds = self.costs(maps)
        return -(tolls + barriers).log1p().mean(dim=(1, 2))[kinds.long()]
