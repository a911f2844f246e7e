"""Every transition seen, counted by its situation, pose, action and outcome."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.world_model.situations import KEEP, SLOTS

EVENT = POSE, ACTION, NEXT_POSE, DOWN, RIGHT, ENDS, EDIT = range(7)
"""The columns of an event: what was done, and what came of it.

With O poses, O + p stands for sliding in pose p: the action goes on by itself. ``EDIT`` is a row
of the edits, of which the first changes nothing. For views, ``POSE`` is 0 and ``NEXT_POSE`` is the
quarter turns to the right.
"""
JUMPS = 2
"""In the column ``ENDS``, beside 0 and 1: the episode goes on, somewhere far away."""


class Transitions(NamedTuple):
    """N steps: their situations (N, 26, C), events (N, 7) and rewards (N,)."""

    situations: np.ndarray
    events: np.ndarray
    rewards: np.ndarray


class Growing(nn.Module):
    """A module whose buffers take the length of those that are loaded into it."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, buffer in list(self.named_buffers(recurse=False)):
            stored = state.get(prefix + name)
            if isinstance(stored, Tensor) and stored.ndim == buffer.ndim > 0:
                setattr(self, name, buffer.new_zeros(len(stored), *buffer.shape[1:]))
        super()._load_from_state_dict(state, prefix, *rest)


def no_edits(channels: int) -> Tensor:
    """A table of edits that has only its first row."""
    return torch.full((1, SLOTS, channels), KEEP, dtype=torch.int16)


class Experience(Growing):
    """All that a model is fitted to. It is stored with the model, so that learning can go on.

    Attributes:
        situations: Of each distinct transition, (N, 26, C).
        events: Its columns of ``EVENT``, (N, 7).
        moments: How often it was seen, and the sums of its rewards and of their squares, (N, 3).
        edits: The distinct edits, (E, 26, C).
    """

    situations: Tensor
    events: Tensor
    moments: Tensor
    edits: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self._recent: list[tuple[np.ndarray, ...]] = []
        self.register_buffer("situations", torch.zeros(0, SLOTS, channels, dtype=torch.uint8))
        self.register_buffer("events", torch.zeros(0, len(EVENT), dtype=torch.int16))
        self.register_buffer("moments", torch.zeros(0, 3, dtype=torch.float64))
        self.register_buffer("edits", no_edits(channels))

    def number_of(self, edit: np.ndarray) -> int:
        """An edit's row in ``edits``, to which a new one is added."""
        (rows,) = np.nonzero((self.edits.numpy() == edit).all(axis=(1, 2)))
        if not len(rows):
            self.edits = torch.cat([self.edits, torch.tensor(edit[None], dtype=torch.int16)])
        return int(rows[0]) if len(rows) else len(self.edits) - 1

    def add(self, transitions: Transitions) -> None:
        """Notes some steps."""
        situations, events, rewards = transitions
        moments = rewards.astype(np.float64)[:, None] ** np.arange(3)
        if len(events):
            self._recent.append((situations, events.astype(np.int16), moments))

    def forget_edits(self) -> None:
        """Drops every step that changed a cell."""
        self._merge()
        kept = self.events[:, EDIT] == 0
        self.situations, self.events = self.situations[kept], self.events[kept]
        self.moments, self.edits = self.moments[kept], self.edits[:1]

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The situations, events and moments of the distinct transitions."""
        self._merge()
        return self.situations.numpy(), self.events.numpy(), self.moments.numpy()

    def _merge(self) -> None:
        if not self._recent:
            return
        stored = self.situations.numpy(), self.events.numpy(), self.moments.numpy()
        situations, events, moments = map(np.concatenate, zip(stored, *self._recent, strict=True))
        keys = np.hstack([events.view(np.uint8), situations.reshape(len(events), -1)])
        _, firsts, which = np.unique(keys.view(f"V{keys.shape[1]}"), True, True)
        totals = np.stack([np.bincount(which.ravel(), column) for column in moments.T], axis=1)
        merged = situations[firsts], events[firsts], totals
        self.situations, self.events, self.moments = map(torch.from_numpy, merged)
        self._recent = []

    def _save_to_state_dict(self, *arguments: Any) -> None:
        self._merge()
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._recent = []
        super()._load_from_state_dict(*arguments)
