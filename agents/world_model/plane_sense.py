"""Observations that show the whole map as binary planes."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.layers.expectation_kernel import REACH
from agents.planners.encoders import PatchEncoder
from agents.world_model.drift import Drift
from agents.world_model.experience import (
    DOWN,
    EDIT,
    ENDS,
    JUMPS,
    NEXT_POSE,
    POSE,
    RIGHT,
    Experience,
    Transitions,
)
from agents.world_model.fitting import Vocabulary
from agents.world_model.rules import Rules
from agents.world_model.sense import Played, Sense, by_choice, touched_slots
from agents.world_model.situations import (
    KEEP,
    MARGIN,
    NEAR,
    OFFSETS,
    OWN,
    SLOTS,
    Board,
    count_marks,
    situation_at,
    slot_at,
)
from agents.world_model.trees import ROUNDING
from gridnav_env.dynamics.observations import take_apart
from gridnav_env.grid import AGENT, WALLS

_SIDES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
_FAR = np.setdiff1d(np.arange(SLOTS), NEAR)
_MOST_EDITS = 100
"""More kinds of change than this are no rules. Fog that lifts near the agent makes them."""


class PlaneSense(Sense):
    """A cell's numbers are the map's planes, and a last one for what lies off the map.

    Until a step changes a cell or goes further than one, it notes only the 3×3 patch. Experience
    then stays small, and the trees have few features to be misled by. Later steps are *wide*.

    A situation shows the planes that drift as they are after its step. What they do to the agent is
    then a matter of the 3×3 patch too, and no matter of chance.

    Args:
        planes: Those of a map.
        pose_planes: How many more show the pose.
    """

    is_view = False
    changes: Tensor

    def __init__(self, planes: int, pose_planes: int) -> None:
        super().__init__()
        self.channels, self.poses, self._pose_planes = planes + 1, max(1, pose_planes), pose_planes
        self.encoder, self.drift = PatchEncoder(self.channels), Drift(self.channels)
        self.register_buffer("changes", torch.zeros(self.channels, dtype=torch.bool))
        self.watched = np.array([slot_at(side) for side in _SIDES])
        # Each near cell alone, and each of the four sides with each of its own neighbours.
        groups, steps = [[slot] for slot in NEAR], [step for step in OFFSETS[NEAR] if step.any()]
        groups += [[slot_at(side), slot_at(side + step)] for side in _SIDES for step in steps]
        self.questions = [
            [(slot, plane, 0) for slot in group for plane in range(planes)] for group in groups
        ]

    def restless(self) -> np.ndarray:
        return self.changes.numpy()

    def drifting(self) -> np.ndarray:
        return self.drift.planes.numpy()

    def fit(self, is_last: bool) -> None:
        self.drift.fit(is_last)

    def describe(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some maps' distinct 3×3 patches as situations (U, 26, C), and each cell's (B, H, W)."""
        inside = np.ones_like(maps[:, :1])
        patches, kinds = self.encoder(torch.from_numpy(np.concatenate([maps, inside], axis=1)))
        situations = from_patches(patches.numpy())
        situations[:, NEAR, -1] ^= 1
        return situations, kinds.numpy()

    def cells(self, maps: np.ndarray) -> np.ndarray:
        """Those of boards (B, H, W, C). Beyond the edge there is wall."""
        cells = np.zeros((len(maps), *np.add(maps.shape[2:], 2 * MARGIN), self.channels), np.uint8)
        cells[..., WALLS] = cells[..., -1] = 1
        inside = cells[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        inside[..., :-1], inside[..., -1] = maps.transpose(0, 2, 3, 1), 0
        return cells

    def split(self, observations: Any) -> list[Any]:
        maps, states = take_apart(observations, self._pose_planes)
        pairs = zip(self.cells(maps), states.tolist(), strict=True)
        return [
            Board(_counted(cells), pose, row + MARGIN, col + MARGIN)
            for cells, (pose, row, col) in pairs
        ]

    def first_board(self, seen: Any) -> Board:
        return seen

    def transitions(
        self, played: Played, boards: list[Any], rules: Rules, experience: Experience
    ) -> Transitions:
        maps, before = take_apart(played.before, self._pose_planes)
        later, after = take_apart(played.after, self._pose_planes)
        ended = played.terminated
        if (maps != later).any():
            plain = ~ended & (np.abs(after - before)[:, 1:].max(axis=1) <= 1)
            self.drift.note(
                self.cells(maps[plain]), self.cells(later[plain]), before[plain, 1:] + MARGIN
            )
            self._note_restless(self.drifting(), experience)
            maps[:, self.drifting()[:-1]] = later[:, self.drifting()[:-1]]
        if ended.any():  # Some envs then clear the goal, or the agent.
            later[ended], vanished = maps[ended], ~played.after[:, AGENT].any(axis=(1, 2))
            after[vanished] = before[vanished]
        moves, cells = after[:, 1:] - before[:, 1:], self.cells(maps)
        events = np.column_stack(
            [before[:, 0], played.actions, after[:, 0], moves, ended, 0 * ended]
        )
        rows, cols = (before[:, 1:, None] + MARGIN + OFFSETS.T).transpose(1, 0, 2)
        situations = cells[np.arange(len(cells))[:, None], rows, cols]
        situations[:, _FAR] = 0
        edited = (maps != later).any(axis=(2, 3)) @ ~self.restless()[:-1]
        is_wide = edited | (np.abs(moves).max(axis=1) > 1) | (not rules.fit_value_iteration)
        parts = [(situations[~is_wide], events[~is_wide], played.rewards[~is_wide])]
        for index in np.flatnonzero(is_wide).tolist():
            maps_of_step = _counted(cells[index]), self.cells(later[index, None])[0]
            step = before[index, 1:] + MARGIN, events[index], played.rewards[index]
            restless = self.restless().sum()
            parts.append(self._wide_transitions(*maps_of_step, *step, rules, experience))
            if self.restless().sum() > restless:  # The other envs' edits have been forgotten.
                del parts[1:-1]
        return Transitions(*map(np.concatenate, zip(*parts, strict=True)))

    def _wide_transitions(
        self,
        cells: np.ndarray,
        later: np.ndarray,
        start: np.ndarray,
        event: np.ndarray,
        reward: float,
        rules: Rules,
        experience: Experience,
    ) -> Transitions:
        """One step, with all 26 of its cells.

        A long, straight move is a slide: a transition a cell, of which the last pays.
        No patch can explain any other move out of reach, so all of those are one outcome, a jump.
        """
        move, event = event[DOWN : RIGHT + 1].copy(), event.copy()
        length, is_straight = np.abs(move).max(), len(set(np.abs(move[move != 0]))) == 1
        knows_slides = (rules.outcomes[:, NEXT_POSE] >= self.poses).any()
        count = length if is_straight and (length > REACH or knows_slides) else 1
        if count == 1 and length > REACH:
            event, later = as_jump(event[None])[0], cells
        events, rewards, situations = np.tile(event, (count, 1)), np.zeros(count), []
        events[:, DOWN : RIGHT + 1] //= count
        events[1:, POSE] = events[:-1, NEXT_POSE] = event[POSE] + self.poses
        events[:-1, ENDS], rewards[-1] = 0, reward
        path = (start + np.arange(count + 1)[:, None] * events[0, DOWN : RIGHT + 1]).tolist()
        unexplained = cells != later
        unexplained[*np.transpose(path)] = unexplained[0, 0] = False
        row, col = path[-2]
        unexplained[row - REACH : row + REACH + 1, col - REACH : col + REACH + 1] = False
        self._note_restless(unexplained.any(axis=(0, 1)), experience)
        for step, (here, there) in enumerate(itertools.pairwise(path)):
            situations.append(situation_at(cells, *here, OFFSETS))
            cells = later.copy() if step == count - 1 else cells.copy()
            cells[*there] = later[*there]
            result = situation_at(_counted(cells), *here, OFFSETS).astype(np.int16)
            result[(result == situations[-1]) | self.restless()] = result[OWN] = KEEP
            events[step, EDIT] = experience.number_of(result)
        return Transitions(np.array(situations), events, rewards)

    def _note_restless(self, planes: np.ndarray, experience: Experience) -> None:
        if len(experience.edits) > _MOST_EDITS:
            planes = planes | (experience.edits.numpy() != KEEP).any(axis=(0, 1))
        if (planes & ~self.restless()).any():
            self.changes |= torch.from_numpy(planes)
            experience.forget_edits()

    def vocabulary(
        self, situations: np.ndarray, outcomes: np.ndarray, edits: np.ndarray
    ) -> Vocabulary:
        likely, moves = touched_slots(outcomes, edits), outcomes[:, DOWN : RIGHT + 1]
        slides = (outcomes[:, NEXT_POSE] >= self.poses).any()
        is_wide = slides or outcomes[:, EDIT].any() or (np.abs(moves) > 1).any()
        slots = range(1, SLOTS) if is_wide else NEAR
        tests = [(slot, plane, 1) for plane in range(self.channels) for slot in slots]
        if is_wide:
            tests += [(OWN, plane, marks) for plane in range(self.channels) for marks in (1, 2)]
            beyond = [slot_at((2 * move).clip(-REACH, REACH)) for move in moves]
            likely[np.arange(len(likely)), beyond] = True
            likely = by_choice(likely, outcomes)
        return Vocabulary(np.array(tests), np.zeros(len(tests)), likely, ROUNDING)


def _counted(cells: np.ndarray) -> np.ndarray:
    count_marks(cells.reshape(-1, cells.shape[2]))
    return cells


def as_jump(events: np.ndarray) -> np.ndarray:
    """Events (N, 7) with all that they say of where the agent went taken out."""
    events = events.copy()
    events[:, NEXT_POSE], events[:, DOWN : RIGHT + 1], events[:, EDIT] = events[:, POSE], 0, 0
    events[events[:, ENDS] == 0, ENDS] = JUMPS
    return events


def from_patches(patches: np.ndarray) -> np.ndarray:
    """From 3×3 patches, plane after plane (N, C × 9), to situations (N, 26, C)."""
    situations = np.zeros((len(patches), SLOTS, patches.shape[1] // 9), np.uint8)
    situations[:, NEAR] = patches.reshape(len(patches), situations.shape[2], 9).swapaxes(1, 2)
    return situations
