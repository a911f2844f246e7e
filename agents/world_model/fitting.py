"""From experience to trees: for each outcome, one for its chance and one for its reward."""

from functools import partial
from typing import NamedTuple

import numpy as np

from agents.world_model import trees
from agents.world_model.experience import ACTION, DOWN, EDIT, ENDS, NEXT_POSE, POSE, RIGHT
from agents.world_model.situations import KEEP, run_tests


class Vocabulary(NamedTuple):
    """What a tree may ask, and what each question costs to name.

    Attributes:
        tests: (slot, channel, value), shape (F, 3).
        surcharges: Further nats for each, (F,).
        likely: For each outcome, the slots that are its likeliest causes, (T, 26) bool.
        reward_noise: The share by which rewards may differ for no reason that a cell shows.
    """

    tests: np.ndarray
    surcharges: np.ndarray
    likely: np.ndarray
    reward_noise: float


def fit_trees(
    experience: tuple[np.ndarray, np.ndarray, np.ndarray],
    outcomes: np.ndarray,
    edits: np.ndarray,
    vocabulary: Vocabulary,
) -> tuple[np.ndarray, np.ndarray]:
    """The ``links`` and ``means`` of ``Rules``, for the distinct events (T, 7).

    An outcome's chance is a product: that of its displacement; given this, of the slots that it
    edits; given those, of the edit; and then of all the rest. So a rare outcome need not learn for
    itself what blocks the way, nor a hole how often the agent slips into it.
    """
    (situations, events, moments), tests = experience, vocabulary.tests
    features = run_tests(situations, tests)
    on_amounts = partial(trees.evidence_on_amounts, noise=vocabulary.reward_noise)
    seen, wanted = _stages(events, edits), _stages(outcomes, edits)
    chances, rewards, factors = [], [], dict[tuple[int, ...], trees.Node]()
    for number, slots in enumerate(vocabulary.likely):
        likely = np.flatnonzero(slots[tests[:, 0]])
        grow = partial(trees.best_tree, likely=likely, surcharges=vocabulary.surcharges)
        rows, chance = np.flatnonzero(seen[:, 0] == wanted[number, 0]), trees.Node(1.0)
        for stage in range(1, seen.shape[1]):
            happened, key = seen[rows, stage] == wanted[number, stage], wanted[number, : stage + 1]
            if not happened.all():
                if tuple(key) not in factors:
                    counts = moments[rows, 0]
                    hits = np.stack([counts, *[counts * happened] * 2], axis=1)
                    factors[*key] = grow(features[rows], hits, trees.evidence_on_chances)
                chance, rows = trees.product(chance, factors[*key]), rows[happened]
        chances.append(chance)
        rewards.append(grow(features[rows], moments[rows], on_amounts))
    links, means = trees.flatten(chances + rewards)
    asked = np.where(links[:, :1] == trees.LEAF, trees.LEAF, tests[links[:, 0]])
    return np.hstack([asked, links[:, 1:]]).astype(np.int32), means


def _stages(events: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """A number for each event's choice, displacement, edited slots, edit, and the rest. (N, 5)."""
    events, base = events.astype(np.int64), 2**16
    edited = (edits != KEEP).any(axis=2) @ (1 << np.arange(edits.shape[1]))
    return np.column_stack(
        [
            events[:, POSE] * base + events[:, ACTION],
            events[:, DOWN] * base + events[:, RIGHT],
            edited[events[:, EDIT]],
            events[:, EDIT],
            events[:, NEXT_POSE] * base + events[:, ENDS],
        ]
    )
