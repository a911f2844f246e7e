"""How often a step goes against the model."""

from collections import deque

import numpy as np

from agents.world_model.experience import ENDS, JUMPS, Transitions
from agents.world_model.rules import Rules
from agents.world_model.walks import RARE

_WINDOW = 2000
_MOST_REMEMBERED, _LEAST_REPEATS = 2**14, 20


class Surprise:
    """A step surprises if its outcome was all but ruled out, or its reward has the wrong sign.

    What the model cannot see looks like chance to it. But if the very same step always has the
    same outcome, the world has no chance, and then any outcome but the likeliest surprises too.
    """

    def __init__(self) -> None:
        self._recent: deque[list[bool]] = deque(maxlen=_WINDOW)
        self._outcomes: dict[int, bytes] = {}
        self._repeats = self._disagreements = 0
        self._noted: list[tuple[np.ndarray, ...]] = []

    @property
    def waiting(self) -> int:
        """How many calls of ``note`` have not been judged."""
        return len(self._noted)

    @property
    def share(self) -> float:
        """Of the recent steps."""
        has_chance = self._repeats < _LEAST_REPEATS or self._disagreements > RARE * self._repeats
        return float(np.mean(self._recent, axis=0)[0 if has_chance else 1]) if self._recent else 0.0

    def note(self, transitions: Transitions, keys: list[int]) -> None:
        """Takes in some steps. ``keys`` are hashes of each env's observation and action."""
        count = len(transitions.events)  # A slide makes several, and an unsure step none.
        known = keys if len(keys) == count else [0] * count
        self._noted.append((*transitions, np.array(known, np.int64)))

    def judge(self, rules: Rules) -> bool:
        """Scores the steps that wait, and says whether any was ruled out."""
        if not self._noted:
            return False
        situations, events, rewards, keys = map(np.concatenate, zip(*self._noted, strict=True))
        self._noted = []
        chances, paid = rules.predict(situations)
        happened = (events[:, None] == rules.outcomes.numpy()).all(axis=2)
        chance, expected = (chances * happened).sum(axis=1), (paid * happened).sum(axis=1)
        ruled_out = (chance < RARE) | (events[:, ENDS] == JUMPS) | ((rewards > 0) != (expected > 0))
        were_possible = rules.choice(events)[:, None] == rules.choices
        likeliest = (chances * were_possible).max(axis=1, initial=0)
        self._recent.extend(np.column_stack([ruled_out, ruled_out | (chance < likeliest)]).tolist())
        if len(self._outcomes) < _MOST_REMEMBERED:
            for index in np.flatnonzero((likeliest < 1 - RARE) & (keys != 0)).tolist():
                outcome, first = events[index].tobytes(), self._outcomes.get(keys[index])
                self._repeats += first is not None
                self._disagreements += first not in (None, outcome)
                self._outcomes[keys[index]] = outcome
        return bool((chance < RARE).any())
