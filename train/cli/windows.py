"""Windows: watching an agent, and steering by hand."""

from collections.abc import Iterable, Iterator

import numpy as np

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
KEYS |= {"left": KEYS["W"], "right": KEYS["E"], "forward": KEYS["N"]}
INSTRUCTIONS = (
    "Arrows, WASD or the number pad move, or turn and drive; Q E Z C go diagonally; N skips; "
    "Esc quits."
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
    names = settings.motion.names
    actions = {key: action for action, name in enumerate(names) for key in KEYS[name]}
    simulator, window = Simulator(settings, record_routes=True), Window("GridNav")
    if seed is not None:
        simulator.seed(seed)
    simulator.reset()
    states, taken = [], []
    try:
        while not window.closed:
            window.show(draw_scene(simulator.scene()), 60)
            key = window.keys.pop(0) if window.keys else None
            if key == "escape":
                return
            if key in actions:
                states.append(simulator.episodes["state"][0].copy())
                taken.append(actions[key])
                simulator.step_single(actions[key])
                window.set_title(f"GridNav: return {simulator.episodes[0]['total']:z.3f}")
            if simulator.episodes[0]["done"]:
                episode = Episode(simulator.maps[0].copy(), np.array(states), np.array(taken))
                yield (
                    episode,
                    bool(simulator.episodes[0]["success"]),
                    simulator.episodes[0]["total"],
                )
                for _ in range(30):
                    window.show(draw_scene(simulator.scene()), 60)
                # Keys pressed on the old map must not move the agent on the new one.
                window.keys = [key for key in window.keys if key == "escape"]
            if simulator.episodes[0]["done"] or key == "n":
                simulator.reset()
                states, taken = [], []
    finally:
        window.close()
