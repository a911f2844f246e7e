"""What ``benchmarks.release`` times in each checkout. It uses only names that both have."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

from agents import GridNavVecEnv, VINPolicy, evaluate, load_agent, plan_route

Workload = tuple[Callable[[], Any], int]
"""Some work, and how many units it holds."""
MAZES: dict[str, Any] = {"layout": "maze", "size": 15, "moves": 4}


def batch(**settings: Any) -> Workload:
    try:
        env = gym.make_vec("GridNav-v0", 1024, **settings)
    except TypeError, ValueError:  # A checkout with no levels draws a new map each time.
        env = gym.make_vec(
            "GridNav-v0", 1024, **{name: one for name, one in settings.items() if name != "levels"}
        )
    actions = np.random.default_rng(0).integers(settings.get("moves", 8), size=(600, 1024))
    env.reset(seed=0)
    return lambda: [env.step(some)[1][0] for some in actions], actions.size


def single(**settings: Any) -> Workload:
    env = gym.make("GridNav-v0", **settings)
    actions = np.random.default_rng(0).integers(8, size=40_000).tolist()
    env.reset(seed=0)

    def work() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return work, len(actions)


def stock_ppo() -> Workload:
    return partial(PPO(VINPolicy, gym.make("GridNav-v0"), seed=0).learn, 2048), 2048


def batched_ppo() -> Workload:
    model = PPO(VINPolicy, GridNavVecEnv(64), n_steps=16, batch_size=256, n_epochs=2, seed=0)
    return partial(model.learn, 8192), 8192


def acting() -> Workload:
    """Along more episodes than the agent remembers plans for."""
    env, agent, seen = gym.make("GridNav-v0"), load_agent("vin"), []
    for seed in range(1500):
        (observation, _), done = env.reset(seed=seed), False
        while not done:
            seen.append(observation)
            observation, _, terminated, truncated, _ = env.step(agent.predict(observation)[0])
            done = terminated or truncated
    return lambda: [agent.predict(observation) for observation in seen], len(seen)


def one_route() -> Workload:
    planes, _ = gym.make("GridNav-v0", size=512, layout="scatter").reset(seed=0)
    goal, start = (tuple(np.argwhere(plane)[0].tolist()) for plane in planes[1:])
    return partial(plan_route, planes[0], start, goal, load_agent("converged")), 1


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "`gym.make`, a step": single,
    "`make_vec`, 1,024 envs": batch,
    "the same on mazes": partial(batch, **MAZES),
    "the same with `stay` and 1,000 levels": partial(
        batch, **MAZES, on_collision="stay", levels=1000
    ),
    "stock PPO, a step": stock_ppo,
    "PPO on 64 envs, a step": batched_ppo,
    "`predict`, a step": acting,
    "`evaluate`, a task": lambda: (partial(evaluate, load_agent("vin"), episodes=10_000), 10_000),
    "`plan_route`, 512×512": one_route,
}

if __name__ == "__main__":
    found = {}
    for name, make in WORKLOADS.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        (work, units), laps = make(), []
        for _ in range(4):
            began = time.perf_counter()
            work()
            laps.append((time.perf_counter() - began) / units)
        found[name] = statistics.median(laps[1:])
    print(json.dumps(found))
