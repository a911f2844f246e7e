"""Any env as a ``Game``, so that the one loop plays it."""

from typing import Any

import gymnasium as gym
import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv

from agents.evaluation.references import Columns


class _Episodes:
    """Keeps the accounts of B envs, each of which owes some episodes.

    Args:
        env: What is played.
        owed: (B,).
        scales: What each env's rewards have been divided by, (B,).
        longest: The most steps of an episode, for an env that may have no time limit.

    Attributes:
        ended: The results of each episode that was owed, as it ends.
    """

    _observations: Any

    def __init__(self, env: Any, owed: np.ndarray, scales: np.ndarray, longest: float) -> None:
        self._env, self._owed, self._scales, self._longest = env, owed, scales, longest
        self._totals, self._steps = np.zeros(len(owed)), np.zeros(len(owed), int)
        self.ended: list[Columns] = []

    def live(self) -> np.ndarray:
        """All envs step together, until none owes an episode."""
        return np.arange(len(self._owed) if self._owed.any() else 0)

    def starts(self) -> np.ndarray:
        return self._steps == 0

    def observe(self, _live: np.ndarray) -> Any:
        return self._observations

    def action_masks(self) -> np.ndarray:
        return np.reshape(get_action_masks(self._env), (len(self._owed), -1))

    def _count(self, rewards: Any) -> None:
        self._totals += rewards * self._scales
        self._steps += 1
        if self._steps.max() > self._longest:
            raise ValueError(
                f"an episode took over {self._longest:,} steps; add a TimeLimit wrapper"
            )

    def _end(self, index: int, reward: float, truncated: bool, info: dict[str, Any]) -> None:
        if self._owed[index]:
            self._owed[index] -= 1
            results = {
                "total": self._totals[index],
                "truncated": truncated,
                "told": "is_success" in info,
                "success": bool(info.get("is_success", False)),
                "rewarded": not truncated and reward > 0,
            }
            self.ended.append({name: np.array([one]) for name, one in results.items()})
        self._totals[index] = self._steps[index] = 0


class OneEpisode(_Episodes):
    """That of a Gymnasium env's ``reset(seed=seed)``. Its observations have no batch axis."""

    def __init__(self, env: gym.Env, seed: int, scales: np.ndarray, longest: float) -> None:
        super().__init__(env, np.ones(1, int), scales, longest)
        self._observations, _ = env.reset(seed=seed)

    def advance(self, _live: np.ndarray, action: Any) -> None:
        # Toy-text envs look an action up in a dictionary, which a 0-d array cannot key.
        action = np.asarray(action).item() if np.ndim(action) == 0 else action
        self._observations, reward, terminated, truncated, info = self._env.step(action)
        self._count(float(reward))
        if terminated or truncated:
            self._end(0, reward, not terminated, info)


class SharedEpisodes(_Episodes):
    """Each env of a batch plays its share. Taking the first to end would favour short episodes."""

    def __init__(
        self, env: VecEnv, count: int, seed: int, scales: np.ndarray, longest: float
    ) -> None:
        super().__init__(env, (count + np.arange(env.num_envs)) // env.num_envs, scales, longest)
        env.seed(seed)
        self._observations = env.reset()

    def advance(self, _live: np.ndarray, actions: Any) -> None:
        self._observations, rewards, dones, infos = self._env.step(actions)
        self._count(rewards)
        for index in np.flatnonzero(dones).tolist():
            info = infos[index]
            self._end(index, rewards[index], info.get("TimeLimit.truncated", False), info)
