"""``GridNav-v0``, as a native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gridnav_env import checks
from gridnav_env.env import GridNavEnv, own_seed
from gridnav_env.rendering import Viewer
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.spaces import BatchOfActions, spaces_for


class GridNavVectorEnv(VectorEnv):
    """What ``gym.make_vec("GridNav-v0", num_envs=n)`` builds.

    It plays the same episodes as a ``SyncVectorEnv`` of single envs. An env whose episode has
    ended resets on the next step, and ignores that step's action.

    Args:
        num_envs: The number of envs.
        render_mode: As for ``GridNavEnv``. A window shows the first env.
        max_episode_steps: Gymnasium's name for a further time limit; −1 and None add none.
        **settings: As for ``GridNavEnv``.
    """

    metadata = GridNavEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        self._time_limit = 0
        if max_episode_steps not in (None, -1):
            self._time_limit = checks.whole("max_episode_steps", max_episode_steps, 1)
        self.render_mode = render_mode
        self._viewer = Viewer(render_mode)
        drawn = render_mode is not None
        self.simulator = Simulator(Settings.of(**settings), num_envs, record_routes=drawn)
        self.num_envs, self._everyone = num_envs, np.ones(num_envs, bool)
        self.single_observation_space, self.single_action_space = spaces_for(self.settings)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = BatchOfActions([self.settings.motion.actions] * num_envs)

    @property
    def settings(self) -> Settings:
        """The checked arguments."""
        return self.simulator.settings

    @property
    def poses(self) -> int:
        """How many planes of an observation show the agent's pose."""
        return self.settings.motion.pose_planes

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begins the next task in every env. Env i takes the seed ``seed + i``.

        ``options`` may hold those of one env, and Gymnasium's ``"reset_mask"``.
        """
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} bools; got {mask!r}")
        mask = mask | (not self.simulator.started)
        if seed is not None:
            self.simulator.seed(seed, mask)
            super().reset(seed=None if isinstance(seed, Sequence) else int(seed))
        elif not self.simulator.started:
            self.simulator.seed(own_seed(self))
        self.simulator.reset(options, mask)
        return self._observe(), {"is_success": np.zeros_like(mask), "_is_success": mask}

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Makes one move in each env."""
        episodes = self.simulator.episodes
        ended_before = episodes["done"].copy()
        self.simulator.step(actions)
        self.simulator.reset(which=ended_before)
        if self._time_limit:
            episodes["truncated"] |= episodes["steps"] >= self._time_limit
            episodes["done"] |= episodes["truncated"]
        infos = {"is_success": episodes["success"].copy(), "_is_success": self._everyone.copy()}
        flags = episodes["terminated"].copy(), episodes["truncated"].copy()
        return self._observe(), episodes["reward"].copy(), *flags, infos

    def _observe(self) -> np.ndarray:
        if self.render_mode == "human":
            self.render()
        return self.simulator.observe()

    def render(self) -> Any:
        """One frame for each env."""
        shown = 1 if self.render_mode == "human" else self.num_envs
        return tuple(self._viewer.render(self.simulator.scene(index)) for index in range(shown))

    def close_extras(self, **_: Any) -> None:
        """Closes the window, if there is one."""
        self._viewer.close()

    def set_max_distance(self, max_distance: float | None) -> None:
        """Bounds the length of the tasks drawn from now on, for a curriculum."""
        self.simulator.set_max_distance(max_distance)

    def action_masks(self) -> np.ndarray:
        """True for each action that aims at no obstacle. Shape (B, A)."""
        return self.simulator.action_masks()
