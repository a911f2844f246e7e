"""The model as the search knows it: from a state and an action to what may follow."""

from typing import NamedTuple

import numpy as np

from agents.world_model.experience import DOWN, EDIT, ENDS, JUMPS, NEXT_POSE, RIGHT
from agents.world_model.rules import Rules, Trees, ask, weigh
from agents.world_model.situations import (
    COPY,
    KEEP,
    MARGIN,
    OFFSETS,
    SLOTS,
    TURNED,
    UNSEEN,
    cell_of,
    count_marks,
    slot_at,
)
from gridnav_env.jit import helper, inline

OFF_THE_MAP = JUMPS + 1
"""Beside the values of ``ENDS``: it leads into a board's margin, or a cell that is unseen."""


class Model(NamedTuple):
    """``Rules`` laid out for one shape of board, whose cells lie in a line.

    S is the number of poses on a board: a view's four headings, or each pose and then each slide.

    Attributes:
        trees: Of the rules.
        spans: The first outcome of each pose and action, and the one after its last, (S, A, 2).
        next_poses: Of each outcome in each pose, (S, T).
        shifts: How far along the line it moves the agent, (S, T).
        is_idle: Whether it changes nothing at all, (S, T).
        around: How far along the line each slot lies, (S, 26).
        outcomes: Of the rules.
        edits: Of the rules.
        inside: Whether each cell lies within the margin.
        poses: O, past which a pose is a slide.
        is_view: Whether cells may be unseen, and the own slot holds what is carried.
    """

    trees: Trees
    spans: np.ndarray
    next_poses: np.ndarray
    shifts: np.ndarray
    is_idle: np.ndarray
    around: np.ndarray
    outcomes: np.ndarray
    edits: np.ndarray
    inside: np.ndarray
    poses: int
    is_view: bool


def lay_out(rules: Rules, shape: tuple[int, ...], is_view: bool) -> Model:
    """A view's rules are those of one pose, turned to each heading."""
    outcomes = rules.outcomes.numpy().astype(np.int64)
    spans = np.stack([rules.spans[:-1], rules.spans[1:]], axis=1).reshape(-1, rules.actions, 2)
    if is_view:
        offsets, spans = TURNED, spans[[0] * 4]
        next_poses = (np.arange(4)[:, None] + outcomes[:, NEXT_POSE]) % 4
    else:
        offsets = np.tile(OFFSETS, (len(spans), 1, 1))
        next_poses = np.tile(outcomes[:, NEXT_POSE], (len(spans), 1))
    around, inside = offsets @ (shape[1], 1), np.zeros(shape[:2], bool)
    inside[MARGIN:-MARGIN, MARGIN:-MARGIN] = True
    shifts = around.take([slot_at(move) for move in outcomes[:, DOWN : RIGHT + 1]], axis=1)
    trees, edits = (rules.links.numpy(), rules.means.numpy()), rules.edits.numpy()
    is_idle = (next_poses == np.arange(len(spans))[:, None]) & ~outcomes[:, DOWN:].any(axis=1)
    tables = trees, spans, next_poses, shifts, is_idle, around, outcomes, edits, inside.ravel()
    return Model(*tables, rules.poses, is_view)


@inline
def possible(
    model: Model, cells: np.ndarray, pose: int, at: int, action: int, chances: np.ndarray
) -> tuple[int, int]:
    """An action's range of outcomes. It writes their chances."""
    span = model.spans[pose, action, 0], model.spans[pose, action, 1]
    weigh(model.trees, span, cells, at, model.around[pose], chances)
    return span


@inline
def follow(
    model: Model,
    cells: np.ndarray,
    state: tuple[int, int],
    outcome: int,
    action: int,
    room: np.ndarray,
) -> tuple[int, int, float, int, bool]:
    """Where an outcome leads from a pose and a cell. A slide goes on by its likeliest outcomes.

    It makes the edits if there is ``room`` (26, C) to work in.

    Returns:
        The pose, the cell, the reward, a value of ``ENDS``, and whether it edits any cell.
    """
    (pose, at), reward, edits = state, 0.0, False
    for _ in range(len(cells)):
        around, edit = model.around[pose], model.outcomes[outcome, EDIT]
        reward += ask(model.trees, len(model.outcomes) + outcome, cells, at, around)
        if edit and len(room):
            _apply(model.edits[edit], cells, at, around, room)
        pose, at = model.next_poses[pose, outcome], at + model.shifts[pose, outcome]
        edits |= edit > 0
        if not model.inside[at] or (model.is_view and cells[at, 0] == UNSEEN):
            break
        if model.outcomes[outcome, ENDS] or pose < model.poses:
            return pose, at, reward, model.outcomes[outcome, ENDS], edits
        outcome, best = -1, 0.0
        for option in range(model.spans[pose, action, 0], model.spans[pose, action, 1]):
            chance = ask(model.trees, option, cells, at, model.around[pose])
            outcome, best = (option, chance) if chance > best else (outcome, best)
        if outcome < 0:
            break
    return pose, at, reward, OFF_THE_MAP, edits


@inline
def _apply(
    edit: np.ndarray, cells: np.ndarray, at: int, around: np.ndarray, before: np.ndarray
) -> None:
    for slot in range(SLOTS):
        for channel in range(cells.shape[1]):
            before[slot, channel] = cells[cell_of(slot, at, around), channel]
    for slot in range(SLOTS):
        for channel in range(cells.shape[1]):
            cell, value = cell_of(slot, at, around), edit[slot, channel]
            if value >= COPY:
                cells[cell, channel] = before[value - COPY, channel]
            elif value != KEEP:
                cells[cell, channel] = value


@helper
def edited(
    model: Model, cells: np.ndarray, state: tuple[int, int], outcome: int, action: int
) -> tuple[np.ndarray, int, int]:
    """The new cells, pose and cell after an outcome."""
    after, room = cells.copy(), np.empty((SLOTS, cells.shape[1]), np.uint8)
    pose, at, _, _, _ = follow(model, after, state, outcome, action, room)
    if not model.is_view:
        count_marks(after)
    return after, pose, at
