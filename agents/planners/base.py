"""What every planner is."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL

HORIZON = 8
"""T: how many steps ahead movers are forecast."""

Paces = dict[nn.Parameter, Tensor | float]
"""For some parameters, what multiplies an optimiser's step in each entry."""


class ImitationConfig(NamedTuple):
    """How a planner is best imitated. ``pretrain`` takes its defaults from here.

    Attributes:
        steps: Gradient steps.
        rate: The peak of the one-cycle learning rate.
        maps: Maps in a batch.
        states: Labelled states a map; None for every reachable one.
        grow: Whether to begin on smaller maps.
        vary: Whether to mix in maps of every layout.
    """

    steps: int
    rate: float
    maps: int = 32
    states: int | None = None
    grow: bool = False
    vary: bool = False


class Batch(NamedTuple):
    """Maps, and what the teacher does at some of their states.

    Attributes:
        maps: (B, P, H, W), int8.
        states: Flat indices into (B, O, H, W), shape (N,).
        right: The actions that count as right, (N, A) bool.
        distance: The length of the teacher's route from each state, (N,); NaN if unknown.
        future: Among movers, their planes after each of the next steps, (B, T, 4, H, W); −1 where
            that is unknown.
    """

    maps: np.ndarray
    states: np.ndarray
    right: np.ndarray
    distance: np.ndarray
    future: np.ndarray | None = None


class Planner(nn.Module):
    """Maps walls, goal and terrain to a choice of action in any state.

    It sees neither the agent's position nor the rules. A subclass implements ``forward``.

    Args:
        shape: The (P, H, W) of the maps that it trains on.
        motion: Its O poses and A actions.
    """

    imitation: ImitationConfig
    plans_whole_map: ClassVar[bool] = True
    """Whether reading every state costs little more than reading one."""
    has_cpu_kernel: ClassVar[bool] = False
    value_is_free: ClassVar[bool] = True
    """Whether its value output has no part in planning, and so can learn returns for DQN."""
    learns_context: ClassVar[bool] = False
    """Whether it is a ``Converged``, which can also learn a taste or what fog hides."""
    any_size: ClassVar[bool] = True
    """Whether it takes maps of other sizes than it trained on."""

    def __init__(self, shape: tuple[int, int, int], motion: Motion) -> None:
        super().__init__()
        self.shape, self.poses, self.actions = shape, motion.poses, motion.actions
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        """Plans on maps, and reads the plans at some states.

        Args:
            maps: (B, P, H, W), as int8 if they are binary and as floats otherwise.
            states: Flat indices into (B, O, H, W), shape (N,).

        Returns:
            A score for each action, and then the state's value in the planner's own units:
            (N, A + 1). ``logits`` scales the scores. Only a free value needs a gradient.
        """
        raise NotImplementedError

    def logits(self, plans: Tensor) -> Tensor:
        """The policy's logits (N, A), from what ``forward`` returned."""
        return plans[:, :-1] * self.log_sharpness.exp()

    def forward_with_loss(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor | float]:
        """``forward`` for imitation, and any loss that the planner adds to the cross-entropy.

        ``progress`` runs from 0 to 1 through the training.
        """
        return self.on_arrays(batch.maps, batch.states), 0.0

    def anchor(self) -> None:
        """Fixes whatever it knows that reinforcement learning could only spoil."""

    def adjustable_options(self) -> dict[str, Any]:
        """The options that are attributes, and so may have changed since it was built."""
        return {}

    def set_options(self, options: dict[str, Any]) -> None:
        """Changes some of those."""
        vars(self).update(options)

    def parameters_to_fine_tune(self) -> list[nn.Parameter]:
        """Those that reinforcement learning may change."""
        return list(self.parameters())

    def paces(self, slow: float) -> Paces:
        """How it learns from rewards alone. ``slow`` is for weights that it seldom needs."""
        return {}

    def options_to_see(self, steps: int) -> dict[str, int]:
        """The options that must change for it to see along routes of so many steps."""
        return {}

    def move_costs(self, maps: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """If it takes the cheapest route by costs that hold for any goal, those for a search.

        Returns:
            Each move's cost and whether it is open, both (U, A), and each cell's row (B, H, W).
        """
        return None

    def reward_map(self, maps: Tensor) -> Tensor | None:
        """The learned reward (B, H, W), if the planner has one."""
        return None

    def forecast(self, maps: Tensor) -> Tensor | None:
        """The chance of a mover of each heading after each step (B, T, 4, H, W), if it has one."""
        return None

    def on_arrays(self, maps: np.ndarray, states: np.ndarray) -> Tensor:
        """``forward`` on NumPy arrays."""
        return self(self.on_device(maps), self.on_device(states))

    def on_device(self, array: np.ndarray) -> Tensor:
        """An array as a tensor on the planner's device."""
        tensor, like = torch.from_numpy(array), self.log_sharpness
        return tensor if like.is_cpu else tensor.to(like.device)

    def floats(self, values: np.ndarray | Tensor) -> Tensor:
        """Values in the planner's precision, on its device."""
        like = self.log_sharpness
        return torch.as_tensor(values, dtype=like.dtype, device=like.device)

    def with_goal_gain(self, maps: Tensor, gain: float) -> Tensor:
        """Maps as floats, with a higher goal: it is one mark among many walls."""
        gains = [gain if plane == GOAL else 1.0 for plane in range(self.shape[0])]
        return self.floats(maps) * self.log_sharpness.new_tensor(gains)[:, None, None]

    def unravel(self, maps: Tensor, states: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The map, pose, row and column of each state."""
        rows, cols = maps.shape[2:]
        plane = states // (rows * cols)
        return plane // self.poses, plane % self.poses, states // cols % rows, states % cols

    def for_poses(self, outputs: Tensor, poses: Tensor) -> Tensor:
        """Of outputs for every pose (N, O × (A + 1)), those for the given ones (N,)."""
        if self.poses == 1:
            return outputs
        each = torch.arange(outputs.shape[0], device=outputs.device)
        return outputs.unflatten(1, (self.poses, -1))[each, poses]

    def replan(self, maps: np.ndarray, states: np.ndarray, memory: Memory) -> np.ndarray | None:
        """``forward`` at one state (B, 3) of each map, if it has a short way as maps change."""
        return None


class Memory(Protocol):
    """What is kept from one step to the next, until its ``sources`` or the maps' form change."""

    def tables(
        self, sources: list[nn.Module], plan: Callable[[np.ndarray], np.ndarray], maps: np.ndarray
    ) -> list[np.ndarray]:
        """What ``plan`` makes of each map, a row to a state."""

    def notes(self, sources: list[nn.Module], maps: np.ndarray) -> list[Any]:
        """A list to keep anything else in."""
