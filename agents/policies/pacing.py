"""Steps of their own length for some of a planner's weights, while it learns from rewards alone.

How far the planner is held back is one number, kept in the optimiser so that it is saved with it:
the pace of its slow weights. At 0 those stay fixed, and None leaves every step as it is.
"""

from typing import Any

import torch
from torch.optim import Optimizer

from agents.planners.base import Planner

USUAL_SLOW_PACE = 0.02
"""Too little for noise to bend a route, and enough to learn in time to keep off the walls."""


def slow_pace(optimizer: Optimizer) -> float | None:
    """That of an optimiser. One that release 0.2.0 saved has none."""
    pace: float | None = optimizer.param_groups[0].get("slow_pace")
    return pace


def set_slow_pace(optimizer: Optimizer, pace: float | None) -> None:
    """Changes it."""
    optimizer.param_groups[0]["slow_pace"] = pace


def pace_steps(optimizer: Optimizer, planner: Planner) -> None:
    """Scales each step of an optimiser as ``planner.paces`` says.

    Scaling the gradients would not do, since Adam and RMSprop undo that. Nor would groups of
    parameters, to which SB3 gives one learning rate.
    """
    before: list[tuple[torch.Tensor, torch.Tensor, Any]] = []

    @torch.no_grad()
    def remember(*_: Any) -> None:
        slow = slow_pace(optimizer)
        paces = {} if slow is None else planner.paces(slow)
        before[:] = [(weight, weight.clone(), pace) for weight, pace in paces.items()]

    @torch.no_grad()
    def scale(*_: Any) -> None:
        for weight, old, pace in before:
            weight.copy_(old.lerp(weight, pace))

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(scale)
