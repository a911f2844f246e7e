"""A planner with its critic: the network inside the planning policies."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.layers.operators import has_tangent, is_traced
from agents.planners import make_planner, planner_options
from agents.planners.encoders import Encoder
from agents.policies.cache import PlanCache, plan_at, plan_everywhere
from agents.policies.critic import critic_inputs, facings, make_critic, traceable_critic_inputs
from agents.policies.planes import Planes
from gridnav_env.dynamics.motion import Motion

_Q_SCALE = 0.1
"""A detour costs a few hundredths of return, so a planner's outputs are scaled down for Q."""


class Network(nn.Module):
    """A planner and a critic.

    Args:
        planes: What the observations hold.
        motion: What the actions are.
        encoder: In place of the planner's own.
        planner: A name in ``PLANNERS``.
        each_action: Whether the critic gives Q(s, a) rather than V(s).
        **options: The planner's.
    """

    facing: Tensor

    def __init__(
        self,
        planes: Planes,
        motion: Motion,
        encoder: Encoder | None,
        planner: str = "vin",
        each_action: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.planes, self.each_action = planes, each_action
        self.planner = make_planner(planner, planes.map_shape, motion, encoder, **options)
        self._options = {"planner": planner} | planner_options(planner) | options
        # TRPO leaves parameters with "value" in their name to the critic's optimiser.
        self.value_net = make_critic(planes.map_shape[0], motion.actions)
        self.register_buffer("facing", torch.from_numpy(facings(motion)), persistent=False)
        self._cache = PlanCache()

    @property
    def blueprint(self) -> dict[str, Any]:
        """The planner's name and all its options as they now stand, as plain data."""
        options = self._options | self.planner.adjustable_options()
        return {
            name: one.item() if isinstance(one, np.generic) else one
            for name, one in options.items()
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For an optimiser: the planner's parameters, then the critic's."""
        parts = self.planner.parameters_to_fine_tune(), list(self.value_net.parameters())
        return [{"params": part} for part in parts]

    def cached_plans(self, maps: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The planner's output (B, A + 1) at states (B, 3), planning once an episode."""
        planner, flat = self.planner, self.planes.flat(states, maps)
        if planner.training or not planner.plans_whole_map:  # Dropout must be drawn anew.
            with torch.no_grad():
                return plan_at(planner, maps, flat).float().numpy(force=True)
        if (plans := planner.replan(maps, states, self._cache)) is not None:
            return plans
        return self._cache.read([planner], partial(plan_everywhere, planner), maps, flat)

    def plan(self, observations: Any, cached: bool = True) -> tuple[Tensor, Tensor]:
        """The planner's output (B, A + 1) in the agents' states, and the critic's inputs."""
        planes, planner = self.planes, self.planner
        wants_gradient = isinstance(observations, Tensor) and observations.requires_grad
        if wants_gradient or has_tangent(observations) or is_traced():
            return self._plan_with_graph(observations)
        maps, states = planes.take_apart(planes.as_batch(observations, planner.any_size))
        if cached and not torch.is_grad_enabled():
            numbers = self.cached_plans(maps, states)
            plans = planner.floats(numbers)
        else:
            plans = plan_at(planner, maps, planes.flat(states, maps))
            numbers = plans.float().numpy(force=True)
        facing = self.facing.numpy(force=True)
        inputs = critic_inputs(maps, states, numbers, facing, self.each_action)
        return plans, planner.floats(inputs if self.each_action else inputs[:, 0])

    def _plan_with_graph(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        plans, maps, states = self.plan_in_torch(observations)
        arguments = maps.detach().float(), states, plans.detach().float(), self.facing
        return plans, traceable_critic_inputs(*arguments, self.each_action).to(plans.dtype)

    def plan_in_torch(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The plans, the maps and the states, by a way that gradients and tracers can follow."""
        if not torch.jit.is_tracing():  # There a size is a tensor, and a check would be a branch.
            self.planes.check_shape(observations.shape, self.planner.any_size)
        batch = observations if observations.ndim == 4 else observations[None]
        maps, states = self.planes.take_apart_tensor(batch.to(self.planner.log_sharpness.dtype))
        (pose, row, col), index = states.unbind(1), torch.arange(maps.shape[0], device=maps.device)
        flat = ((index * self.planes.poses + pose) * maps.shape[2] + row) * maps.shape[3] + col
        return self.planner(maps, flat), maps, states

    def values(self, plans: Tensor, inputs: Tensor) -> Tensor:
        """The critic's values, (B, 1) or (B, A)."""
        return self.value_net(inputs).flatten(1)

    def prepare_critic(self, plans: Tensor) -> list[nn.Parameter]:
        """Readies ``values`` to be fitted on such plans, and returns the parameters to fit."""
        return list(self.value_net.parameters())

    def forward(self, observations: Any) -> Any:
        """The logits (B, A) and the critic's values."""
        plans, inputs = self.plan(observations)
        return self.planner.logits(plans), self.values(plans, inputs)


class QNetwork(Network):
    """Q(s, a) = V(s) + A(s, a), as in a duelling network (Wang et al., 2016), where

        A(s, a) = (1 + |V(s)|) (exp(logit(a) − max logit) − 1)

    The greedy action is thus the planner's own, and what imitation taught carries over. A levels
    off because every crash is equally bad. A planner that had to give each its exact size would
    bend its routes to that end.
    """

    levels_off: Tensor

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.planner.log_sharpness.data += math.log(_Q_SCALE)
        self.register_buffer("levels_off", torch.tensor(True))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + "value_net.0.weight" in state:  # Up to release 0.2.0, A was the logits' gap.
            state.setdefault(prefix + "levels_off", torch.tensor(False))
        super()._load_from_state_dict(state, prefix, *rest)

    def values(self, plans: Tensor, inputs: Tensor) -> Tensor:
        value, logits = super().values(plans, inputs), self.planner.logits(plans)
        if self.planner.value_is_free:
            value = value + _Q_SCALE * plans[:, -1:]
        gaps = logits - logits.amax(dim=1, keepdim=True)
        return value + torch.where(self.levels_off, (1 + value.detach().abs()) * gaps.expm1(), gaps)

    def prepare_critic(self, plans: Tensor) -> list[nn.Parameter]:
        """Its logits are differences of return, so their scale is fitted as well, from 1."""
        spread = self.planner.logits(plans).detach().std(dim=1).median()
        self.planner.log_sharpness.data -= spread.clamp(min=1e-3).log()
        return [*super().prepare_critic(plans), self.planner.log_sharpness]

    def forward(self, observations: Any) -> Tensor:
        """Q-values (B, A). Replayed maps seldom recur, so their plans are not kept."""
        return self.values(*self.plan(observations, cached=False))
