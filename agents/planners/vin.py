"""The Value Iteration Network (Tamar, Wu, Thomas, Levine and Abbeel, 2016)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from agents.ops.value_iteration import ValueIteration
from agents.planners.base import MAX_ITERATIONS, LocalNet, Planner, Schooling, uniform, width
from agents.planners.symmetry import TAPS, Shared, fixed, per_move
from gridnav_env import checks
from gridnav_env.grid import WALLS, offsets

import os
X = lambda name, default: float(os.environ.get(name, default))


class VIModule(nn.Module):
    """The learned 3×3 kernels of ``ValueIteration``.

    With an aligned start, channel a's value kernel begins as a discounted shift to move a's
    neighbour. Every weight stays free to change.
    """

    def __init__(
        self, moves: int, rewards: int, channels: int, aligned: bool, symmetric: bool
    ) -> None:
        super().__init__()
        axis = per_move(moves, channels)
        on_reward = uniform(channels, rewards, 9, fan_in=9 * rewards)
        on_value = uniform(channels, 1, 9, fan_in=9) * X("VINIT", 0.3)
        if aligned:
            on_value.zero_()
            on_value[range(moves), 0, (offsets(moves) + 1) @ (3, 1)] = X("GAMMA", 0.9)
        self.on_reward = Shared(on_reward, [axis, fixed(rewards), TAPS], symmetric)
        # An error in these weights compounds over K steps, so they move slowly.
        self.on_value = Shared(on_value, [axis, fixed(1), TAPS], symmetric, pace=X("PACE", 0.2))

    def forward(self, reward: Tensor, cells: np.ndarray, iterations: int) -> Tensor:
        """Q (N, C) at the cells, from a reward map (B, H, W, R)."""
        kernels = self.on_reward().unflatten(2, (3, 3)), self.on_value().unflatten(2, (3, 3))
        return ValueIteration(reward.shape[:3], cells, iterations)(reward, *kernels)


class VIN(Planner):
    """A learned reward map, K steps of learned value iteration, and a linear read-out of Q.

    Args:
        shape: As for ``Planner``.
        moves: As for ``Planner``.
        iterations: K. By default rows + cols of the map observed.
        init: ``"aligned"`` hints at where moves lead; ``"random"``, as in the paper, does not.
        symmetric: Whether weights are shared among rotations and mirror images.
        hidden: The reward net's channels.
        reward_channels: The reward map's channels.
        channels: C, the channels of Q.
    """

    schooling = Schooling(steps=2000, rate=0.01, grow=True)
    extra_rewards = 0

    def __init__(
        self,
        shape: tuple[int, int, int],
        moves: int,
        iterations: int | None = None,
        init: str = "aligned",
        symmetric: bool = True,
        hidden: int = 150,
        reward_channels: int = 1,
        channels: int = 10,
    ) -> None:
        super().__init__(shape, moves)
        if iterations is not None:
            checks.whole("iterations", iterations, 1, MAX_ITERATIONS)
        self.iterations = iterations
        self.aligned = checks.one_of("init", init, ("aligned", "random")) == "aligned"
        self.symmetric = checks.one_of("symmetric", symmetric, (False, True))
        rewards, channels = width("reward_channels", reward_channels), width("channels", channels, moves)
        self.reward_net = LocalNet(shape[0], hidden, fixed(rewards), symmetric)
        self.module = VIModule(moves, rewards + self.extra_rewards, channels, self.aligned, symmetric)
        start = torch.eye(moves, channels) if self.aligned else uniform(moves, channels, fan_in=channels)
        axes = [per_move(moves, moves), per_move(moves, channels)]
        self.read_out = Shared(start, axes, symmetric, pace=X("RPACE", 1))

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        walls = maps[:, WALLS]
        framed = walls[:, :: walls.shape[1] - 1 or 1].all((1, 2))
        framed &= walls[:, :, :: walls.shape[2] - 1 or 1].all((1, 2))
        if framed.all():
            return self._plan(maps, cells)
        # Zero padding would look like open floor, so a map with no border is given one.
        index, row, col = np.unravel_index(cells, walls.shape)
        bordered = np.pad(maps, ((0, 0), (0, 0), (1, 1), (1, 1)))
        bordered[:, WALLS] = np.pad(walls, ((0, 0), (1, 1), (1, 1)), constant_values=1)
        moved = np.ravel_multi_index((index, row + 1, col + 1), bordered[:, WALLS].shape)
        plan = self._plan(bordered, moved)
        if framed.any():
            plan = self._plan(maps, cells).where(self.tensor(framed[index, None]) > 0, plan)
        return plan

    def _plan(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        q = self.q_values(maps, cells)
        return torch.cat([linear(q, self.read_out()), q.amax(dim=1, keepdim=True)], dim=1)

    def q_values(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        """The last Q (N, C), at the cells: the paper's attention."""
        return self.module(self.reward_net(maps), cells, self.iterations or sum(maps.shape[2:]))

    def reward_map(self, maps: np.ndarray) -> Tensor:
        """R, with its channels weighted and signed by their mean effect on Q."""
        reward = self.reward_net(maps)
        effect = self.module.on_reward()[: self.moves, : reward.shape[-1]].sum(dim=2).mean(dim=0)
        return reward @ effect
