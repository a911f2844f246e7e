"""The simulator as a Stable-Baselines3 ``VecEnv``."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from gridnav_env.rendering import FRAMES_PER_SECOND, Viewer
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.spaces import spaces_for

_GOING_ON = {"TimeLimit.truncated": False, "is_success": False}


class GridNavVecEnv(VecEnv):
    """``num_envs`` GridNav envs in one batch. It plays the episodes of ``make_vec_env``.

    An episode's last info holds ``terminal_observation``, ``TimeLimit.truncated``, ``is_success``
    and a Monitor's ``episode``. All envs share their settings.

    Args:
        num_envs: The number of envs.
        render_mode: As for ``GridNavEnv``. A window shows the first env.
        **settings: As for ``GridNavEnv``.
    """

    def __init__(self, num_envs: int, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = render_mode
        self._viewer = Viewer(render_mode)
        drawn = render_mode is not None
        self.simulator = Simulator(Settings.of(**settings), num_envs, record_routes=drawn)
        super().__init__(num_envs, *spaces_for(self.settings))
        self.metadata["render_fps"] = FRAMES_PER_SECOND  # type: ignore[assignment]
        self._began = time.time()

    @property
    def settings(self) -> Settings:
        """The checked arguments."""
        return self.simulator.settings

    @property
    def poses(self) -> int:
        """How many planes of an observation show the agent's pose."""
        return self.settings.motion.pose_planes

    def reset(self) -> np.ndarray:
        self.simulator.seed(self._seeds)
        if any(options != self._options[0] for options in self._options):
            for index, options in enumerate(self._options):
                self.simulator.reset(options, np.arange(self.num_envs) == index)
        else:
            self.simulator.reset(self._options[0])
        self._reset_seeds()
        self._reset_options()
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self.simulator.step(self._actions)
        episodes = self.simulator.episodes
        rewards, dones = episodes["reward"].astype(np.float32), episodes["done"].copy()
        infos: list[dict[str, Any]] = [_GOING_ON.copy() for _ in range(self.num_envs)]
        (ended,) = dones.nonzero()
        if len(ended):
            now = round(time.time() - self._began, 6)
            names = "truncated", "success", "total", "steps"
            columns = (episodes[name][ended].tolist() for name in names)
            rows = zip(ended.tolist(), self.simulator.observe(ended), *columns, strict=True)
            for index, observation, truncated, success, total, steps in rows:
                infos[index] = {
                    "TimeLimit.truncated": truncated,
                    "terminal_observation": observation,
                    "is_success": success,
                    "episode": {"r": total, "l": steps, "t": now},
                }
            self.simulator.reset(which=dones)
        return self._observe(), rewards, dones, infos

    def _observe(self) -> np.ndarray:
        if self.render_mode == "human":
            self.render()
        return self.simulator.observe()

    def get_images(self) -> Sequence[Any]:
        return [self._viewer.render(self.simulator.scene(index)) for index in range(self.num_envs)]

    def render(self, mode: str | None = None) -> Any:
        if self.render_mode in ("human", "ansi"):
            return self._viewer.render(self.simulator.scene())
        return super().render(mode)

    def close(self) -> None:
        self._viewer.close()

    def set_max_distance(self, max_distance: float | None) -> None:
        """Bounds the length of the tasks drawn from now on, for a curriculum."""
        self.simulator.set_max_distance(max_distance)

    def action_masks(self) -> np.ndarray:
        """True for each action that aims at no obstacle. Shape (B, A)."""
        return self.simulator.action_masks()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices, f"set_attr({attr_name!r})")
        if attr_name in self.settings.arguments():
            raise ValueError(f"{attr_name} cannot be set; make a new env, or use set_max_distance")
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        self._require_all(indices, f"env_method({method_name!r})")
        return [getattr(self, method_name)(*method_args, **kwargs)] * self.num_envs

    def _require_all(self, indices: VecEnvIndices, call: str) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"{call} acts on the whole batch; drop indices, or use make_vec_env")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
