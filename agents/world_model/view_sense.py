"""Observations like Minigrid's: a square view ahead of the agent, and its heading.

It knows a view's format: where the agent stands in it, which way is ahead, that this cell shows
what is carried, that a cell has three numbers, and which values of the first mean unseen and empty.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.world_model.experience import DOWN, EVENT, RIGHT, Experience, Transitions
from agents.world_model.fitting import Vocabulary
from agents.world_model.mapping import KINDS, MOVES, View, begin_map, compare, laid_in, with_room
from agents.world_model.rules import Rules
from agents.world_model.sense import Played, Sense, by_choice, touched_slots
from agents.world_model.situations import (
    AHEAD,
    COPY,
    EMPTY,
    KEEP,
    OWN,
    SAME,
    SLOTS,
    TURNED,
    UNSEEN,
    Board,
    situation_at,
    slot_at,
)

KIND, COLOUR, STATE = range(3)
_SURCHARGES = np.array([0.0, 2.0, 0.5])
"""The nats for naming each of a cell's numbers. At first, colour would explain everything."""
_SAMENESS, _ELSEWHERE = 1.0, 3.0
"""Those for comparing its colour with that carried; and more for a cell that no outcome touches."""
_REWARD_NOISE = 0.3
"""Minigrid's rewards shrink with time, which no cell shows."""
_FAMILIAR, _CONFIDENT = 10, 0.7
"""The tries of an action, and the chance of a move, from which the model may break a tie."""
_LOST = 3
"""With so many misfits out of reach, the map is wrong and is begun again."""
_RESTLESS_CHANGES, _RESTLESS_SHARE = 10, 0.3
_MOST_EDITS = 256
"""More kinds of change than this are no rules, and count as changes out of reach. In a tiny room,
where nothing is out of reach, that alone shows what moves by itself."""


class _Fix(NamedTuple):
    """Which of ``MOVES`` a step was, if it can tell; whether surely; and ``compare``'s changes."""

    move: int | None
    is_sure: bool
    changes: np.ndarray | int


class ViewSense(Sense):
    """Its rules are in the agent's own frame, so one example serves all four headings.

    Attributes:
        changes: For each kind of thing, how often it was seen again out of reach, and had changed.
    """

    is_view, channels, poses = True, 3, 4
    changes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("changes", torch.zeros(KINDS, 2, dtype=torch.int64))
        self.watched, thing = np.array([AHEAD]), [(AHEAD, KIND, 0), (AHEAD, STATE, 0)]
        self.questions = [
            [*thing, (OWN, KIND, 0), (AHEAD, COLOUR, SAME)],
            [*thing, (AHEAD, COLOUR, 0)],
            [(AHEAD, KIND, 0), (slot_at((-2, 0)), KIND, 0)],
        ]

    def restless(self) -> np.ndarray:
        seen, changed = self.changes.numpy().T
        marks = (changed >= _RESTLESS_CHANGES) & (changed > _RESTLESS_SHARE * seen)
        marks[EMPTY] = False
        return marks

    def split(self, observations: Any) -> list[Any]:
        if not isinstance(observations, Mapping) or {"image", "direction"} - observations.keys():
            raise ValueError(
                "this agent reads a dictionary with image and direction, as Minigrid's reset() "
                f"gives first; got {type(observations).__name__}"
            )
        images, directions = np.asarray(observations["image"]), np.ravel(observations["direction"])
        side = images.shape[-2] if images.ndim in (3, 4) else 0
        is_view = side % 2 == 1 and images.shape[-2:] == (side, 3) and images.shape[-3] == side
        is_whole = images.dtype.kind in "iu"
        if not (is_view and is_whole and images.size == len(directions) * 3 * side**2):
            raise ValueError(
                "an image must be whole numbers of shape (V, V, 3), with V odd, and have one "
                f"direction; got {images.shape} of {images.dtype}; is it wrapped?"
            )
        images = np.ascontiguousarray(images, np.uint8).reshape(-1, side, side, 3)
        # Minigrid counts from the east.
        return [
            View(image, (int(way) + 1) % 4) for image, way in zip(images, directions, strict=True)
        ]

    def first_board(self, seen: Any) -> Board:
        return begin_map(seen)

    def next_board(self, seen: Any, before: Board, action: int, rules: Rules) -> Board | None:
        move = self._locate(before, action, seen, rules).move
        return None if move is None else with_room(laid_in(before, seen, move), seen)

    def _locate(self, board: Board, action: int, view: View, rules: Rules) -> _Fix:
        """Where views look alike, the model breaks the tie, and learns nothing from that step."""
        misfits, changes = compare(board.cells, board[1:], *view, self.restless())
        totals = misfits.sum(axis=1)
        (tied,) = np.nonzero(totals == totals.min())
        move, is_sure = int(tied[0]), True
        if len(tied) > 1:
            own = slice(*rules.spans[action : action + 2])
            fits = (rules.outcomes.numpy()[own, None, DOWN : RIGHT + 1] == MOVES[tied]).all(axis=2)
            chances = rules.predict(_situation(board, board)[None])[0][0, own] @ fits
            if rules.counts.numpy()[own].sum() < _FAMILIAR or chances.max() < _CONFIDENT:
                return _Fix(None, False, 0)
            # It is no tie if the action has only ever made one of those moves.
            move, is_sure = int(tied[chances.argmax()]), fits.any(axis=0).sum() == 1
        far = misfits[move, 1]
        return _Fix(move if far < _LOST else None, is_sure and not far, changes[move])

    def transitions(
        self, played: Played, boards: list[Any], rules: Rules, experience: Experience
    ) -> Transitions:
        steps: list[tuple[np.ndarray, tuple, float]] = []
        for index, (board, view) in enumerate(zip(boards, self.split(played.after), strict=True)):
            action, restless = int(played.actions[index]), self.restless()
            fix = self._locate(board, action, view, rules)
            self.changes.numpy()[:] += fix.changes
            if fix.move is not None and fix.is_sure:
                before = _situation(board, board)
                after = _situation(laid_in(board, view, fix.move), board)
                changes = _edit(before, after, restless)
                edited = (changes != KEEP).any(axis=1)
                if len(experience.edits) < _MOST_EDITS or not edited.any():
                    edit, turn = experience.number_of(changes), (view.heading - board.pose) % 4
                    event = 0, action, turn, *MOVES[fix.move], played.terminated[index], edit
                    steps.append((before, event, played.rewards[index]))
                else:
                    np.add.at(self.changes.numpy(), before[edited, KIND], 1)
            if (self.restless() & ~restless).any():  # Its moves have been taken for edits.
                experience.forget_edits()
                steps.clear()
        situations, events, rewards = zip(*steps, strict=True) if steps else ((), (), ())
        return Transitions(
            np.array(situations, np.uint8).reshape(-1, SLOTS, 3),
            np.array(events, int).reshape(-1, len(EVENT)),
            np.array(rewards),
        )

    def vocabulary(
        self, situations: np.ndarray, outcomes: np.ndarray, edits: np.ndarray
    ) -> Vocabulary:
        met = np.zeros((SLOTS, 3, SAME + 1), bool)
        met[np.arange(SLOTS)[:, None], np.arange(3), situations] = True
        # What is unseen depends on where the agent has been, and is no cause of anything.
        met[:, KIND, UNSEEN], met[1:, COLOUR, SAME] = False, True
        likely = by_choice(touched_slots(outcomes, edits), outcomes)
        likely[:, slot_at((0, 0))], likely[:, [OWN, AHEAD]] = False, True
        slots, channels, values = (tests := np.argwhere(met)).T
        surcharges = np.where(values == SAME, _SAMENESS, _SURCHARGES[channels])
        surcharges += _ELSEWHERE * ~likely[:, slots].any(axis=0)
        return Vocabulary(tests, surcharges, likely, _REWARD_NOISE)

    def classify(self, edits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kinds = edits[..., KIND]
        is_copied = (kinds[:, :, None] == COPY + np.arange(SLOTS)).any(axis=1)
        return is_copied[:, OWN].copy(), ((kinds != KEEP) & (kinds < COPY) & ~is_copied).any(axis=1)


def _situation(board: Board, standpoint: Board) -> np.ndarray:
    return situation_at(board.cells, standpoint.row, standpoint.col, TURNED[standpoint.pose])


def _edit(before: np.ndarray, after: np.ndarray, restless: np.ndarray) -> np.ndarray:
    """A thing that has moved is a copy, so picking up one key teaches it for every colour."""
    edit, differs = np.full(before.shape, KEEP), before != after
    changed = differs.any(axis=1) & (before[:, KIND] != UNSEEN)
    changed &= ~restless[before[:, KIND]] & ~restless[after[:, KIND]]
    for slot in np.flatnonzero(changed):
        (sources,) = np.nonzero(changed & (before == after[slot]).all(axis=1))
        if len(sources) and after[slot, KIND] != EMPTY:
            edit[slot] = COPY + sources[0]
        else:  # Another kind of thing keeps nothing of the old one.
            new = differs[slot] | differs[slot, KIND]
            edit[slot, new] = after[slot, new]
    return edit
