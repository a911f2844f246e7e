"""ModelBased on Gymnasium's slippery FrozenLake, with a new 8×8 map in each episode."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

from agents import ModelBased, ModelPolicy, evaluate


class Lakes(gym.Env):
    """The lake as three planes: holes, goal and agent. Nothing says what the actions do."""

    observation_space = gym.spaces.MultiBinary((3, 8, 8))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        map_seed, ice_seed = self.np_random.integers(2**31, size=2).tolist()
        self.lake = FrozenLakeEnv(desc=generate_random_map(8, seed=map_seed))
        return self.observe(self.lake.reset(seed=ice_seed)[0]), {}

    def step(self, action):
        state, reward, terminated, _, _ = self.lake.step(int(action))
        return self.observe(state), reward, terminated, False, {"is_success": reward > 0}

    def observe(self, state):
        here = np.arange(64).reshape(8, 8) == state
        return np.array([self.lake.desc == b"H", self.lake.desc == b"G", here], np.int8)


def lakes():
    return gym.wrappers.TimeLimit(Lakes(), 200)  # As in FrozenLake8x8-v1.


if __name__ == "__main__":
    model = ModelBased(ModelPolicy, lakes(), seed=0).learn(20_000)
    scores = evaluate(model, env=lakes(), episodes=300, seed=10**6)
    print(f"success on new lakes, many of which have no safe way across, {scores.success:.2f}")
