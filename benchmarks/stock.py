"""Stock SB3 with nothing tuned, as the README uses it: ``python -m benchmarks.stock``."""

import gymnasium as gym
from stable_baselines3 import A2C, PPO

from agents import VINPolicy, evaluate, pretrain

if __name__ == "__main__":
    for seed in range(3):
        for algorithm in (PPO, A2C):
            model = algorithm(VINPolicy, gym.make("GridNav-v0"), seed=seed)
            pretrain(model)
            before, after = evaluate(model), evaluate(model.learn(20_000))
            scores = f"{before.success:.1%} then {after.success:.1%}, shortest {after.shortest:.1%}"
            print(f"seed {seed}, pretrained {algorithm.__name__}: {scores}", flush=True)
        model = PPO(VINPolicy, gym.make("GridNav-v0"), seed=seed).learn(100_000)
        print(f"seed {seed}, PPO from nothing: {evaluate(model).success:.1%}", flush=True)
