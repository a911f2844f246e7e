"""Exact expected returns on the true model, with its slip, terrain and time limit."""

import numpy as np

from gridnav_env.dynamics.rules import outcome, veers
from gridnav_env.grid import WALLS
from gridnav_env.jit import kernel
from gridnav_env.randomness import Record

_ANY = np.zeros((0, 0, 0, 0), np.bool_)


def optimal_values(
    planes: np.ndarray, rules: Record, horizon: int, gamma: float = 1.0
) -> np.ndarray:
    """The best expected return from each state (O, H, W) of a map, in ``horizon`` steps.

    Value iteration: Vₜ₊₁(s) = maxₐ Σ p(m | a) [r(s, m) + γ Vₜ(s′)], unshaped.
    """
    return _sweep(planes, rules, horizon, gamma, _ANY)


def policy_values(
    planes: np.ndarray, rules: Record, horizon: int, chosen: np.ndarray
) -> np.ndarray:
    """The same, with γ = 1, for a policy that picks evenly among ``chosen`` (O, H, W, A)."""
    if chosen.shape != (rules["poses"], *planes.shape[1:], rules["actions"]):
        raise ValueError(f"chosen must have shape (poses, rows, cols, actions); got {chosen.shape}")
    return _sweep(planes, rules, horizon, 1.0, np.ascontiguousarray(chosen, np.bool_))


@kernel
def _sweep(
    planes: np.ndarray, rules: Record, horizon: int, gamma: float, chosen: np.ndarray
) -> np.ndarray:
    _, rows, cols = planes.shape
    free = np.flatnonzero(planes[WALLS] == 0)
    count, ended = rules.poses * len(free), rules.poses * rows * cols
    states, successors = np.empty(count, np.uint32), np.empty((rules.actions, count), np.uint32)
    rewards, weights = np.empty((rules.actions, count)), np.zeros((rules.actions, count))
    for index in range(count):
        pose, (row, col) = index // len(free), divmod(free[index % len(free)], cols)
        states[index] = (pose * rows + row) * cols + col
        options = max(1, chosen[pose, row, col].sum()) if chosen.size else 0
        for move in range(rules.actions):
            to, rewards[move, index], _, ends = outcome(planes, rules, (pose, row, col), move)
            successors[move, index] = ended if ends else (to[0] * rows + to[1]) * cols + to[2]
            if options and chosen[pose, row, col, move]:
                weights[move, index] = 1 / options

    values, returns, updated = np.zeros(ended + 1), np.empty_like(rewards), np.empty(count)
    for _ in range(horizon):
        for move in range(rules.actions):
            for index in range(count):
                later = values[successors[move, index]]
                returns[move, index] = rewards[move, index] + gamma * later
        updated[:] = 0.0 if chosen.size else -np.inf
        for action in range(rules.actions):
            (ahead, steady), (left, slips), (right, _) = veers(rules, action)
            for index in range(count):
                aside = returns[left, index] + returns[right, index]
                value = steady * returns[ahead, index] + slips * aside
                mean = updated[index] + weights[action, index] * value
                updated[index] = mean if chosen.size else max(updated[index], value)
        change = 0.0
        for index, state in enumerate(states):
            change = max(change, abs(updated[index] - values[state]))
            values[state] = updated[index]
        if change < 1e-13:
            break
    return values[:ended].reshape(rules.poses, rows, cols)


@kernel
def greedy_actions(planes: np.ndarray, rules: Record, values: np.ndarray) -> np.ndarray:
    """The best action in each state, if the states that follow have some values (O, H, W)."""
    actions, returns = np.zeros(values.shape, np.int64), np.empty(rules.actions)
    for state in np.ndindex(*values.shape):
        returns[:] = 0.0
        for action in range(rules.actions):
            for move, chance in veers(rules, action):
                after, reward, _, ends = outcome(planes, rules, state, move)
                returns[action] += chance * (reward + (0.0 if ends else values[after]))
        actions[state] = returns.argmax()
    return actions
