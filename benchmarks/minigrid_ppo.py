"""PPO on Minigrid's own observations: the baseline of ``benchmarks.against_ppo``."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

USUAL = {"net": "cnn", "learning_rate": 1e-3, "ent_coef": 0.01, "n_epochs": 4}
CANDIDATES = [
    {},
    {"net": "mlp"},
    {"learning_rate": 2.5e-3},
    {"net": "mlp", "learning_rate": 2.5e-3, "ent_coef": 0.04},
    {"learning_rate": 2.5e-3, "ent_coef": 0.1},
    {"net": "mlp", "learning_rate": 2.5e-4, "ent_coef": 0.0, "n_epochs": 10},  # RL Zoo's rates.
]
_FIRST_PLANES, _DIRECTIONS, _PLANES = np.array([0, 11, 17]), 20, 24
"""Minigrid has 11 objects, 6 colours, 3 states and 4 directions."""


class OneHot(gym.ObservationWrapper):
    """``image`` and ``direction`` as planes, since their numbers are names and not amounts."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.MultiBinary((_PLANES, 7, 7))

    def observation(self, observation: dict) -> np.ndarray:
        planes = np.zeros((7, 7, _PLANES), np.int8)
        np.put_along_axis(planes, observation["image"] + _FIRST_PLANES, 1, axis=2)
        planes[..., _DIRECTIONS + observation["direction"]] = 1
        return planes.transpose(2, 0, 1)

    def step(self, action: int) -> tuple:
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated, truncated, {"is_success": terminated and reward > 0}


class SmallCNN(BaseFeaturesExtractor):
    def __init__(self, space: gym.Space) -> None:
        super().__init__(space, 128)
        self.layers = nn.Sequential(
            *(nn.Conv2d(_PLANES, 16, 1), nn.ReLU(), nn.Conv2d(16, 16, 2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(16 * 6 * 6, 128), nn.ReLU()),
        )

    def forward(self, planes: Tensor) -> Tensor:
        return self.layers(planes)


def envs(task: str, count: int, seed: int = 0):
    return make_vec_env(lambda: OneHot(gym.make(f"minigrid:MiniGrid-{task}-v0")), count, seed=seed)


def ppo(task: str, seed: int, net: str, **options: float) -> PPO:
    policy: dict = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    if net == "cnn":
        policy |= {"features_extractor_class": SmallCNN, "net_arch": []}
    options |= {"n_steps": 64, "batch_size": 256, "device": "cpu"}
    return PPO("MlpPolicy", envs(task, 32, 32 * seed), policy_kwargs=policy, seed=seed, **options)
