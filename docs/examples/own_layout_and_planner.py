"""A new layout is one function and one entry. A new planner is one class and one entry."""

import gymnasium as gym
import torch
from stable_baselines3 import PPO

from agents import VINPolicy, evaluate, pretrain
from agents.planners import PLANNERS
from agents.planners.base import ImitationConfig, Planner
from gridnav_env.layouts import LAYOUTS, Layout
from gridnav_env.randomness import uniform


def pillars(walls, rng, density):
    """numba compiles this. It gets an empty room with its border, and sets walls to 1."""
    for row in range(2, walls.shape[0] - 2, 2):
        for col in range(2, walls.shape[1] - 2, 2):
            walls[row, col] = uniform(rng) < density


class Dilated(Planner):
    """Convolutions that reach ever further, with no recurrence."""

    imitation = ImitationConfig(steps=400, rate=0.01)

    def __init__(self, shape, motion, hidden=16):
        super().__init__(shape, motion)
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(shape[0], hidden, 3, padding=1))
        for reach, channels in ((2, hidden), (4, hidden), (1, motion.actions + 1)):
            convolution = torch.nn.Conv2d(hidden, channels, 3, padding=reach, dilation=reach)
            self.layers.extend([torch.nn.ReLU(), convolution])

    def forward(self, maps, states):
        """A score for each action, and a value, in the states asked for."""
        return self.layers(maps.float()).permute(0, 2, 3, 1).flatten(0, 2)[states]


LAYOUTS["pillars"] = Layout(pillars, density=0.5)
PLANNERS["dilated"] = Dilated

env = gym.make("GridNav-v0", layout="pillars", size=9)
model = PPO(VINPolicy, env, policy_kwargs={"planner": "dilated"}, seed=0)
pretrain(model)
print(f"success {evaluate(model).success:.2f}")
