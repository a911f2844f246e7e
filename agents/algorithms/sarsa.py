"""Deep SARSA (Rummery and Niranjan, 1994)."""

from typing import Any

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor

from agents.algorithms.base import BatchedAlgorithm, Step, td_target
from agents.algorithms.exploration import EpsilonGreedy


def sarsa_loss(
    q: Tensor, rewards: Tensor, next_q: Tensor, terminated: Tensor, gamma: float
) -> Tensor:
    """½ [r + γ Q(s′, a′) − Q(s, a)]², with the target held fixed. All shapes are (B,)."""
    return 0.5 * (td_target(rewards, next_q.detach(), terminated, gamma) - q).square().mean()


class SARSA(EpsilonGreedy, BatchedAlgorithm):
    """Learns the Q-values of its own ε-greedy policy, with no replay and no target network.

    Args:
        policy: ``VINQPolicy``, ``"MlpPolicy"``, or any policy of SB3's DQN.
        env: The env, or a ``VecEnv``.
        learning_rate: A number or a schedule.
        n_steps: Steps of each env in an update.
        exploration_initial_eps: ε at first.
        exploration_final_eps: ε after ``exploration_fraction`` of the training.
        **options: As for ``StepwiseAlgorithm``.
    """

    policy: DQNPolicy
    policy_aliases = DQN.policy_aliases

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | Schedule = 1e-3,
        n_steps: int = 16,
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = 0.02,
        **options: Any,
    ) -> None:
        exploration = exploration_initial_eps, exploration_final_eps
        super().__init__(
            policy, env, *exploration, learning_rate=learning_rate, n_steps=n_steps, **options
        )

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, DQNPolicy):
            raise ValueError(
                f"SARSA learns Q-values; use VINQPolicy, not {self.policy_class.__name__}"
            )
        super()._setup_model()

    def loss(self, batch: Step) -> Tensor:
        q = self._chosen(self.policy.q_net(self._tensor(batch.observations)), batch.actions)
        with torch.no_grad():
            ahead = self.policy.q_net(self._tensor(batch.next_observations))
        next_q = self._chosen(ahead, batch.next_actions)
        rewards, terminated = self._tensor(batch.rewards), self._tensor(batch.terminated)
        return sarsa_loss(q, rewards, next_q, terminated, self.gamma)
