"""A planner with its critic: the network inside the policies."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from agents.planners import make_planner, planner_options
from agents.planners.patches import MAX_PLANES
from agents.policies.cache import PlanMemory, plan
from agents.policies.critic import make_critic, views

_Q_SCALE = 0.1
"""A detour costs a few hundredths of return, so a planner's outputs are scaled down for Q."""
_LAYOUT = "0/1 planes of shape (3 or more, rows, cols): walls, goal, agent, then any others"


def check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuses an env that is not a grid, and names the cure."""
    shape = observation_space.shape or ()
    binary = isinstance(observation_space, spaces.MultiBinary) or (
        isinstance(observation_space, spaces.Box)
        and observation_space.dtype is not None
        and observation_space.dtype.kind in "biu"
        and (observation_space.low.min(), observation_space.high.max()) == (0, 1)
    )
    if not binary or len(shape) != 3 or not 3 <= shape[0] <= MAX_PLANES + 1:
        cure = "remove any wrapper that flattens it, or " if len(shape) == 1 else ""
        raise ValueError(
            f"this policy needs observations that are {_LAYOUT} (up to {MAX_PLANES + 1} in all); "
            f"got {observation_space}; {cure}wrap the env to give a MultiBinary space of that "
            "shape, or use SB3's MlpPolicy"
        )
    if action_space not in (spaces.Discrete(4), spaces.Discrete(8)):
        raise ValueError(
            f"this policy needs Discrete(8) or Discrete(4) actions, clockwise from north; got "
            f"{action_space}; wrap the env to give those, or use SB3's MlpPolicy"
        )


class Network(nn.Module):
    """A planner and a critic.

    Args:
        shape: An observation's (P, H, W).
        moves: A.
        planner: A name in ``PLANNERS``.
        each_action: Whether the critic gives Q(s, a) rather than V(s).
        **options: The planner's.

    Attributes:
        blueprint: The planner's name and all its options, defaults included, as plain data.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        moves: int,
        planner: str = "vin",
        each_action: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.shape, self.each_action = shape, each_action
        self.planner = make_planner(planner, (shape[0] - 1, shape[1], shape[2]), moves, **options)
        plain = {
            name: one.item() if isinstance(one, np.generic) else one
            for name, one in options.items()
        }
        self.blueprint = {"planner": planner} | planner_options(planner) | plain
        # TRPO leaves parameters with "value" in their name to the critic's optimiser.
        self.value_net = make_critic(shape[0], moves)
        self.memory = PlanMemory(self.planner)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For an optimiser: the planner's parameters, then the critic's."""
        return [{"params": list(part.parameters())} for part in (self.planner, self.value_net)]

    def as_batch(self, observations: Any) -> np.ndarray:
        """One observation or a batch, as a checked array (B, P, H, W) of int8."""
        if isinstance(observations, Tensor):
            observations = observations.numpy(force=True)
        elif isinstance(observations, tuple) and isinstance(observations[-1], dict):
            raise ValueError("got (observation, info), as reset() returns; pass the observation")
        batch = np.asarray(observations)
        if batch.dtype != np.int8 and not ((batch == 0) | (batch == 1)).all():
            raise ValueError("observations must hold only 0 and 1; do not scale or normalise them")
        batch = np.ascontiguousarray(batch, np.int8)
        if batch.ndim not in (3, 4) or batch.shape[-3] != self.shape[0] or not batch.size:
            raise ValueError(
                f"expected observations of shape ({self.shape[0]}, rows, cols), or a batch of "
                f"them; got {batch.shape}; do not flatten them, and keep the terrain of training"
            )
        if not self.planner.any_size and batch.shape[-2:] != self.shape[1:]:
            raise ValueError(
                f"the {self.blueprint['planner']} planner works only at the size it learned, "
                f"{self.shape[1:]}; got {batch.shape[-2:]}; use that size or the vin planner"
            )
        return batch.reshape(-1, *batch.shape[-3:])

    def plan(self, batch: np.ndarray) -> Tensor:
        """The planner's output at the agent's cells, (B, A + 1)."""
        if torch.is_grad_enabled():
            return plan(self.planner, batch)
        return self.planner.tensor(self.memory(batch))

    def views(self, batch: np.ndarray, plans: Tensor) -> Tensor:
        """The critic's inputs."""
        return self.planner.tensor(views(batch, plans.numpy(force=True), self.each_action))

    def values(self, plans: Tensor, seen: Tensor) -> Tensor:
        """The critic's values, (B, 1) or (B, A)."""
        return self.value_net(seen).squeeze(-1)

    def forward(self, observations: Tensor) -> Any:
        """The logits (B, A) and the critic's values."""
        batch = self.as_batch(observations)
        plans = self.plan(batch)
        return self.planner.logits(plans), self.values(plans, self.views(batch, plans))


class QNetwork(Network):
    """Q(s, a) = V(s) + logit(a) − max logit, as in a duelling network (Wang et al., 2016).

    The greedy move is thus the planner's own, and what imitation taught carries over.
    """

    def __init__(self, shape: tuple[int, ...], moves: int, **options: Any) -> None:
        super().__init__(shape, moves, **options)
        self.planner.log_sharpness.data += math.log(_Q_SCALE)

    def values(self, plans: Tensor, seen: Tensor) -> Tensor:
        logits = self.planner.logits(plans)
        q = super().values(plans, seen) + logits - logits.amax(dim=1, keepdim=True)
        return q + _Q_SCALE * plans[:, -1:] if self.planner.value_is_free else q

    def forward(self, observations: Tensor) -> Tensor:
        """Q-values (B, A). Replayed maps seldom recur, so their plans are not remembered."""
        batch = self.as_batch(observations)
        plans = plan(self.planner, batch)
        return self.values(plans, self.views(batch, plans))

    def set_training_mode(self, mode: bool) -> None:
        """As SB3's DQN expects. No layer here depends on the mode."""
        self.training = mode
