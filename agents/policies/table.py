"""A Q-table as a policy."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from agents.policies.base import Abilities, GridPolicy, Insight
from agents.policies.planes import Planes, known_motion


class TablePolicy(GridPolicy):
    """Acts greedily on a table (H, W, A), or (O, H, W, A). It reads only the agent's state."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Any = None
    ) -> None:
        super().__init__(observation_space, action_space)
        motion = known_motion(action_space, None)
        self.planes = Planes.of(observation_space, motion.pose_planes)
        self._shape = motion.poses, *self.planes.shape[1:], motion.actions
        table = torch.zeros(self._shape, dtype=torch.float64).squeeze(0)
        self.q = nn.Parameter(table, requires_grad=False)

    @property
    def abilities(self) -> Abilities:
        return Abilities(knows_every_state=True, one_task=True, values_are_returns=True)

    @property
    def table(self) -> np.ndarray:
        """The live table, with a row for each state: (O × H × W, A)."""
        return self.q.numpy().reshape(-1, self._shape[-1])

    def rows(self, observations: np.ndarray) -> np.ndarray:
        """Each observation's row in ``table``."""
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
