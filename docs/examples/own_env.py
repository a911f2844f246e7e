"""VINPolicy on a grid env of your own: here, a walk between pits on a map with no border.

The policy asks two things. Observations are binary planes: obstacles, goal, agent, then any
others. Actions are Discrete(4) or Discrete(8), clockwise from north.
"""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from agents import VINPolicy


class Pits(gym.Env):
    observation_space = gym.spaces.MultiBinary((3, 6, 6))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = [divmod(cell, 6) for cell in self.np_random.permutation(36)]
        self.agent, self.goal, self.pits = cells[0], cells[1], cells[2:6]
        return self.observe(), {}

    def step(self, action):
        move = [(-1, 0), (0, 1), (1, 0), (0, -1)][action]
        self.agent = tuple(np.clip(np.add(self.agent, move), 0, 5))
        reward = (self.agent == self.goal) - (self.agent in self.pits)
        return self.observe(), reward - 0.01, reward != 0, False, {}

    def observe(self):
        planes = np.zeros((3, 6, 6), np.int8)
        for plane, cells in zip(planes, (self.pits, [self.goal], [self.agent]), strict=True):
            plane[*zip(*cells, strict=True)] = 1
        return planes


env = make_vec_env(lambda: gym.wrappers.TimeLimit(Pits(), 24), n_envs=16, seed=0)
model = PPO(VINPolicy, env, learning_rate=0.003, n_steps=32, batch_size=256, n_epochs=2, seed=0)
mean_return, _ = evaluate_policy(model.learn(30_000), env, n_eval_episodes=200)
print(f"mean return {mean_return:.2f}")
