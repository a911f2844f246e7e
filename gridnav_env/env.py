"""``GridNav-v0``, as one Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from gridnav_env.rendering import FRAMES_PER_SECOND, RENDER_MODES, Viewer
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import Solution
from gridnav_env.spaces import spaces_for


def own_seed(env: gym.Env | gym.vector.VectorEnv) -> int:
    """The seed that Gymnasium reports for an env, so that it replays an unseeded one."""
    known = env.np_random_seed
    return int(env.np_random.integers(2**63)) if known is None or known < 0 else known


class GridNavEnv(gym.Env[np.ndarray, Any]):
    """Reach the goal on a grid without touching a wall, a pit or a mover.

    Cells are (row, col), and north is row − 1. Every task is solvable and starts off its goal.

    Observation:
        ``MultiBinary((3, rows, cols))``, int8: walls, goal, agent, then a plane for each terrain.
        Four more mark any movers by their headings, or under fog one the unseen cells. With
        ``moves="drive"`` four more follow, and the agent's cell is marked in its heading's.

    Actions:
        N, NE, E, SE, S, SW, W, NW; with four moves N, E, S, W; to drive left, right, forward.
        Among movers, one more waits.

    Reward:
        ``goal_reward`` at the goal, and ``collision_reward`` for meeting a wall, a corner or the
        map's edge. ``hazard_reward`` for a pit, or for ending a step on a mover's cell or swapping
        cells with it. Every move, those included, also costs its length × ``step_cost``.

    Episode end:
        Terminated at the goal, by a collision or by a hazard, and truncated at ``max_steps``. Every
        info holds ``is_success``. Further steps change nothing and pay 0.

    Args:
        render_mode: ``"human"``, ``"rgb_array"`` or ``"ansi"``.
        **settings: The fields of ``gridnav_env.options.Options``, which says what each means.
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

    @property
    def poses(self) -> int:
        """How many planes of an observation show the agent's pose."""
        return self.settings.motion.pose_planes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begins the next task. ``options`` may fix its ``"start"``, ``"goal"`` and ``"map"``."""
        if seed is not None:
            self.simulator.seed(seed)
            super().reset(seed=int(seed))
        elif not self.simulator.started:
            self.simulator.seed(own_seed(self))
        self.simulator.reset(options)
        if self.render_mode == "human":
            self.render()
        return self.simulator.observe()[0], {"is_success": False}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Makes one move."""
        observation, (reward, terminated, truncated, success) = self.simulator.step_single(action)
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, truncated, {"is_success": success}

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
        """The distance to the goal and every optimal move, for each cell of the true map.

        Among movers they are those of a route through time, from now on.
        If the agent has a heading, that is the first axis of both.
        """
        distance, optimal = self.simulator.expert()
        index = 0 if self.poses else (0, 0)
        return Solution(distance[index], optimal[index])
