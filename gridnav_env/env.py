"""``GridNav-v0``, as one Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gridnav_env.rendering import FRAMES_PER_SECOND, RENDER_MODES, Viewer
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import Solution, solve


def spaces_for(settings: Settings) -> tuple[spaces.MultiBinary, spaces.Discrete]:
    """One env's observation and action spaces.

    The first carries the settings as ``gridnav_settings``. SB3 saves a model's spaces but not its
    env, so this is how a loaded model still knows the rules that it learned under.
    """
    observations = spaces.MultiBinary(settings.shape)
    observations.gridnav_settings = settings.to_json()  # type: ignore[attr-defined]
    return observations, spaces.Discrete(settings.moves)


class GridNavEnv(gym.Env[np.ndarray, Any]):
    """Reach the goal on a grid without touching a wall.

    Cells are (row, col), and north is row − 1. Every task is solvable and starts off its goal.

    Observation:
        ``MultiBinary((3, rows, cols))``, int8: walls, goal, agent, then a plane for each terrain.

    Actions:
        N, NE, E, SE, S, SW, W, NW; with four moves N, E, S, W.

    Reward:
        +1 at the goal and −1 for a collision with a wall, a corner or the map's edge. Every move,
        collisions included, also costs its length (1 or √2) × 0.01 × min(1, 256 / cells).

    Episode end:
        Terminated at the goal or by a collision, truncated at ``max_steps``. The last info holds
        ``is_success``. Further steps change nothing and pay 0.

    Args:
        render_mode: ``"human"``, ``"rgb_array"`` or ``"ansi"``.
        size: An int or (rows, cols), border included. 16 by default.
        layout: ``"obstacles"`` (default), ``"scatter"``, ``"maze"``, ``"rooms"`` or ``"mixed"``.
        density: 0 for an empty room, up to 1. See ``gridnav_env.layouts``.
        map: A fixed map: a file's path, or a 2-D array with nonzero for walls.
        start: A fixed start. A text map's ``S`` supplies one.
        goal: A fixed goal. A text map's ``G`` supplies one.
        moves: 8 (default) or 4.
        corner_cutting: Whether a diagonal may pass a blocked side cell. Off by default.
        on_collision: ``"terminate"`` (default) or ``"stay"``.
        slip: The chance that a move veers to the next direction left or right, half each.
        terrain: For each extra kind of ground, what multiplies the cost of entering it.
        shaping: Adds γΦ(s′) − Φ(s), with Φ = −step cost × straight-line distance to the goal.
        shaping_gamma: That γ, 0.99 by default. Use the learner's.
        max_distance: The longest shortest path of a task.
        max_steps: By default twice the larger of the shortest path's steps and rows + cols.
        split: ``"train"`` (default), ``"validation"`` or ``"test"``.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": FRAMES_PER_SECOND}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = render_mode
        self._viewer = Viewer(render_mode)
        self.simulator = Simulator(Settings.of(**settings), record_routes=render_mode is not None)
        self.observation_space, self.action_space = spaces_for(self.settings)

    @property
    def settings(self) -> Settings:
        """The checked arguments."""
        return self.simulator.settings

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begins the next task. ``options`` may fix its ``"start"`` and ``"goal"``."""
        if seed is not None:
            self.simulator.seed(seed)
            super().reset(seed=int(seed))
        self.simulator.reset(options)
        if self.render_mode == "human":
            self.render()
        return self.simulator.planes[0].copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Makes one move."""
        reward, terminated, truncated, success = self.simulator.step_single(action)
        if self.render_mode == "human":
            self.render()
        info = {"is_success": success} if terminated or truncated else {}
        return self.simulator.planes[0].copy(), reward, terminated, truncated, info

    def render(self) -> Any:
        """Draws the episode so far, as ``render_mode`` says."""
        return self._viewer.render(self.simulator.scene())

    def close(self) -> None:
        """Closes this env's window, if it has one."""
        self._viewer.close()

    def set_max_distance(self, max_distance: float | None) -> None:
        """Bounds the length of the tasks drawn from now on, for a curriculum."""
        self.simulator.set_max_distance(max_distance)

    def action_masks(self) -> np.ndarray:
        """True for each action that aims at no obstacle, as MaskablePPO expects. Shape (A,)."""
        return self.simulator.action_masks()[0]

    def expert(self) -> Solution:
        """The distance to the goal and every optimal move, for each cell of the current map."""
        return solve(self.simulator.scene().planes, self.settings.rules)
