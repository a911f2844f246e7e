"""ε-greedy exploration."""

from typing import Any

import numpy as np
from gymnasium import spaces

from agents.algorithms.base import StepwiseAlgorithm
from gridnav_env import checks


class EpsilonGreedy(StepwiseAlgorithm):
    """Explores as DQN does and with its arguments, but each env tosses its own coin."""

    def __init__(
        self,
        policy: Any,
        env: Any,
        exploration_initial_eps: float,
        exploration_final_eps: float,
        exploration_fraction: float = 0.5,
        **options: Any,
    ) -> None:
        self.exploration = (
            checks.number("exploration_initial_eps", exploration_initial_eps, 0, 1),
            checks.number("exploration_final_eps", exploration_final_eps, 0, 1),
            checks.number("exploration_fraction", exploration_fraction, 1e-9, 1),
        )
        super().__init__(policy, env, **options)

    def _act(self, observations: np.ndarray) -> np.ndarray:
        first, last, fraction = self.exploration
        epsilon = first + (last - first) * min(1, (1 - self._current_progress_remaining) / fraction)
        actions = self.policy.predict(observations, deterministic=True)[0]
        assert isinstance(self.action_space, spaces.Discrete)
        # SB3 seeds numpy's global generator, and its own algorithms draw from it.
        explore = np.random.random(len(actions)) < epsilon
        return np.where(explore, np.random.randint(self.action_space.n, size=len(actions)), actions)
