"""A Q-table as a policy."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from agents.policies.base import Abilities, GridPolicy, Insight
from agents.policies.planes import Planes, count_actions, known_motion


class TablePolicy(GridPolicy):
    """Acts greedily on a table of Q-values.

    For planes it reads only the agent's state, and the table is (H, W, A) or (O, H, W, A). For any
    env with ``Discrete`` observations it is (states, A).
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Any = None
    ) -> None:
        super().__init__(observation_space, action_space)
        self._numbered = isinstance(observation_space, spaces.Discrete)
        actions = count_actions(action_space)
        if isinstance(observation_space, spaces.Discrete):
            self._shape: tuple[int, ...] = 1, int(observation_space.n), actions
            self._first = int(observation_space.start)
        else:
            Planes.of(observation_space, 0)  # An env that is no grid is told that first.
            motion = known_motion(action_space, None)
            self.planes = Planes.of(observation_space, motion.pose_planes)
            self._shape = motion.poses, *self.planes.shape[1:], actions
        table = torch.zeros(self._shape, dtype=torch.float64).squeeze(0)
        self.q = nn.Parameter(table, requires_grad=False)

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            knows_every_state=not self._numbered, one_task=True, values_are_returns=True
        )

    def describe_spaces(self) -> dict[str, Any]:
        if self._numbered:
            return {"states": self._shape[1], "actions": self._shape[2]}
        return super().describe_spaces()

    def predict(
        self, observation: Any, state: Any = None, *_: Any, **__: Any
    ) -> tuple[np.ndarray, Any]:
        """SB3's ``predict``."""
        if not self._numbered:
            return super().predict(observation, state)
        numbers = np.asarray(observation)
        if numbers.dtype.kind not in "iu" or not 0 <= self.rows(numbers).min() <= self.rows(
            numbers
        ).max() < len(self.q):
            raise ValueError(
                f"observations must be in {self.observation_space}; got {observation!r}"
            )
        return self.table[self.rows(numbers)].argmax(axis=1).reshape(numbers.shape), state

    @property
    def table(self) -> np.ndarray:
        """The live table, with a row for each state: (O × H × W, A)."""
        return self.q.numpy().reshape(-1, self._shape[-1])

    def rows(self, observations: np.ndarray) -> np.ndarray:
        """Each observation's row in ``table``."""
        if self._numbered:
            return observations.reshape(-1) - self._first
        maps, states = self.planes.take_apart(self.planes.as_batch(observations))
        return self.planes.flat(states, maps)

    def _act(self, batch: np.ndarray, deterministic: bool) -> np.ndarray:
        return self.table[self.rows(batch)].argmax(axis=1)

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        best = self.table.reshape(self._shape).argmax(axis=-1)
        return np.repeat(best[None], len(observations), axis=0)

    def inspect(self, observation: np.ndarray) -> Insight:
        q = self.table.reshape(self._shape)
        return Insight.of(None, q.max(axis=-1), q)
