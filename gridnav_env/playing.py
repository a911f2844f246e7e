"""The one loop that plays episodes: for scores, teachers, demonstrations, pictures and people."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

Actor = Callable[[np.ndarray], Any]
"""Gives an action for each of some episodes, from their indices."""


class Game(Protocol):
    """A batch of episodes that have begun, such as a ``Simulator``'s."""

    def live(self) -> np.ndarray:
        """The indices of those that go on."""

    def advance(self, live: np.ndarray, actions: Any) -> None:
        """Takes an action in each of those."""


def play(game: Game, act: Actor) -> Iterator[tuple[np.ndarray, Any]]:
    """Plays to the end. Yields the live episodes and their actions, before each step is taken."""
    while len(live := game.live()):
        actions = act(live)
        yield live, actions
        game.advance(live, actions)


def finish(game: Game, act: Actor) -> None:
    """``play``, where only the end matters."""
    for _ in play(game, act):
        pass
