"""Windows: watching an agent, and steering by hand."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from gridnav_env.playing import play
from gridnav_env.rendering import FRAMES_PER_SECOND
from gridnav_env.rendering.frames import draw_scene
from gridnav_env.rendering.window import Window
from gridnav_env.settings import Settings
from gridnav_env.simulator import Episode, Simulator

KEYS = {
    "N": ("up", "w", "[8]"),
    "NE": ("e", "[9]"),
    "E": ("right", "d", "[6]"),
    "SE": ("c", "[3]"),
    "S": ("down", "s", "x", "[2]"),
    "SW": ("z", "[1]"),
    "W": ("left", "a", "[4]"),
    "NW": ("q", "[7]"),
}
KEYS |= {"left": KEYS["W"], "right": KEYS["E"], "forward": KEYS["N"], "wait": ("space", "[5]")}
_RATE, _PAUSE = 60, 30
"""Frames a second while it waits for a key, and the frames that an ending stays in view."""
INSTRUCTIONS = (
    "Arrows, WASD or the number pad move, or turn and drive; Q E Z C go diagonally; space waits "
    "for movers; N skips; Esc quits."
)


def watch(frames: Iterable[np.ndarray]) -> None:
    """Shows frames, until the window is closed."""
    window = Window("GridNav")
    try:
        for frame in frames:
            window.show(frame, FRAMES_PER_SECOND)
            if window.closed or "escape" in window.keys:
                return
    finally:
        window.close()


def steer(settings: Settings, seed: int | None) -> Iterator[tuple[Episode, bool, float]]:
    """Lets a person play. Yields each ended episode, its success and its return."""
    simulator, window = Simulator(settings, record_routes=True), Window("GridNav")
    if seed is not None:
        simulator.seed(seed)
    with contextlib.closing(window):
        while not window.closed:
            simulator.reset()
            episode, person = simulator.episodes[0], partial(_await_key, window, simulator)
            moves = itertools.takewhile(lambda move: move[1] is not None, play(simulator, person))
            steps = [(episode["state"].copy(), act, simulator.movers[0].copy()) for _, act in moves]
            if episode["done"]:
                played = Episode(simulator.maps[0].copy(), *map(np.array, zip(*steps, strict=True)))
                yield played, bool(episode["success"]), episode["total"]
                for _ in range(_PAUSE):
                    _show(window, simulator)
                # Keys pressed on the old map must not move the agent on the new one.
                window.keys = [key for key in window.keys if key == "escape"]


def _await_key(window: Window, simulator: Simulator, _live: np.ndarray) -> int | None:
    """The action that a person asks for; None if they skip the task or quit."""
    names = simulator.settings.motion.names
    actions = {key: action for action, name in enumerate(names) for key in KEYS[name]}
    while not window.closed:
        _show(window, simulator)
        key = window.keys.pop(0) if window.keys else ""
        if key == "escape":
            window.close()
        elif key in actions or key == "n":
            return actions.get(key)
    return None


def _show(window: Window, simulator: Simulator) -> None:
    window.set_title(f"GridNav: return {simulator.episodes[0]['total']:z.3f}")
    window.show(draw_scene(simulator.scene()), _RATE)
