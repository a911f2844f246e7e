"""Pictures of episodes. pygame loads when the first one is drawn."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from gridnav_env import checks
from gridnav_env.rendering.text import draw_text
from gridnav_env.scene import Scene

if TYPE_CHECKING:
    from gridnav_env.rendering.window import Window

RENDER_MODES = ["human", "rgb_array", "ansi"]
FRAMES_PER_SECOND = 8


class Viewer:
    """Renders scenes in one of Gymnasium's modes. A copy or a pickle leaves the window behind."""

    def __init__(self, mode: str | None) -> None:
        self.mode = None if mode is None else checks.one_of("render_mode", mode, RENDER_MODES)
        self.window: Window | None = None

    def __reduce__(self) -> tuple[type, tuple[str | None]]:
        return Viewer, (self.mode,)

    def render(self, scene: Scene) -> Any:
        """Returns text or an RGB frame, or shows the frame in a window."""
        if self.mode is None:
            gym.logger.warn("render() draws nothing unless the env is made with a render_mode")
            return None
        if self.mode == "ansi":
            return draw_text(scene)
        from gridnav_env.rendering.frames import draw_scene
        from gridnav_env.rendering.window import Window

        frame = draw_scene(scene)
        if self.mode == "rgb_array":
            return frame
        self.window = self.window or Window("GridNav")
        self.window.show(frame, FRAMES_PER_SECOND)
        return None

    def close(self) -> None:
        """Closes the window, if there is one."""
        if self.window is not None:
            self.window.close()
            self.window = None
