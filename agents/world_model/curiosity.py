"""How often each action has been tried in situations like this one, for the search.

A *question* is a few numbers of a situation. An action counts as tried as often as it has been
with the least familiar of the answers.
"""

from typing import NamedTuple

import numpy as np

from agents.world_model.situations import SAME, SLOTS, cell_of, passes
from gridnav_env.jit import inline, kernel
from gridnav_env.randomness import INCREMENT, mix

_COUNTERS = 2**18
"""Answers are hashed. Few enough are met that they seldom share a counter."""


class Curiosity(NamedTuple):
    """Counts of tries.

    Attributes:
        parts: Of each question in turn, as (slot, channel, ``SAME`` or 0), shape (K, 3).
        edges: Question i has the parts from ``edges[i]`` to ``edges[i + 1]``.
        counters: By a hash of a pose, a question, its answer and an action.
    """

    parts: np.ndarray
    edges: np.ndarray
    counters: np.ndarray

    @classmethod
    def about(cls, questions: list[list[tuple[int, int, int]]]) -> Curiosity:
        """With nothing tried yet."""
        edges = np.cumsum([0, *map(len, questions)])
        return cls(np.concatenate(questions), edges, np.zeros(_COUNTERS))


@inline
def _counter(
    curiosity: Curiosity, question: int, cells: np.ndarray, at: int, around: np.ndarray, pose: int
) -> int:
    """That of action 0, which the others follow."""
    parts, code = curiosity.parts, np.uint64(pose * len(curiosity.edges) + question + 1)
    for part in range(curiosity.edges[question], curiosity.edges[question + 1]):
        cell, channel = cell_of(parts[part, 0], at, around), parts[part, 1]
        is_relation = parts[part, 2] == SAME
        answer = passes(cells, cell, channel, SAME) if is_relation else cells[cell, channel]
        code = code * INCREMENT + np.uint64(answer)
    return int(np.int64(mix(code) % np.uint64(_COUNTERS // 2)))


@kernel
def count_tries(
    curiosity: Curiosity, situations: np.ndarray, choices: np.ndarray, times: np.ndarray
) -> None:
    """Notes some tries, each with its pose and action (N, 2)."""
    in_a_row = np.arange(SLOTS)
    for row, cells in enumerate(situations):
        for question in range(len(curiosity.edges) - 1):
            first = _counter(curiosity, question, cells, 0, in_a_row, choices[row, 0])
            curiosity.counters[first + choices[row, 1]] += times[row]


@inline
def read_tries(
    curiosity: Curiosity,
    cells: np.ndarray,
    at: int,
    around: np.ndarray,
    pose: int,
    tries: np.ndarray,
) -> None:
    """Writes each action's tries (A,)."""
    tries[:] = np.inf
    for question in range(len(curiosity.edges) - 1):
        first = _counter(curiosity, question, cells, at, around, pose)
        for action in range(len(tries)):
            tries[action] = min(tries[action], curiosity.counters[first + action])
