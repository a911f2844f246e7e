"""Q-learning (Watkins, 1989) and SARSA, with a table of one value for each cell and move."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from agents.algorithms.base import Step, td_target
from agents.algorithms.exploration import EpsilonGreedy
from agents.policies.cache import agent_cells
from agents.policies.network import check_spaces
from agents.policies.planning import Insight
from agents.vec_env import settings_of
from gridnav_env.dynamics.rules import GOAL_REWARD
from gridnav_env.tabular import require_one_task


class TablePolicy(BasePolicy):
    """Acts greedily on a Q-table (H, W, A). It reads only the agent's plane."""

    blueprint: dict[str, Any] = {}  # noqa: RUF012
    knows_every_cell = one_task = True

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, _schedule: Any = None
    ) -> None:
        check_spaces(observation_space, action_space)
        super().__init__(observation_space, action_space)
        assert isinstance(action_space, spaces.Discrete) and observation_space.shape
        # No return exceeds the goal's reward, so starting there draws the agent to untried moves.
        start = torch.full((*observation_space.shape[1:], int(action_space.n)), GOAL_REWARD)
        self.q = nn.Parameter(start.double(), requires_grad=False)

    @property
    def table(self) -> np.ndarray:
        """The live table, with a row for each cell: (H × W, A)."""
        return self.q.numpy().reshape(-1, self.q.shape[-1])

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return torch.from_numpy(self.table[agent_cells(observation.numpy())].argmax(axis=1))

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        """The best move at every cell, (B, H, W)."""
        return np.repeat(self.q.numpy().argmax(axis=-1)[None], len(observations), axis=0)

    def inspect(self, _observation: np.ndarray) -> Insight:
        """The table as values and scores."""
        return Insight(None, self.q.numpy().max(axis=-1), self.q.numpy())


class _Tabular(EpsilonGreedy):
    """Q(s, a) ← Q(s, a) + α [r + γ Q′ − Q(s, a)], on an env with a fixed map and goal.

    Args:
        policy: ``TablePolicy``.
        env: The env, or a ``VecEnv``.
        learning_rate: α, a number or a schedule.
        exploration_initial_eps: ε at first.
        exploration_final_eps: ε after ``exploration_fraction`` of the training.
        **options: As for ``StepwiseAlgorithm``.
    """

    policy: TablePolicy

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | Schedule = 0.5,
        exploration_initial_eps: float = 0.1,
        exploration_final_eps: float = 0.1,
        **options: Any,
    ) -> None:
        if policy is not TablePolicy:
            raise ValueError(f"{type(self).__name__} needs TablePolicy; got {policy!r}")
        exploration = exploration_initial_eps, exploration_final_eps
        options |= {"learning_rate": learning_rate, "device": "cpu"}
        super().__init__(policy, env, *exploration, **options)
        if env is not None:
            require_one_task(settings_of(self), "a Q-table")

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy"], []

    @abstractmethod
    def _onward(self, q: np.ndarray, next_actions: np.ndarray) -> np.ndarray:
        """Q′ (B,), from the next cells' values (B, A)."""

    def _learn(self, step: Step) -> bool:
        table, rate = self.policy.table, self.lr_schedule(self._current_progress_remaining)
        onward = self._onward(table[agent_cells(step.next_observations)], step.next_actions)
        targets = td_target(step.rewards, onward, step.terminated, self.gamma)
        cells, actions = agent_cells(step.observations).tolist(), step.actions.tolist()
        # One at a time, since two envs may have made the same move.
        for cell, action, target in zip(cells, actions, targets.tolist(), strict=True):
            table[cell, action] += rate * (target - table[cell, action])
        return True


class TabularQLearning(_Tabular):
    """Q′ = max Q(s′, ·): the values of the best policy, whatever it does while exploring."""

    def _onward(self, q: np.ndarray, next_actions: np.ndarray) -> np.ndarray:
        return q.max(axis=1)


class TabularSARSA(_Tabular):
    """Q′ = Q(s′, a′): the values of the policy that it follows, stumbles included."""

    def _onward(self, q: np.ndarray, next_actions: np.ndarray) -> np.ndarray:
        return q[np.arange(len(q)), next_actions]
