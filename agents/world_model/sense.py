"""How the model reads one kind of observation."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from agents.world_model.experience import DOWN, EDIT, RIGHT, Experience, Transitions
from agents.world_model.fitting import Vocabulary
from agents.world_model.rules import Rules
from agents.world_model.situations import KEEP, SLOTS, Board, slot_at


class Played(NamedTuple):
    """One step of B envs. Where an episode has ended, ``after`` is its last observation."""

    before: Any
    actions: np.ndarray
    rewards: np.ndarray
    after: Any
    terminated: np.ndarray


class Sense(nn.Module, ABC):
    """Turns observations into boards and transitions. It learns what changes by itself.

    Attributes:
        is_view: Whether it sees only part of the map, from the agent's heading.
        channels: C.
        poses: O.
        watched: The slots that the agent can act on, which the search counts as reached.
        questions: For ``Curiosity``.
    """

    is_view: bool
    channels: int
    poses: int
    watched: np.ndarray
    questions: list[list[tuple[int, int, int]]]

    @abstractmethod
    def split(self, observations: Any) -> list[Any]:
        """One observation or a batch, checked, and one by one."""

    @abstractmethod
    def first_board(self, seen: Any) -> Board:
        """The state that one of those shows, with nothing else to go by."""

    def next_board(self, seen: Any, before: Board, action: int, rules: Rules) -> Board | None:
        """The state after an action; or None, if it cannot tell where it is on the old map."""
        return self.first_board(seen)

    @abstractmethod
    def transitions(
        self, played: Played, boards: list[Any], rules: Rules, experience: Experience
    ) -> Transitions:
        """What some steps from ``boards`` teach. Their edits go into ``experience``."""

    @abstractmethod
    def vocabulary(
        self, situations: np.ndarray, outcomes: np.ndarray, edits: np.ndarray
    ) -> Vocabulary:
        """For fitting some outcomes (T, 7)."""

    @abstractmethod
    def restless(self) -> np.ndarray:
        """Which planes, or which kinds of thing, change out of the agent's reach."""

    def drifting(self) -> np.ndarray:
        """Which of those it can forecast."""
        return np.zeros_like(self.restless())

    def fit(self, is_last: bool) -> None:
        """Learns what it can from the steps that it has read."""

    def classify(self, edits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``drops`` and ``destroys`` of the search's ``Aims``."""
        return np.zeros(len(edits), bool), np.zeros(len(edits), bool)


def touched_slots(outcomes: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """Those that each outcome leads to or edits, (T, 26) bool."""
    targets = [slot_at(move) for move in outcomes[:, DOWN : RIGHT + 1]]
    return np.eye(SLOTS, dtype=bool)[targets] | (edits != KEEP).any(axis=2)[outcomes[:, EDIT]]


def by_choice(slots: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """For each outcome, the slots (T, 26) of any that has its pose and action."""
    return (outcomes[:, None, :2] == outcomes[:, :2]).all(axis=2) @ slots
