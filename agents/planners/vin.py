"""The Value Iteration Network (Tamar, Wu, Thomas, Levine and Abbeel, 2016)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from agents.layers.value_iteration import ValueIteration
from agents.planners.base import MAX_ITERATIONS, LocalNet, Planner, Schooling, uniform, width
from agents.planners.symmetry import TAPS, Shared, fixed, per_move
from gridnav_env import checks
from gridnav_env.grid import WALLS, offsets

_DISCOUNT = 0.97
_MAX_HISTORY = 2**29
"""The backward pass keeps eight bytes for each cell and step of a map."""


class VIModule(nn.Module):
    """The learned 3×3 kernels of ``ValueIteration``. ``VIN`` describes the arguments."""

    def __init__(
        self, moves: int, rewards: int, channels: int, aligned: bool, symmetric: bool, convex: bool
    ) -> None:
        super().__init__()
        axis, self.convex = per_move(moves, channels), convex
        on_reward = uniform(channels, rewards, 9, fan_in=9 * rewards)
        on_value = uniform(channels, 1, 9, fan_in=9) * (9 if convex else 1)
        if aligned:
            neighbours = range(moves), 0, (offsets(moves) + 1) @ (3, 1)
            on_reward *= 0.1
            on_reward[:, 0] = on_value[:] = 0
            on_reward[neighbours], on_value[neighbours] = 1, 7 if convex else _DISCOUNT
        self.on_reward = Shared(on_reward, [axis, fixed(rewards), TAPS], symmetric)
        # An error in a shift compounds over K steps, so aligned kernels move slowly.
        pace = 3 if convex else 0.05 if aligned else 1
        self.on_value = Shared(on_value, [axis, fixed(1), TAPS], symmetric, pace)

    def forward(self, reward: Tensor, cells: np.ndarray, iterations: int) -> Tensor:
        """Q (N, C) at the cells, from a reward map (B, H, W, R)."""
        on_value = _DISCOUNT * self.on_value().softmax(dim=2) if self.convex else self.on_value()
        kernels = self.on_reward().unflatten(2, (3, 3)), on_value.unflatten(2, (3, 3))
        return ValueIteration(reward.shape[:3], cells, iterations)(reward, *kernels)


Level = Callable[[int], tuple[LocalNet, VIModule]]
"""Builds a reward net and a VI module that takes so many further reward channels."""


class VIN(Planner):
    """A learned reward map, K steps of learned value iteration, and a linear read-out of Q.

    Args:
        shape: As for ``Planner``.
        moves: As for ``Planner``.
        iterations: K. By default rows + cols of the map observed.
        init: ``"aligned"`` hints at where moves lead: channel a begins as the reward and the
            discounted value of move a's neighbour, and the read-out as the identity. Every weight
            stays free. ``"random"``, as in the paper, gives no such hint.
        symmetric: Whether weights are shared among rotations and mirror images.
        convex: Whether each value kernel is a discounted probability distribution, as in true
            value iteration. It helps a random start to find the shifts.
        hidden: The reward net's channels.
        reward_channels: The reward map's channels.
        channels: C, the channels of Q.
    """

    schooling = Schooling(steps=3000, rate=0.02, maps=16, grow=True)
    has_cpu_kernel, value_is_free = True, False

    def __init__(
        self,
        shape: tuple[int, int, int],
        moves: int,
        iterations: int | None = None,
        init: str = "aligned",
        symmetric: bool = True,
        convex: bool = False,
        hidden: int = 150,
        reward_channels: int = 1,
        channels: int = 10,
    ) -> None:
        super().__init__(shape, moves)
        if iterations is not None:
            checks.whole("iterations", iterations, 1, MAX_ITERATIONS)
        if (iterations or shape[1] + shape[2]) * shape[1] * shape[2] > _MAX_HISTORY:
            raise ValueError(
                f"a VIN trains with at most {_MAX_HISTORY:,} cells × iterations, and a size of "
                f"{shape[1:]} is past that; lower one of them, or use the converged planner"
            )
        self.iterations = iterations
        aligned = checks.one_of("init", init, ("aligned", "random")) == "aligned"
        checks.one_of("symmetric", symmetric, (False, True))
        checks.one_of("convex", convex, (False, True))
        rewards = width("reward_channels", reward_channels)
        channels = width("channels", channels, least=moves)

        def level(extra_rewards: int) -> tuple[LocalNet, VIModule]:
            module = VIModule(moves, rewards + extra_rewards, channels, aligned, symmetric, convex)
            reward_net = LocalNet(shape[0], hidden, fixed(rewards), symmetric)
            reward_net.last.free.data *= 0.1 if aligned else 1
            return reward_net, module

        self._build(level)
        start = torch.eye(moves, channels) if aligned else uniform(moves, channels, fan_in=channels)
        axes = [per_move(moves, moves), per_move(moves, channels)]
        self.read_out = Shared(start, axes, symmetric, pace=0.2 if aligned else 1)
        self.log_sharpness.data += 1.5 * aligned

    def _build(self, level: Level) -> None:
        self.reward_net, self.module = level(0)

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        walls = maps[:, WALLS]
        framed: Any = walls[:, :: walls.shape[1] - 1 or 1].all((1, 2))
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
