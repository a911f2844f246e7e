"""A model's rules in a form for people: what each action does, and which cells change that."""

from typing import NamedTuple

import numpy as np

from agents.world_model.plane_sense import from_patches
from agents.world_model.rules import Rules
from gridnav_env.grid import Cell

_CENTRE = 4
_NOTICEABLE = 0.02
"""A change of a chance, or of a reward as a share of itself."""


class Outcome(NamedTuple):
    """One thing that an action may lead to."""

    chance: float
    next_pose: int
    displacement: Cell
    ends: bool
    reward: float


class Belief(NamedTuple):
    """What one action does in one pose.

    Attributes:
        usual: Its outcomes on open floor.
        exceptions: Its outcomes when one neighbour is marked, wherever those differ. The key is
            the map's plane and the neighbour's (row, col) offset.
    """

    pose: int
    action: int
    usual: list[Outcome]
    exceptions: dict[tuple[int, Cell], list[Outcome]]


def read_beliefs(rules: Rules) -> list[Belief]:
    """Asks rules that stand still about open floor, and about each mark on each neighbour."""
    marks = [mark for mark in range(9 * (rules.channels - 1)) if mark % 9 != _CENTRE]
    patches = np.eye(9 * rules.channels + 1, dtype=np.int8)[[-1, *marks], :-1]
    chances, rewards = rules.predict(from_patches(patches))
    events = rules.outcomes.numpy()

    def outcomes(row: int, own: np.ndarray) -> list[Outcome]:
        found = zip(events[own].tolist(), chances[row, own], rewards[row, own], strict=True)
        return [
            Outcome(float(chance), pose, (down, right), bool(ends), float(reward))
            for (_, _, pose, down, right, ends, _), chance, reward in found
            if chance > 0
        ]

    beliefs = []
    for choice in range(rules.poses * rules.actions):
        own = rules.choices == choice
        expected = (chances * rewards)[:, own].sum(axis=1)
        other_chances = (np.abs(chances - chances[0])[:, own] > _NOTICEABLE).any(axis=1)
        differs = other_chances | ~np.isclose(expected, expected[0], rtol=5 * _NOTICEABLE)
        exceptions = {
            (mark // 9, (mark % 9 // 3 - 1, mark % 3 - 1)): outcomes(row, own)
            for row, mark in enumerate(marks, start=1)
            if differs[row]
        }
        beliefs.append(Belief(*divmod(choice, rules.actions), outcomes(0, own), exceptions))
    return beliefs
