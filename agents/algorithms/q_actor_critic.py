"""The action-value actor-critic (Sutton, McAllester, Singh and Mansour, 2000)."""

from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from agents.algorithms.base import BatchedAlgorithm, Step
from agents.algorithms.sarsa import sarsa_loss
from agents.policies.mlp import MlpQCriticPolicy
from agents.policies.planning import QCriticPolicy, VINPolicy
from gridnav_env import checks

_POLICIES: dict[Any, type] = {
    **dict.fromkeys((VINPolicy, QCriticPolicy), QCriticPolicy),
    **dict.fromkeys(("MlpPolicy", ActorCriticPolicy, MlpQCriticPolicy), MlpQCriticPolicy),
}


def actor_loss(logits: Tensor, q: Tensor) -> Tensor:
    """−Σₐ π(a | s) Q(s, a), with Q held fixed. Both shapes are (B, A).

    Its gradient is the policy gradient E[Q(s, a) ∇ log π(a | s)], summed over the actions rather
    than sampled.
    """
    return -(logits.softmax(dim=1) * q.detach()).sum(dim=1).mean()


class QActorCritic(BatchedAlgorithm):
    """The critic learns Q(s, a) by SARSA, and the actor follows it.

    Args:
        policy: ``VINPolicy`` or ``"MlpPolicy"``. Its critic has one value for each action.
        env: The env, or a ``VecEnv``.
        learning_rate: A number or a schedule.
        n_steps: Steps of each env in an update.
        ent_coef: The weight of an entropy bonus, which keeps every action in the critic's view.
        **options: As for ``StepwiseAlgorithm``.
    """

    policy: QCriticPolicy

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | Schedule = 1e-3,
        n_steps: int = 16,
        ent_coef: float = 0.01,
        **options: Any,
    ) -> None:
        if policy not in _POLICIES:
            raise ValueError(f"QActorCritic needs VINPolicy or 'MlpPolicy'; got {policy!r}")
        self.ent_coef = checks.number("ent_coef", ent_coef, 0)
        super().__init__(_POLICIES[policy], env, n_steps, learning_rate=learning_rate, **options)

    def loss(self, batch: Step) -> Tensor:
        with torch.no_grad():
            _, ahead = self.policy.logits_and_q(self._tensor(batch.next_observations))
            next_q = self._chosen(ahead, batch.next_actions)
        logits, q = self.policy.logits_and_q(self._tensor(batch.observations))
        rewards, terminated = self._tensor(batch.rewards), self._tensor(batch.terminated)
        critic = sarsa_loss(self._chosen(q, batch.actions), rewards, next_q, terminated, self.gamma)
        entropy = -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1).mean()
        return critic + actor_loss(logits, q) - self.ent_coef * entropy
