"""REINFORCE (Williams, 1992), with or without a learned baseline."""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from agents.algorithms.base import Step, StepwiseAlgorithm
from gridnav_env import checks


class Episodes(NamedTuple):
    """The steps of whole episodes, each with the return that followed it."""

    observations: np.ndarray
    actions: np.ndarray
    returns: np.ndarray


def returns_to_go(rewards: np.ndarray, done: np.ndarray, gamma: float) -> np.ndarray:
    """Gₜ = rₜ + γ Gₜ₊₁ within each episode, over (T, B). Nothing is ever bootstrapped."""
    returns, following = np.empty_like(rewards), np.zeros_like(rewards[0])
    for time in reversed(range(len(rewards))):
        returns[time] = following = rewards[time] + gamma * following * ~done[time]
    return returns


def policy_loss(log_probs: Tensor, returns: Tensor, baseline: Tensor | float) -> Tensor:
    """−(Gₜ − b(sₜ)) log π(aₜ | sₜ), with the baseline held fixed, summed over the steps (N,)."""
    return -((returns - baseline).detach() * log_probs).sum()


class REINFORCE(StepwiseAlgorithm):
    """Follows the gradient of whole-episode returns.

    An update takes each env's next ``n_episodes`` episodes, however long they are; keeping the
    first to finish would favour short ones. What an env plays while it waits for the rest is
    dropped.

    Args:
        policy: ``VINPolicy``, ``"MlpPolicy"``, or any of SB3's actor-critic policies.
        env: The env, or a ``VecEnv``.
        learning_rate: A number or a schedule.
        n_episodes: Episodes of each env in an update.
        baseline: Whether to subtract a learned state value from the return.
        ent_coef: The weight of an entropy bonus.
        **options: As for ``StepwiseAlgorithm``.
    """

    policy: ActorCriticPolicy
    policy_aliases = PPO.policy_aliases

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | Schedule = 1e-3,
        n_episodes: int = 8,
        baseline: bool = True,
        ent_coef: float = 0.0,
        **options: Any,
    ) -> None:
        self.n_episodes = checks.whole("n_episodes", n_episodes, 1)
        self.baseline = checks.one_of("baseline", baseline, (False, True))
        self.ent_coef = checks.number("ent_coef", ent_coef, 0)
        super().__init__(policy, env, learning_rate, **options)

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, ActorCriticPolicy):
            raise ValueError(
                f'REINFORCE needs VINPolicy or "MlpPolicy", not {self.policy_class.__name__}'
            )
        super()._setup_model()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_finished"]

    def _begin(self, mid_episode: bool | np.ndarray) -> None:
        self._steps: list[tuple[np.ndarray, ...]] = []
        # An episode that is under way began under an older policy, so −1 leaves it out.
        self._finished = np.zeros(self.n_envs, int) - mid_episode

    def _learn(self, step: Step) -> bool:
        wanted = (self._finished >= 0) & (self._finished < self.n_episodes)
        kept = step.observations[wanted]
        self._steps.append((kept, step.actions, step.rewards, step.done, wanted))
        self._finished += step.done
        if self._finished.min() < self.n_episodes:
            return False
        seen, *columns = zip(*self._steps, strict=True)
        actions, rewards, done, wanted = map(np.array, columns)
        returns = returns_to_go(rewards, done, self.gamma)
        self._descend(Episodes(np.concatenate(seen), actions[wanted], returns[wanted]))
        self._begin(mid_episode=~step.done)
        return True

    def loss(self, batch: Episodes) -> Tensor:
        """What an update descends, for each episode on average."""
        observations, actions, returns = map(self._tensor, batch)
        values, log_probs, entropy = self.policy.evaluate_actions(observations, actions)
        assert entropy is not None
        values = values.view(-1)
        loss = policy_loss(log_probs, returns, values if self.baseline else 0.0)
        if self.baseline:
            loss = loss + 0.5 * (returns - values).square().sum()
        return (loss - self.ent_coef * entropy.sum()) / (self.n_episodes * self.n_envs)
