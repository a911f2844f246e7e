"""Learns a Minigrid task, and records the expert's episodes as a Minari dataset to imitate."""

import gymnasium as gym
import minari
import numpy as np

from agents import ModelBased, ModelPolicy
from gridnav_env.wrappers import ViewOnly

TASK = "minigrid:MiniGrid-UnlockPickup-v0"

if __name__ == "__main__":
    expert = ModelBased(ModelPolicy, gym.make(TASK), seed=0).learn(3000)
    env = minari.DataCollector(ViewOnly(gym.make(TASK)))
    for seed in range(1000, 1050):
        (observation, _), memory, is_over = env.reset(seed=seed), None, False
        while not is_over:
            action, memory = expert.predict(observation, memory)
            observation, _, terminated, truncated, _ = env.step(np.int64(action))
            is_over = terminated or truncated
    dataset = env.create_dataset("unlock-pickup/expert-v0", algorithm_name="GridNav's ModelBased")
    returns = [episode.rewards.sum() for episode in dataset]
    print(f"{dataset.id}: {len(dataset)} episodes, with a mean return of {np.mean(returns):.2f}")
