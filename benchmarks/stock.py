"""Stock SB3 with nothing tuned: ``python -m benchmarks.stock [nothing] [taught]``."""

import sys
from typing import Any

import gymnasium as gym
from stable_baselines3 import A2C, PPO

from agents import VINPolicy, evaluate, pretrain, warm_start


def report(title: str, model: Any, steps: int) -> None:
    both = evaluate(model), evaluate(model.learn(steps))
    before, after = (f"{one.success:.1%} ({one.shortest:.1%} shortest)" for one in both)
    print(f"seed {model.seed}, {title}: {before}, then {after}", flush=True)


def stock(algorithm: type, seed: int) -> Any:
    return algorithm(VINPolicy, gym.make("GridNav-v0"), seed=seed)


def nothing(seed: int) -> None:
    for algorithm in (PPO, A2C):
        report(f"{algorithm.__name__} from nothing", stock(algorithm, seed), 100_000)


def taught(seed: int) -> None:
    pretrain(model := stock(A2C, seed))
    report("A2C after pretrain", model, 20_000)
    warm_start(model := stock(A2C, seed), "vin")
    report("A2C after warm_start", model, 20_000)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("nothing", "taught"):
        for seed in range(3):
            {"nothing": nothing, "taught": taught}[name](seed)
