"""Shorter steps for some of a planner's weights, for as long as it has had no teacher."""

from typing import Any

import torch

from agents.planners.base import Planner

_SLOW = 0.02
"""Enough to learn in time that a wall is best kept at a distance, as it is under slip."""


def pace_steps(optimizer: torch.optim.Optimizer, planner: Planner) -> None:
    """Shortens each step of an optimiser as ``planner.paces`` says.

    Scaling the gradients would not do, since Adam and RMSprop undo that. SB3 gives every group of
    parameters the same learning rate.
    """
    before: list[tuple[torch.Tensor, torch.Tensor, Any]] = []

    @torch.no_grad()
    def remember(*_: Any) -> None:
        slow = optimizer.param_groups[0].get("slow_pace")
        paces = {} if slow is None else planner.paces(slow)
        before[:] = [(weight, weight.clone(), pace) for weight, pace in paces.items()]

    @torch.no_grad()
    def shorten(*_: Any) -> None:
        for weight, old, pace in before:
            weight.copy_(old.lerp(weight, pace))

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(shorten)
    set_slow_pace(optimizer, _SLOW)


def set_slow_pace(optimizer: torch.optim.Optimizer, slow: float | None) -> None:
    """Sets the slow weights' pace, which is saved with the optimiser. None frees every weight."""
    optimizer.param_groups[0]["slow_pace"] = slow
