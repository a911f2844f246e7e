"""Costs that depend on more than a cell's neighbours: a taste in routes, or what fog may hide."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from agents.planners.encoders import walled_in
from agents.planners.symmetry import per_pose_and_action
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL, WALLS

Stage = tuple[Callable[[Tensor], Tensor], int]
"""A function from planes to planes, and how many cells far it looks."""

_FARTHEST = 6
"""Walls further off than this all look alike."""
_BOUND = 4.5
"""Of a log factor. However it is set, a route stays far cheaper than one move through a wall."""


def wall_distances(walls: Tensor) -> Tensor:
    """From (B, 1, H, W) to each cell's straight-line and chessboard distance, (B, 2, H, W).

    Convolutions could work these out, but would need a layer for each cell of the way.
    """
    reach, (rows, cols) = _FARTHEST - 1, walls.shape[2:]
    away = torch.arange(-reach, reach + 1).abs().to(walls).view(-1, 1, 1, 1, 1)
    # First along each row, and then the best of the rows above and below.
    floor = pad((walls < 0.5).to(walls) * _FARTHEST, (reach, reach))
    across = torch.maximum(floor.unfold(3, cols, 1).movedim(3, 0), away).amin(dim=0)
    across = pad(across, (0, 0, reach, reach)).unfold(2, rows, 1).permute(2, 0, 1, 4, 3)
    straight = (across.square() + away.square()).amin(dim=0).sqrt()
    return torch.cat([straight, torch.maximum(across, away).amin(dim=0)], dim=1)


class ContextNet(nn.Module):
    """Dilated convolutions from planes, walls first, to log factors on costs. They begin at 0.

    Args:
        planes: Those of its input.
        motion: It gives a factor for each pose and action.
        dilations: Of each convolution. It sees as far as their sum.
        width: Their channels.
        turnable: Whether it can be trained on turned maps, so that one example teaches four. It is
            told of the turn, and so can still learn what depends on the compass.
    """

    def __init__(
        self,
        planes: int,
        motion: Motion,
        dilations: Sequence[int],
        width: int = 24,
        turnable: bool = False,
    ) -> None:
        super().__init__()
        self.motion, self._dilations = motion, dilations
        self._turned = per_pose_and_action(motion, motion.actions).tolist()
        inputs = [planes + 2, *[width] * (len(dilations) - 1)]
        self.layers = nn.ModuleList(
            nn.Conv2d(channels, width, 3, padding=reach, dilation=reach)
            for channels, reach in zip(inputs, dilations, strict=True)
        )
        # The first output is shared, so that all directions learn together what is true of a cell.
        self.last = nn.Conv2d(width, 1 + motion.poses * motion.actions, 1)
        self.compass = nn.Parameter(torch.zeros(4, width, 1, 1)) if turnable else None
        nn.init.kaiming_normal_(next(self.layers.parameters()))
        self.forget()

    def forget(self) -> None:
        """Sets every factor to 1."""
        for weight in self.last.parameters():
            nn.init.zeros_(weight)

    def stages(self, turns: int = 0) -> list[Stage]:
        """Its steps, from planes with a ring of wall to the log factors of those cells."""
        first, *others = self.layers

        def with_nearness(planes: Tensor) -> Tensor:
            planes = planes.to(self.last.weight)
            nearness = 2 - wall_distances(planes[:, WALLS : WALLS + 1]) / 3
            return torch.cat([planes, nearness], dim=1).contiguous(
                memory_format=torch.channels_last
            )

        def begin(hidden: Tensor) -> Tensor:
            return (
                first(hidden) if self.compass is None else first(hidden) + self.compass[turns]
            ).relu_()

        def residual(layer: nn.Module, hidden: Tensor) -> Tensor:
            return layer(hidden).relu_() + hidden

        def end(hidden: Tensor) -> Tensor:
            outputs = self.last(hidden)
            return outputs[:, :1] + outputs[:, 1:]

        functions: list[Any] = [
            with_nearness,
            begin,
            *(partial(residual, one) for one in others),
            end,
        ]
        return list(zip(functions, (_FARTHEST - 1, *self._dilations, 0), strict=True))

    def forward(self, planes: Tensor, turns: int = 0) -> Tensor:
        """The log factor of entering each cell by each pose and action, (B, O × A, H, W).

        It looks at the planes after so many quarter ``turns`` clockwise, and turns its answer back.
        """
        hidden = walled_in(planes).rot90(-turns, (2, 3))
        for stage, _ in self.stages(turns):
            hidden = stage(hidden)
        factors = hidden[:, :, 1:-1, 1:-1]
        return factors[:, self._turned[turns]].rot90(turns, (2, 3)) if turns else factors


def factors_of_leaving(log_factors: Tensor, motion: Motion) -> Tensor:
    """From the log factors of entering cells (B, O × A, H, W) to those of the moves that do so.

    Returns:
        Bounded factors for each move out of each cell, (B, H, W, O, A).
    """
    (rows, cols), reach = log_factors.shape[2:], motion.reach
    padded = pad(_BOUND * (log_factors / _BOUND).tanh(), (reach,) * 4).unbind(1)
    corners = (motion.offset + reach).reshape(-1, 2).tolist()
    shifted = [
        plane[:, top : top + rows, left : left + cols]
        for plane, (top, left) in zip(padded, corners, strict=True)
    ]
    return torch.stack(shifted, dim=-1).exp().unflatten(-1, (motion.poses, motion.actions))


class Context(ContextNet):
    """A ``ContextNet`` on a planner's maps (B, P, H, W)."""

    is_taste: ClassVar[bool] = False
    """Then a map's factors hold for every goal, and the env's rewards would train them away."""

    def inputs(self, maps: Tensor) -> Tensor:
        """The planes that its net reads."""
        return maps

    def applied(self, outputs: Tensor, maps: Tensor) -> Tensor:
        """The log factors, from the net's outputs for the same cells."""
        return outputs

    def log_factors(self, maps: Tensor, turns: int = 0) -> Tensor:
        """Of entering each cell, as from ``forward``."""
        return self.applied(self(self.inputs(maps), turns), maps)

    def factors(self, maps: Tensor, turns: int = 0) -> Tensor:
        """What multiplies the toll of each move out of each cell, (B, H, W, O, A)."""
        return factors_of_leaving(self.log_factors(maps, turns), self.motion)

    def assumed_goals(self, maps: Tensor) -> Tensor | None:
        """Any cells (B, H, W) where a route may stop, though they show no goal."""
        return None


class Taste(Context):
    """What a demonstrator likes. It does not see the goal."""

    is_taste = True

    def __init__(self, planes: int, motion: Motion) -> None:
        super().__init__(planes - 1, motion, (1, 1, 1, 1), turnable=True)

    def inputs(self, maps: Tensor) -> Tensor:
        return torch.cat([maps[:, :GOAL], maps[:, GOAL + 1 :]], dim=1)


class Fog(Context):
    """What unseen cells, which the last plane marks, may hold."""

    def __init__(self, planes: int, motion: Motion) -> None:
        super().__init__(planes, motion, (1, 2, 4, 1, 2, 1))

    def applied(self, outputs: Tensor, maps: Tensor) -> Tensor:
        return outputs * maps[:, -1:]  # What has been seen costs what it costs.


class HiddenGoal(Context):
    """Fog that hides the goal too. Until it has been seen, any unseen cell may be it.

    The higher its net's output, the likelier that a cell is a wall.
    """

    def __init__(self, planes: int, motion: Motion) -> None:
        super().__init__(planes, motion, (1, 2, 1))

    def assumed_goals(self, maps: Tensor) -> Tensor:
        return (maps[:, -1] > 0) & (maps[:, GOAL].amax(dim=(1, 2), keepdim=True) <= 0)

    def inputs(self, maps: Tensor) -> Tensor:
        goals = maps[:, GOAL] + self.assumed_goals(maps)
        return torch.cat([maps[:, :GOAL], goals[:, None], maps[:, GOAL + 1 :]], dim=1)

    def applied(self, outputs: Tensor, maps: Tensor) -> Tensor:
        # If open space drew a search on, it would leave pockets behind, and have to come back.
        return outputs.relu() * maps[:, -1:]


CONTEXTS: dict[str, Callable[[int, Motion], Context]] = {
    "taste": Taste,
    "fog": Fog,
    "search": HiddenGoal,
}
