"""What every planner is, and the local net that several of them begin with."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from agents.planners.patches import distinct_patches
from agents.planners.symmetry import TAPS, Shared, fixed, oriented
from gridnav_env import checks
from gridnav_env.grid import GOAL

MAX_WIDTH = 4096
MAX_ITERATIONS = 2**16


class Schooling(NamedTuple):
    """How a planner is best imitated. ``pretrain`` takes its defaults from here.

    Attributes:
        steps: Gradient steps.
        rate: The peak of the one-cycle learning rate.
        maps: Fresh maps a step.
        cells: Labelled cells a map; None for every reachable one.
        grow: Whether to begin on smaller maps.
        vary: Whether to mix in maps of every layout.
    """

    steps: int
    rate: float
    maps: int = 32
    cells: int | None = None
    grow: bool = False
    vary: bool = False


class Lesson(NamedTuple):
    """Maps, and what the teacher does at some of their cells.

    Attributes:
        maps: (B, P − 1, H, W), without the agent.
        cells: Flat indices into (B, H, W), shape (N,).
        right: The moves that count as right, (N, A) bool.
        distance: The length of the teacher's route from each cell, (N,); NaN if unknown.
        ends: Where the teacher stops on each map, as flat indices, (B,).
    """

    maps: np.ndarray
    cells: np.ndarray
    right: np.ndarray
    distance: np.ndarray
    ends: np.ndarray


class Planner(nn.Module):
    """Maps walls, goal and terrain to a choice of move at any cell.

    It sees neither the agent's position nor the rules. A subclass implements ``forward``.

    Args:
        shape: The (P, H, W) of the maps that it trains on: an observation without the agent.
        moves: A, 4 or 8.
    """

    schooling: ClassVar[Schooling]
    plans_whole_map: ClassVar[bool] = True
    """Whether reading every cell costs little more than reading one."""
    has_cpu_kernel: ClassVar[bool] = False
    value_is_free: ClassVar[bool] = True
    """Whether its value output has no part in planning, and so can learn returns for DQN."""
    any_size: ClassVar[bool] = True
    """Whether it takes maps of other sizes than it trained on."""

    def __init__(self, shape: tuple[int, int, int], moves: int) -> None:
        super().__init__()
        self.shape, self.moves = shape, moves
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def forward(self, maps: np.ndarray, cells: np.ndarray) -> Tensor:
        """Plans on maps (B, P, H, W), int8, and reads the cells (N,), flat indices into (B, H, W).

        Returns:
            A score for each move, and then the cell's value in the planner's own units: (N, A + 1).
            ``logits`` scales the scores.
        """
        raise NotImplementedError

    def logits(self, plan: Tensor) -> Tensor:
        """The policy's logits (N, A), from what ``forward`` returned."""
        return plan[:, :-1] * self.log_sharpness.exp()

    def study(self, lesson: Lesson) -> tuple[Tensor, Tensor | float]:
        """``forward`` on a lesson, and any loss that the planner adds to the cross-entropy."""
        return self(lesson.maps, lesson.cells), 0.0

    def reward_map(self, maps: np.ndarray) -> Tensor | None:
        """The learned reward (B, H, W), if the planner has one."""
        return None

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array as floats on the planner's device."""
        return torch.from_numpy(array).to(self.log_sharpness)


def width(name: str, value: Any, least: int = 1) -> int:
    """Checks a layer's width."""
    return checks.whole(name, value, least, MAX_WIDTH)


def uniform(*shape: int, fan_in: int) -> Tensor:
    """Initial weights, as torch draws them for its own layers."""
    return (2 * torch.rand(shape) - 1) / fan_in**0.5


class LocalNet(nn.Module):
    """A 3×3 convolution, ReLU and a 1×1 convolution, computed once for each distinct patch.

    Args:
        planes: P.
        hidden: The channels between the two convolutions.
        outputs: How the symmetries permute the output channels.
        symmetric: Whether to share weights among the symmetries.
        goal_gain: What multiplies the goal plane, which has one mark among many walls.
    """

    gain: Tensor

    def __init__(
        self,
        planes: int,
        hidden: int,
        outputs: np.ndarray,
        symmetric: bool,
        goal_gain: float = 10.0,
    ) -> None:
        super().__init__()
        units, fan_in = oriented(width("hidden", hidden)), 9 * planes
        first = uniform(hidden, planes, 9, fan_in=fan_in)
        self.first = Shared(first, [units, fixed(planes), TAPS], symmetric)
        self.bias = Shared(uniform(hidden, fan_in=fan_in), [units], symmetric)
        last = uniform(outputs.shape[1], hidden, fan_in=hidden)
        self.last = Shared(last, [outputs, units], symmetric)
        gain = torch.ones(planes, 1)
        gain[GOAL] = goal_gain
        self.register_buffer("gain", gain, persistent=False)

    def on_patches(self, patches: np.ndarray) -> Tensor:
        """The output (U, outputs) for patches (U, P, 9)."""
        inputs = torch.from_numpy(patches).flatten(1).to(self.gain)
        hidden = linear(inputs, (self.first() * self.gain).flatten(1), self.bias())
        return linear(hidden.relu_(), self.last())

    def forward(self, maps: np.ndarray) -> Tensor:
        """The output at every cell of maps (B, P, H, W). Shape (B, H, W, outputs)."""
        patches, kinds = distinct_patches(maps)
        table = self.on_patches(patches)
        index = torch.from_numpy(kinds).to(table.device, torch.long).view(-1, 1)
        return table.gather(0, index.expand(-1, table.shape[1])).view(*kinds.shape, -1)
