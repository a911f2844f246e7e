"""Exact expected returns on the true model, with its slip, terrain and time limit."""

import numpy as np

from gridnav_env.dynamics.rules import outcome, veers
from gridnav_env.grid import WALLS
from gridnav_env.jit import kernel
from gridnav_env.randomness import Record

_ANY = np.zeros((0, 0, 0), np.bool_)


def optimal_values(planes: np.ndarray, rules: Record, horizon: int) -> np.ndarray:
    """The best expected return from each cell of a map (P, H, W) in ``horizon`` steps: (H, W).

    Value iteration: Vₜ₊₁(s) = maxₐ Σ p(m | a) [r(s, m) + Vₜ(s′)], undiscounted and unshaped.
    """
    return _sweep(planes, rules, horizon, _ANY)


def policy_values(
    planes: np.ndarray, rules: Record, horizon: int, chosen: np.ndarray
) -> np.ndarray:
    """The same for a policy that picks evenly among the ``chosen`` actions (H, W, A) of a cell."""
    if chosen.shape != (*planes.shape[1:], rules["moves"]):
        raise ValueError(f"chosen must have shape (rows, cols, actions); got {chosen.shape}")
    return _sweep(planes, rules, horizon, np.ascontiguousarray(chosen, np.bool_))


@kernel
def _sweep(planes: np.ndarray, rules: Record, horizon: int, chosen: np.ndarray) -> np.ndarray:
    _, rows, cols = planes.shape
    free, ended = np.flatnonzero(planes[WALLS] == 0), rows * cols
    successors = np.empty((rules.moves, len(free)), np.uint32)
    rewards = np.empty((rules.moves, len(free)))
    weights = np.zeros((rules.moves, len(free)))
    for index, cell in enumerate(free):
        row, col = divmod(cell, cols)
        options = max(1, chosen[row, col].sum()) if chosen.size else 0
        for move in range(rules.moves):
            to_row, to_col, rewards[move, index], _, ends = outcome(planes, rules, row, col, move)
            successors[move, index] = ended if ends else to_row * cols + to_col
            if options and chosen[row, col, move]:
                weights[move, index] = 1 / options

    values, returns, updated = np.zeros(ended + 1), np.empty_like(rewards), np.empty(len(free))
    for _ in range(horizon):
        for move in range(rules.moves):
            for index in range(len(free)):
                returns[move, index] = rewards[move, index] + values[successors[move, index]]
        updated[:] = 0.0 if chosen.size else -np.inf
        for action in range(rules.moves):
            (ahead, steady), (left, slips), (right, _) = veers(rules, action)
            for index in range(len(free)):
                aside = returns[left, index] + returns[right, index]
                value = steady * returns[ahead, index] + slips * aside
                mean = updated[index] + weights[action, index] * value
                updated[index] = mean if chosen.size else max(updated[index], value)
        change = 0.0
        for index, cell in enumerate(free):
            change = max(change, abs(updated[index] - values[cell]))
            values[cell] = updated[index]
        if change < 1e-13:
            break
    return values[:ended].reshape(rows, cols)
