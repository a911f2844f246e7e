"""Encoders, which describe each cell of a map, and the small net that turns that into numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from agents.layers.cells import Cells
from agents.layers.operators import is_traced
from agents.planners.base import Paces
from agents.planners.patches import MAX_PLANES, distinct_patches
from agents.planners.symmetry import CENTRE, ORIENTATIONS, TAPS, Shared, fixed, oriented
from gridnav_env import checks
from gridnav_env.grid import AGENT, GOAL, WALLS

MAX_WIDTH = 4096
_FAINT = 1e-4


def width(name: str, value: Any, least: int = 1) -> int:
    """Checks a layer's width."""
    return checks.whole(name, value, least, MAX_WIDTH)


def uniform(*shape: int, fan_in: int) -> Tensor:
    """Initial weights, as torch draws them for its own layers."""
    return (2 * torch.rand(shape) - 1) / fan_in**0.5


class Encoder(nn.Module):
    """Maps (B, P, H, W) to ``Cells``. A subclass implements ``forward``.

    Attributes:
        shape: A row's layout, as (channels, taps).
        taps: How the grid's symmetries permute the taps; None if they do more to a row than that.
        goal: Which channel shows the goal, if any.
    """

    shape: tuple[int, int]
    taps: np.ndarray | None = None
    goal: int | None = None


class PatchEncoder(Encoder):
    """Describes a cell by its 3×3 patch. Beyond the edge there is wall.

    Binary maps, given as int8, have few distinct patches, and those get one row each.
    """

    taps, goal = TAPS, GOAL

    def __init__(self, planes: int) -> None:
        super().__init__()
        self.shape = planes, 9

    def forward(self, maps: Tensor) -> Cells:
        if maps.dtype == torch.int8 and maps.shape[1] <= MAX_PLANES and not is_traced():
            found = distinct_patches(maps.contiguous().numpy(force=True))
            return Cells(*(torch.from_numpy(one).to(maps.device) for one in found))
        framed, (rows, cols) = walled_in(maps), maps.shape[2:]
        corners = [(top, left) for top in range(3) for left in range(3)]
        taps = [framed[:, :, top : top + rows, left : left + cols] for top, left in corners]
        return Cells.from_planes(torch.stack(taps, dim=2).flatten(1, 2))


def walled_in(maps: Tensor) -> Tensor:
    """Maps (B, P, H, W) with a ring of wall around them."""
    ring = 1, 1, 1, 1
    return torch.cat([pad(maps[:, : WALLS + 1], ring, value=1), pad(maps[:, WALLS + 1 :], ring)], 1)


class ExtractorEncoder(Encoder):
    """A user's SB3 features extractor, from observations to planes (B, ``features_dim``, H, W).

    One plan serves every state, so the agent's plane is blank, and so are some last ones: those of
    its pose, and of movers, which are forecast apart.
    """

    def __init__(self, extractor: Any, last_planes: int) -> None:
        super().__init__()
        self.extractor, self._last_planes = extractor, last_planes
        self.shape = extractor.features_dim, 1

    def forward(self, maps: Tensor) -> Cells:
        maps = maps if maps.is_floating_point() else maps.float()
        blank = torch.zeros_like(maps[:, :1])
        parts = maps[:, :AGENT], blank, maps[:, AGENT:], *[blank] * self._last_planes
        planes = self.extractor(torch.cat(parts, dim=1))
        if planes.shape != (wanted := (maps.shape[0], self.shape[0], *maps.shape[2:])):
            raise ValueError(
                f"a planner needs features for each cell, of shape {wanted}; "
                f"{type(self.extractor).__name__} gave {tuple(planes.shape)}; use padded "
                "convolutions, and do not flatten them"
            )
        return Cells.from_planes(planes)


class LocalNet(nn.Module):
    """Two linear layers and a ReLU, on an encoder's rows. On patches it is a convolution.

    Args:
        encoder: Whose rows it reads.
        hidden: The width between the two layers.
        outputs: How the symmetries permute the outputs.
        symmetric: Whether to share weights among the symmetries, if the encoder allows it.
        goal_gain: What multiplies the goal's plane, which has one mark among many walls.
    """

    gain: Tensor
    own_pace: Tensor | None

    def __init__(
        self,
        encoder: Encoder,
        hidden: int,
        outputs: np.ndarray,
        symmetric: bool,
        goal_gain: float = 10.0,
    ) -> None:
        super().__init__()
        (channels, taps), symmetric = encoder.shape, symmetric and encoder.taps is not None
        units, fan_in = oriented(width("hidden", hidden)), channels * taps
        axes = [units, fixed(channels), fixed(taps) if encoder.taps is None else encoder.taps]
        self.first = Shared(uniform(hidden, fan_in, fan_in=fan_in), axes, symmetric)
        self.bias = Shared(uniform(hidden, fan_in=fan_in), [units], symmetric)
        last = uniform(outputs.shape[1], hidden, fan_in=hidden)
        self.last = Shared(last, [outputs, units], symmetric)
        gain = torch.ones(channels, taps)
        if encoder.goal is not None:
            gain[encoder.goal] = goal_gain
        self.register_buffer("gain", gain.flatten(), persistent=False)
        self.register_buffer("own_pace", None, persistent=False)

    def focus(self, strengths: list[float]) -> None:
        """Makes a net on patches begin from the cell itself, with hidden units for each plane.

        It can then learn what one plane pays without moving another's reward. The goal begins by
        paying nothing.

        Args:
            strengths: How strongly each plane is seen, and so how fast its reward is learned.
        """
        units, planes = torch.arange(len(self.first.index)), len(strengths)
        own_plane = units // ORIENTATIONS % planes  # The units of a set share their weights.
        strength = torch.zeros(len(units), planes, 9)
        strength[units, own_plane, CENTRE] = torch.tensor(strengths)[own_plane]
        strength, drawn = strength.flatten(1), self.first().detach()
        # Faint rather than 0, or the units of a set could never come to differ.
        first = torch.where(strength > 0, strength * drawn.abs(), _FAINT * drawn)
        self.first.assign(first / self.gain)  # The strengths take the place of the goal's gain.
        self.bias.free.data *= _FAINT
        self.last.assign(self.last().detach() * (own_plane != GOAL))
        self.own_pace = self.first.to_free(strength / self.gain)

    def paces(self, slow: float) -> Paces:
        """After ``focus``, the biases and what a unit sees beside its own plane are slow."""
        if self.own_pace is None:
            return {}
        others = self.first.to_free((slow / self.gain).expand_as(self.first.index))
        first = torch.where(self.own_pace > 0, self.own_pace, others)
        return {self.first.free: first, self.bias.free: slow}

    def forward(self, rows: Tensor) -> Tensor:
        """(U, F) to (U, outputs)."""
        gain = self.gain
        hidden = linear(rows.to(gain) * gain, self.first(), self.bias())
        return linear(hidden.relu_(), self.last())
