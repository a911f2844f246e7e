"""A policy that plans in a learned model of its world."""

from typing import Any

import numpy as np
from gymnasium import spaces

from agents.layers.expectation import expected_values
from agents.policies.base import Abilities, GridPolicy, Insight
from agents.policies.cache import PlanCache, best_actions
from agents.policies.planes import Planes, count_actions
from agents.world_model.beliefs import Belief, read_beliefs
from agents.world_model.model import WorldModel
from gridnav_env import checks

_MOST_CHOICES = 2**12


class ModelPolicy(GridPolicy):
    """Runs value iteration on what ``ModelBased`` has learned, and takes the best action.

    Args:
        observation_space: Binary planes (P, H, W): walls, goal, agent, any others, then the poses.
        action_space: Any ``Discrete`` actions. It is not told what they do.
        lr_schedule: From SB3, and unused.
        poses: How many of the last planes show the agent's pose.
        gamma: As for ``WorldModel``.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Any = None,
        poses: int = 0,
        gamma: float | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.planes, actions = Planes.of(observation_space, poses), count_actions(action_space)
        checks.whole("poses × actions", self.planes.poses * actions, 1, _MOST_CHOICES)
        gamma = None if gamma is None else checks.number("gamma", gamma, 0, 1)
        self.model = WorldModel(self.planes.map_shape, self.planes.poses, actions, gamma)
        self._cache, self._planned_with = PlanCache(), self._fit

    @property
    def abilities(self) -> Abilities:
        return Abilities(any_size=True, knows_every_state=True, values_are_returns=True)

    @property
    def blueprint(self) -> dict[str, Any]:
        return {"poses": self.planes.pose_planes, "gamma": self.model.gamma}

    @property
    def _fit(self) -> tuple[int, float | None]:
        return self.model.revision, self.model.gamma

    def _apply(self, *_: Any, **__: Any) -> "ModelPolicy":
        """It has nothing for a GPU to do, so it stays on the CPU, in its own precision."""
        return self

    def take_apart(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The maps and the states (B, 3) of observations, which must be binary."""
        batch = self.planes.as_batch(observations)
        if batch.dtype != np.int8:
            raise ValueError("ModelPolicy reads only 0 and 1; give each kind of cell its own plane")
        return self.planes.take_apart(batch)

    def plan(self, maps: np.ndarray, find_untried: Any = None) -> np.ndarray:
        """Q − V for each action, and then V, in every state: (B, O, H, W, A + 1).

        ``find_untried`` may give, for some patches, the ``untried`` of ``WorldModel.dynamics``.
        """
        patches, kinds = self.model.describe(maps)
        untried = None if find_untried is None else find_untried(patches)
        return expected_values(self.model.dynamics(patches, kinds[0].size, untried), kinds)

    def _act(self, batch: np.ndarray, deterministic: bool) -> np.ndarray:
        if self._planned_with != self._fit:
            self._cache, self._planned_with = PlanCache(), self._fit
        maps, states = self.take_apart(batch)
        return self._cache.read(self.plan, maps, self.planes.flat(states, maps))[:, :-1].argmax(1)

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        return best_actions(self.plan(self.take_apart(observations)[0]))

    def sure_actions(self, observations: np.ndarray) -> np.ndarray:
        patches, kinds = self.model.describe(self.take_apart(observations)[0])
        return best_actions(
            expected_values(self.model.sure_dynamics(patches, kinds[0].size), kinds)
        )

    def beliefs(self) -> list[Belief]:
        return read_beliefs(self.model)

    def inspect(self, observation: np.ndarray) -> Insight:
        """The expected returns V and Q in every state, for one observation."""
        (plan,) = self.plan(self.take_apart(observation)[0][:1])
        return Insight.of(None, plan[..., -1], plan[..., :-1] + plan[..., -1:])
