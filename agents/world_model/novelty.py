"""Which actions are worth a try at a patch, from counts of what has been tried."""

import numpy as np

_STEPS_A_TRY = 5000
"""With every so many steps, each feature earns one more try."""


class Novelty:
    """For each choice of pose and action, how often each two features were marked together.

    A choice is wanted at a patch if one of the marked features has had few tries, or has never been
    tried without another that the patch lacks. The second case tells a cause from what only comes
    with it: if the goal is always in a corner, is it the goal or the corner that ends an episode?

    Args:
        choices: O × A.
        features: F.

    Attributes:
        steps: All tries.
    """

    def __init__(self, choices: int, features: int) -> None:
        self._together = np.zeros((choices, features + 1, features + 1))
        self._confounded = np.ones(self._together.shape, np.float32)
        self.steps = 0

    @staticmethod
    def _marks(patches: np.ndarray) -> np.ndarray:
        """The last feature is always marked, so that an empty patch is tried too."""
        marks = np.ones((len(patches), patches.shape[1] + 1), np.float32)
        marks[:, :-1] = patches
        return marks

    def count(self, patches: np.ndarray, choices: np.ndarray, times: np.ndarray) -> bool:
        """Notes tries (N,) at patches (N, F). Returns whether that changes what is wanted."""
        marks, rare, changed = self._marks(patches), self._rare(), False
        for choice in np.unique(choices).tolist():
            own, together = choices == choice, self._together[choice]
            together += marks[own].T @ (marks[own] * times[own, None])
            confounded = together == together.diagonal()[:, None]
            changed |= (confounded != self._confounded[choice]).any()
            self._confounded[choice] = confounded
        self.steps += int(times.sum())
        return bool(changed or (rare != self._rare()).any())

    def _rare(self) -> np.ndarray:
        return self._together.diagonal(axis1=1, axis2=2) <= self.steps // _STEPS_A_TRY

    def wanted(self, patches: np.ndarray) -> np.ndarray:
        """Whether each choice is wanted at each patch (U, F). Shape (U, O × A)."""
        marks = self._marks(patches)
        always_with = (marks @ self._confounded).swapaxes(0, 1)
        apart = np.einsum("ucf,uf->uc", always_with, 1 - marks)
        return apart + marks @ self._rare().T > 0
