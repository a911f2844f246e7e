"""Stock SB3 with nothing tuned: ``python -m benchmarks.stock``."""

from typing import Any

import gymnasium as gym
from stable_baselines3 import A2C, PPO

from agents import VINPolicy, evaluate, pretrain, warm_start


def report(title: str, model: Any, steps: int) -> None:
    before, after = evaluate(model).success, evaluate(model.learn(steps)).success
    print(f"seed {model.seed}, {title}: {before:.1%}, then {after:.1%}", flush=True)


if __name__ == "__main__":
    for seed in range(3):
        model: Any = A2C(VINPolicy, gym.make("GridNav-v0"), seed=seed)
        pretrain(model)
        report("A2C after pretrain", model, 20_000)
        model = A2C(VINPolicy, gym.make("GridNav-v0"), seed=seed)
        warm_start(model, "vin")
        report("A2C after warm_start", model, 20_000)
        for title, options in (("ours", {}), ("SB3's", {"optimizer_kwargs": {"eps": 1e-5}})):
            model = PPO(VINPolicy, gym.make("GridNav-v0"), policy_kwargs=options, seed=seed)
            pretrain(model, 10)
            report(f"PPO after 10 steps of imitation, with {title} epsilon", model, 30_000)
