"""Which actions are worth a try on a static map, from counts of what has been tried."""

import numpy as np
from torch import nn

from agents.world_model.situations import NEAR


class Wants(nn.Module):
    """All that decides which choices of pose and action are wanted at a patch.

    Attributes:
        rare: Whether each choice has had few tries with each feature marked, (O × A, F + 1).
        confounded: Whether it has never had one without each other feature too, (…, F + 1).
    """

    def __init__(self, rare: np.ndarray, confounded: np.ndarray) -> None:
        super().__init__()
        self.rare, self.confounded = rare, confounded

    def at(self, situations: np.ndarray) -> np.ndarray:
        """Whether each choice is wanted in each situation. Shape (U, O × A)."""
        marks = _marks(situations)
        always_with = (marks @ self.confounded).swapaxes(0, 1)
        apart = np.einsum("ucf,uf->uc", always_with, 1 - marks)
        return apart + marks @ self.rare.T > 0


class Novelty:
    """For each choice, how often each two features of the 3×3 patch were marked together.

    A choice is wanted at a patch if one of the marked features has had few tries, or has never been
    tried without another that the patch lacks. The second case tells a cause from what only comes
    with it: if the goal is always in a corner, is it the goal or the corner that ends an episode?

    Args:
        choices: O × A.
        channels: C.

    Attributes:
        wants: Replaced whenever they change.
    """

    def __init__(self, choices: int, channels: int) -> None:
        features = len(NEAR) * channels + 1
        self._together = np.zeros((choices, features, features))
        self.wants = Wants(
            np.ones((choices, features), bool), np.ones(self._together.shape, np.float32)
        )

    def count(
        self, situations: np.ndarray, choices: np.ndarray, times: np.ndarray, quota: int
    ) -> None:
        """Notes tries (N,). A feature is rare until it has had ``quota`` of them."""
        marks, rare, confounded = _marks(situations), self.wants.rare, self.wants.confounded
        for choice in np.unique(choices[choices < len(rare)]).tolist():
            own, together = choices == choice, self._together[choice]
            together += marks[own].T @ (marks[own] * times[own, None])
            if ((now := together == together.diagonal()[:, None]) != confounded[choice]).any():
                confounded = confounded.copy()
                confounded[choice] = now
        now = self._together.diagonal(axis1=1, axis2=2) < quota
        if confounded is not self.wants.confounded or (now != rare).any():
            self.wants = Wants(now, confounded)


def _marks(situations: np.ndarray) -> np.ndarray:
    """The last feature is always marked, so that an empty patch is tried too."""
    marks = np.ones((len(situations), len(NEAR) * situations.shape[2] + 1), np.float32)
    marks[:, :-1] = situations[:, NEAR].reshape(len(marks), marks.shape[1] - 1)
    return marks
