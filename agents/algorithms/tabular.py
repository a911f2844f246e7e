"""Q-learning (Watkins, 1989) and SARSA, with a table of one value for each state and action."""

from abc import abstractmethod
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import Schedule

from agents.algorithms.base import Step, td_target
from agents.algorithms.exploration import EpsilonGreedy
from agents.policies.table import TablePolicy
from gridnav_env.tabular import require_fixed_goal


class _Tabular(EpsilonGreedy):
    """Q(s, a) ← Q(s, a) + α [r + γ Q′ − Q(s, a)], on numbered states or one map and goal.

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
        if policy not in (TablePolicy, "TablePolicy"):
            raise ValueError(f"{type(self).__name__} needs TablePolicy; got {policy!r}")
        exploration = exploration_initial_eps, exploration_final_eps
        options |= {"learning_rate": learning_rate, "device": "cpu"}
        super().__init__(TablePolicy, env, *exploration, **options)

    def _setup_model(self) -> None:
        super()._setup_model()
        # Of all envs, only GridNav's have this method.
        if self.env is not None and self.env.has_attr("set_max_distance"):
            settings = self.env.get_attr("settings", [0])[0]
            require_fixed_goal(settings, "a Q-table")
            # No return exceeds the goal's reward, so starting there draws it to untried moves.
            self.policy.table[:] = max(0, settings.goal_reward)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy"], []

    @abstractmethod
    def _onward(self, q: np.ndarray, next_actions: np.ndarray) -> np.ndarray:
        """Q′ (B,), from the next states' values (B, A)."""

    def _learn(self, step: Step) -> bool:
        table, rate = self.policy.table, self.lr_schedule(self._current_progress_remaining)
        onward = self._onward(table[self.policy.rows(step.next_observations)], step.next_actions)
        targets = td_target(step.rewards, onward, step.terminated, self.gamma)
        rows, actions = self.policy.rows(step.observations).tolist(), step.actions.tolist()
        # One at a time, since two envs may have made the same move.
        for row, action, target in zip(rows, actions, targets.tolist(), strict=True):
            table[row, action] += rate * (target - table[row, action])
        return True


class TabularQLearning(_Tabular):
    """Q′ = max Q(s′, ·): the values of the best policy, whatever it does while exploring."""

    def _onward(self, q: np.ndarray, next_actions: np.ndarray) -> np.ndarray:
        return q.max(axis=1)


class TabularSARSA(_Tabular):
    """Q′ = Q(s′, a′): the values of the policy that it follows, stumbles included."""

    def _onward(self, q: np.ndarray, next_actions: np.ndarray) -> np.ndarray:
        return q[np.arange(len(q)), next_actions]
