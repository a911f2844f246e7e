"""Shortest paths as a layer: value iteration on costs, run to its fixed point."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from agents.layers import distance_kernel as kernels
from agents.layers.cells import Cells
from agents.layers.operators import add_gradient, has_tangent, is_traced, operator
from agents.layers.threads import share_out, threads_for
from gridnav_env.dynamics.motion import MOTIONS

_SECONDS_A_STATE = 50e-9
"""What the kernel takes. It only guides choices."""
_GPU_SECONDS_A_SWEEP = 3e-4
_GPU_BYTES = 2**30
"""What the sweeps may keep for the backward pass: an index of eight bytes for each state."""
_COMPASS = {moves: MOTIONS[moves].table for moves in (4, 8)}


def distance_map(
    costs: Tensor, goal: Tensor, moves: int = 8, diagonal_cost: float = 2**0.5
) -> Tensor:
    """The cost of the cheapest route from each cell to a goal. Its gradient is that route.

    Infinity blocks, and no other rule applies: a diagonal may pass between two blocked cells.

    Args:
        costs: (B, H, W), the cost of entering a cell, which the move's length multiplies; or
            (B, A, H, W), the whole cost of each move out of a cell, clockwise from north.
        goal: (B, H, W) bool. A map may have any number of goals.
        moves: A, 4 or 8.
        diagonal_cost: A diagonal move's length.

    Returns:
        (B, H, W). A cell that reaches no goal has infinity, and passes on no gradient.

    Raises:
        ValueError: If a cost is negative or NaN.
    """
    _check(costs, goal, moves, diagonal_cost)
    if costs.ndim == 3:  # Two kinds of cell: those where a route may stop, and the others.
        lengths = [1.0] * 4 if moves == 4 else [1.0, diagonal_cost] * 4
        table = costs.new_tensor([[[*lengths, math.inf]], [[*lengths, 0.0]]], dtype=torch.float64)
        distance = distances(table, goal.int(), _COMPASS[moves], costs.double())
    else:
        steps = costs.permute(0, 2, 3, 1)[:, :, :, None]
        distance = distances(*cost_table(steps, torch.where(goal, 0.0, math.inf)), _COMPASS[moves])
    return distance[:, 0].to(torch.promote_types(costs.dtype, torch.float32))


def _check(costs: Tensor, goal: Tensor, moves: int, diagonal_cost: float) -> None:
    if not isinstance(costs, Tensor) or not isinstance(goal, Tensor):
        raise TypeError("costs and goal must be tensors; use torch.as_tensor")
    if moves not in (4, 8):
        raise ValueError(f"moves must be 4 or 8; got {moves!r}")
    if not 0 < diagonal_cost < math.inf:
        raise ValueError(f"diagonal_cost must be positive and finite; got {diagonal_cost!r}")
    if goal.dtype != torch.bool or goal.ndim != 3:
        raise ValueError(f"goal must be (B, H, W) bool; got {tuple(goal.shape)} of {goal.dtype}")
    count, rows, cols = goal.shape
    wanted = (count, rows, cols) if costs.ndim == 3 else (count, moves, rows, cols)
    if costs.shape != wanted:
        raise ValueError(
            f"costs must have shape {count, rows, cols} like the goal, or "
            f"{count, moves, rows, cols} for {moves} moves; got {tuple(costs.shape)}"
        )


def cost_table(steps: Tensor, stopping: Tensor) -> Cells:
    """What ``distances`` takes, from the costs of moves (B, H, W, O, A) and stops (B, H, W)."""
    stopping = stopping[..., None, None].expand(*steps.shape[:-1], 1)
    return Cells.of_each(torch.cat([steps.double(), stopping.double()], dim=-1))


def distances(
    costs: Tensor, kinds: Tensor, moves: list[int], ground: Tensor | None = None
) -> Tensor:
    """``definition``, by whichever way is faster."""
    ground = costs.new_empty(0, 0, 0) if ground is None else ground
    if has_tangent(costs) or has_tangent(ground):  # The definition has no check of its own.
        _refuse_bad_costs(costs, ground)
    if not costs.is_cpu and not is_traced():
        # How many sweeps a map needs is not known ahead, so they get the time of the kernel.
        states = kinds.numel() * costs.shape[1]
        seconds = states * _SECONDS_A_STATE / threads_for(len(kinds), 1.0)
        sweeps = min(int(seconds / _GPU_SECONDS_A_SWEEP), _GPU_BYTES // max(1, 8 * states))
        if sweeps > sum(kinds.shape[1:]):
            _refuse_bad_costs(costs, ground)
            if (distance := definition(costs, kinds, ground, moves, sweeps)) is not None:
                return distance
    return _by_kernel(costs, kinds, ground, moves)


def definition(
    costs: Tensor, kinds: Tensor, ground: Tensor, moves: list[int], sweeps: int = 2**31
) -> Tensor | None:
    """D(s) = min(e(s), minₐ c(s, a) g(s′) + D(s′)), where action a leads from s to s′.

    Args:
        costs: For each kind of cell and each pose, c for every action and then e, the cost of
            stopping. Shape (U, O, A + 1), float64.
        kinds: Each cell's row in the costs, (B, H, W) int32.
        ground: g, (B, H, W) float64; or empty for 1.
        moves: Where each action leads: a ``Motion``'s ``table``.
        sweeps: How many are allowed.

    Returns:
        D, (B, O, H, W); or None if the sweeps did not suffice.
    """
    own = costs[kinds.long()].permute(0, 3, 1, 2, 4)
    steps, distance = own[..., :-1], own[..., -1]
    if ground.numel():
        entered = onward(ground[:, None].expand(distance.shape), moves, math.inf)
        shut = entered.isinf() | steps.isinf()  # The gradient of 0 × inf would be NaN.
        steps = steps.masked_fill(shut, 0) * entered.masked_fill(shut, 0)
        steps = steps.masked_fill(shut, math.inf)
    for _ in range(sweeps):
        best = (steps + onward(distance, moves, math.inf)).min(dim=-1).values
        if not (gains := best < distance).any():
            return distance.masked_fill(distance.isinf(), math.inf)
        distance = torch.where(gains, best, distance)
    return None


def onward(values: Tensor, moves: list[int], beyond: float) -> Tensor:
    """The value of the state that each action leads to: (B, O, H, W) to (B, O, H, W, A)."""
    (poses, rows, cols), reach = values.shape[1:], max(map(abs, moves[1::3] + moves[2::3]))
    padded = pad(values, (reach,) * 4, value=beyond)
    shifted = [
        padded[:, pose, reach + down :, reach + right :][:, :rows, :cols]
        for pose, down, right in zip(moves[::3], moves[1::3], moves[2::3], strict=True)
    ]
    return torch.stack(shifted, dim=1).unflatten(1, (poses, -1)).movedim(2, -1)


def unpack(moves: list[int], poses: int) -> tuple[np.ndarray, np.ndarray]:
    """Each action's next pose (O, A) and offset (O, A, 2), for a kernel."""
    table = np.array(moves).reshape(poses, -1, 3)
    return table[..., 0].copy(), table[..., 1:].copy()


def _refuse_bad_costs(*costs: Tensor | np.ndarray) -> None:
    if not all((one >= 0).all() for one in costs):
        raise ValueError(
            "costs must not be negative or NaN; end the network in softplus or exp, and block "
            "with infinity"
        )


def _empty_distances(costs: Tensor, kinds: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    shape = kinds.shape[0], costs.shape[1], *kinds.shape[1:]
    return costs.new_empty(shape), costs.new_empty(shape, dtype=torch.int8)


@operator(
    "(Tensor costs, Tensor kinds, Tensor ground, int[] moves) -> (Tensor, Tensor)", _empty_distances
)
def _distances(
    costs: np.ndarray, kinds: np.ndarray, ground: np.ndarray, moves: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    _refuse_bad_costs(costs, ground)
    shape = len(kinds), costs.shape[1], *kinds.shape[1:]
    results = np.empty(shape), np.empty(shape, np.int8)
    task = (costs, kinds, ground), unpack(moves, costs.shape[1]), results
    seconds = _SECONDS_A_STATE * math.prod(shape[1:])
    share_out(kernels.forward, kernels.forward_in_parts, task, len(kinds), seconds)
    return results


@operator(
    "(Tensor gradient, Tensor trees, Tensor costs, Tensor kinds, Tensor ground, int[] moves) "
    "-> (Tensor, Tensor)",
    lambda _, __, costs, ___, ground, moves: (
        costs.new_empty(costs.shape),
        ground.new_empty(ground.shape),
    ),
)
def _distances_backward(
    gradient: np.ndarray, trees: np.ndarray, *inputs: Any
) -> tuple[np.ndarray, np.ndarray]:
    costs, kinds, ground, moves = inputs
    motion, results = unpack(moves, costs.shape[1]), (np.zeros_like(costs), np.zeros_like(ground))
    kernels.backward((costs, kinds, ground), motion, trees, gradient, results)
    return results


_by_kernel = add_gradient(_distances, _distances_backward, definition)
