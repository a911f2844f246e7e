"""A planner that runs value iteration to its fixed point, and so sees across any map."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.layers.advantages import advantages
from agents.layers.distance import distances
from agents.planners.base import Batch, ImitationConfig, Planner
from agents.planners.encoders import Encoder, Features, LocalNet, PatchEncoder
from agents.planners.symmetry import Shared, per_pose_and_action
from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL

_NEGLIGIBLE, _IMPASSABLE = -14.0, 20.0
"""Log costs: too small to change a route, and more than any detour within the limits on maps."""
_PESSIMISM = 0.02
"""A move stays open if the teacher makes it at more than this share of a kind's cells."""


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
    """

    anchored: Tensor
    open_floor_toll: Tensor
    imitation = ImitationConfig(steps=2500, rate=0.03, vary=True)
    has_cpu_kernel, value_is_free = True, False

    def __init__(
        self,
        shape: tuple[int, int, int],
        motion: Motion,
        encoder: Encoder | None = None,
        symmetric: bool = True,
        hidden: int = 64,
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

    def costs(self, features: Features, local: bool = True) -> tuple[Tensor, Tensor]:
        """The costs and the log barriers of each kind of cell, both (U, O, A + 1)."""
        barrier = self.barrier_net(features.rows)
        toll = self._tolls(features.rows) if local else self.base_toll()
        # The bounds keep every cost positive, so that no route loops, and below ``BEYOND``.
        bounds, shape = (_NEGLIGIBLE, _IMPASSABLE + 5), (-1, self.poses, self.actions + 1)
        costs = toll.clamp(*bounds).exp().double() + barrier.clamp(*bounds).exp().double()
        return costs.view(shape), barrier.view(shape)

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
        features = self.encoder(maps)
        return self._read_out(self.costs(features)[0], features.kinds, states)

    def forward_with_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Adds a regression of D on the teacher's lengths, and a pessimism prior.

        The teacher's costs do not vary with the cell, so the local toll is left for reinforcement
        learning.
        """
        self.anchored.fill_(False)  # A new teacher may have other tolls.
        features = self.encoder(self.on_device(batch.maps))
        costs, barrier = self.costs(features, local=False)
        plans = self._read_out(costs, features.kinds, self.on_device(batch.states))
        kinds = features.kinds.numpy(force=True)
        goals = kinds[batch.maps[:, GOAL] != 0]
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

    def reward_map(self, maps: Tensor) -> Tensor:
        features = self.encoder(maps)
        return -features.spread(self.costs(features)[0].log1p().mean(dim=(1, 2))[:, None])[:, 0]
