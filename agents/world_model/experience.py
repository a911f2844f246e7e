"""Every transition seen, counted by its patch, pose, action and outcome."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

EVENT = POSE, ACTION, NEXT_POSE, DOWN, RIGHT, ENDS = range(6)
"""The columns of an event: what was done, and what came of it."""
JUMPS = 2
"""In the column ``ENDS``, beside 0 and 1: the episode goes on, somewhere far away."""


class Growing(nn.Module):
    """A module whose buffers take the length of those that are loaded into it."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, buffer in list(self.named_buffers(recurse=False)):
            stored = state.get(prefix + name)
            if isinstance(stored, Tensor) and stored.ndim == buffer.ndim > 0:
                setattr(self, name, buffer.new_zeros(len(stored), *buffer.shape[1:]))
        super()._load_from_state_dict(state, prefix, *rest)


class Experience(Growing):
    """All that a model is fitted to. It is stored with the model, so that learning can go on.

    Args:
        features: F, those of a patch.

    Attributes:
        patches: Each distinct transition's features, eight to a byte.
        events: Its columns of ``EVENT``, (N, 6).
        moments: How often it was seen, and the sums of its rewards and of their squares, (N, 3).
    """

    patches: Tensor
    events: Tensor
    moments: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self._features = features
        self._recent: list[tuple[np.ndarray, ...]] = []
        self.register_buffer("patches", torch.zeros(0, -(-features // 8), dtype=torch.uint8))
        self.register_buffer("events", torch.zeros(0, len(EVENT), dtype=torch.int16))
        self.register_buffer("moments", torch.zeros(0, 3, dtype=torch.float64))

    def add(self, features: np.ndarray, events: np.ndarray, rewards: np.ndarray) -> None:
        """Notes some transitions: (B, F), (B, 6) and (B,)."""
        if not np.isfinite(rewards).all():
            raise ValueError(
                f"rewards must be finite; the env paid {rewards[~np.isfinite(rewards)][0]}"
            )
        moments = rewards.astype(np.float64)[:, None] ** np.arange(3)
        self._recent.append((np.packbits(features != 0, axis=1), events.astype(np.int16), moments))

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features (N, F), events and moments of the distinct transitions."""
        self._merge()
        features = np.unpackbits(self.patches.numpy(), axis=1, count=self._features)
        return features, self.events.numpy(), self.moments.numpy()

    def _merge(self) -> None:
        if not self._recent:
            return
        stored = self.patches.numpy(), self.events.numpy(), self.moments.numpy()
        patches, events, moments = map(np.concatenate, zip(stored, *self._recent, strict=True))
        keys = np.hstack([patches, events.view(np.uint8)])
        _, firsts, which = np.unique(keys.view(f"V{keys.shape[1]}"), True, True)
        totals = np.stack([np.bincount(which.ravel(), column) for column in moments.T], axis=1)
        merged = patches[firsts], events[firsts], totals
        self.patches, self.events, self.moments = map(torch.from_numpy, merged)
        self._recent = []

    def _save_to_state_dict(self, *arguments: Any) -> None:
        self._merge()
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._recent = []
        super()._load_from_state_dict(*arguments)
