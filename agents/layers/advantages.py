"""Reading a distance map at some states: what each action there costs beyond the best."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.layers.distance import onward, unpack
from agents.layers.operators import add_gradient, operator
from gridnav_env.jit import divide, inline, kernel

Arrays = tuple[np.ndarray, ...]

BEYOND = 1e12
"""D outside the grid. Costs must stay below it."""


def definition(
    costs: Tensor, kinds: Tensor, distance: Tensor, states: Tensor, moves: list[int]
) -> Tensor:
    """Each action's c(s, a) + D(s′) − D(s), and then D(s). Shape (N, A + 1), float32.

    Args:
        costs: As for ``distances``, all finite.
        kinds: As for ``distances``.
        distance: What ``distances`` made of them.
        states: Flat indices into (B, O, H, W), shape (N,).
        moves: As for ``distances``.
    """
    steps, here = costs[kinds.long()].permute(0, 3, 1, 2, 4)[..., :-1], distance[..., None]
    excess = steps + onward(distance, moves, BEYOND) - here
    return torch.cat([excess, here], dim=-1).flatten(0, 3)[states].float()


@operator(
    "(Tensor costs, Tensor kinds, Tensor distance, Tensor states, int[] moves) -> Tensor",
    lambda costs, _, __, states, moves: costs.new_empty(
        states.shape[0], costs.shape[2], dtype=torch.float32
    ),
)
def _advantages(*inputs: Any) -> np.ndarray:
    costs, _, distance, states, moves = inputs
    if len(states) and not 0 <= states.min() <= states.max() < distance.size:
        raise ValueError(f"states must index a batch of shape {distance.shape}")
    result = np.empty((len(states), costs.shape[2]), np.float32)
    _forward(inputs[:-1], unpack(moves, costs.shape[1]), result)
    return result


@operator(
    "(Tensor gradient, Tensor costs, Tensor kinds, Tensor distance, Tensor states, int[] moves) "
    "-> (Tensor, Tensor)",
    lambda _, costs, __, distance, *___: (
        costs.new_empty(costs.shape),
        distance.new_empty(distance.shape),
    ),
)
def _advantages_backward(gradient: np.ndarray, *inputs: Any) -> Arrays:
    costs, _, distance, _, moves = inputs
    results = np.zeros_like(costs), np.zeros_like(distance)
    _backward(inputs[:-1], unpack(moves, costs.shape[1]), gradient, results)
    return results


advantages = add_gradient(_advantages, _advantages_backward, definition)
"""``definition``, by its kernel."""


@inline
def _unravel(state: int, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    line, col = divide(state, shape[3])
    plane, row = divide(line, shape[2])
    index, pose = divide(plane, shape[1])
    return index, pose, row, col


@inline
def _target(shape: tuple[int, ...], motion: Arrays, state: tuple[int, ...], action: int) -> int:
    """The flat index that an action leads to, or −1 outside the grid."""
    (next_pose, offset), (index, pose, row, col) = motion, state
    row, col = row + offset[pose, action, 0], col + offset[pose, action, 1]
    flat = ((index * shape[1] + next_pose[pose, action]) * shape[2] + row) * shape[3] + col
    return flat if (0 <= row < shape[2]) & (0 <= col < shape[3]) else -1


@kernel
def _forward(inputs: Arrays, motion: Arrays, result: np.ndarray) -> None:
    costs, kinds, distance, states = inputs
    flat, actions = distance.reshape(-1), costs.shape[2] - 1
    for number, state in enumerate(states):
        parts = _unravel(state, distance.shape)
        index, pose, row, col = parts
        kind = kinds[index, row, col]
        for action in range(actions):
            target = _target(distance.shape, motion, parts, action)
            ahead = flat[target] if target >= 0 else BEYOND
            result[number, action] = costs[kind, pose, action] + ahead - flat[state]
        result[number, actions] = flat[state]


@kernel
def _backward(inputs: Arrays, motion: Arrays, gradient: np.ndarray, results: Arrays) -> None:
    (costs, kinds, distance, states), d_costs = inputs, results[0]
    d_distance, actions = results[1].reshape(-1), costs.shape[2] - 1
    for number, state in enumerate(states):
        parts = _unravel(state, distance.shape)
        index, pose, row, col = parts
        d_distance[state] += gradient[number, actions]
        for action in range(actions):
            d_costs[kinds[index, row, col], pose, action] += gradient[number, action]
            d_distance[state] -= gradient[number, action]
            target = _target(distance.shape, motion, parts, action)
            if target >= 0:
                d_distance[target] += gradient[number, action]
