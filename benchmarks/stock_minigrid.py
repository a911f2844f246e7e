"""``ModelBased`` on stock Minigrid: ``python -m benchmarks.stock_minigrid main|hard|rest|TASK...``.

Each row has a task, the env steps, the most seconds that a seed took to train on one core, and each
seed's success in % and return. A task is an id without ``MiniGrid-``.
"""

import sys
import time
import warnings

import gymnasium as gym
import minigrid  # noqa: F401
import torch

from agents import ModelBased, ModelPolicy, evaluate
from agents.algorithms.model_based import LearnedLittleWarning

MAIN = (
    "LavaCrossingS9N2-v0",
    "SimpleCrossingS11N5-v0",
    "MultiRoom-N6-v0",
    "DoorKey-16x16-v0",
    "Unlock-v0",
    "UnlockPickup-v0",
    "BlockedUnlockPickup-v0",
    "KeyCorridorS3R3-v0",
    "ObstructedMaze-2Dlh-v0",
    "FourRooms-v0",
    "Dynamic-Obstacles-8x8-v0",
)
HARD = "KeyCorridorS6R3-v0", "ObstructedMaze-2Dlhb-v1", "ObstructedMaze-Full-v1"
EVERY = [name.removeprefix("MiniGrid-") for name in gym.registry if name.startswith("MiniGrid-")]
GROUPS = {"main": MAIN, "hard": HARD, "rest": [one for one in EVERY if one not in MAIN + HARD]}
EPISODES = 200


def row(task: str) -> str:
    try:
        gym.make(f"MiniGrid-{task}").reset(seed=0)
    except FileNotFoundError:  # Minigrid 3.4's package lacks the pictures that WFC tasks grow from.
        return f"| {task} | Minigrid cannot make it |"
    steps, seconds, scores = 50_000 if task in HARD else 10_000, [], []
    for seed in range(5 if task in MAIN + HARD else 1):
        model = ModelBased(ModelPolicy, gym.make(f"MiniGrid-{task}"), seed=seed)
        began = time.process_time()
        model.learn(steps)
        seconds.append(time.process_time() - began)
        scores.append(evaluate(model, env=f"MiniGrid-{task}", episodes=EPISODES))
    successes = ", ".join(f"{100 * one.success:g}" for one in scores)
    returns = ", ".join(f"{one.episode_return:.3f}" for one in scores)
    remarks = "; ".join(remark.split(";")[0] for remark in model.diagnosis())
    return f"| {task} | {steps:,} | {max(seconds):.0f} | {successes} | {returns} | {remarks} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", LearnedLittleWarning)
    ModelBased(ModelPolicy, gym.make("MiniGrid-Unlock-v0")).learn(100)  # Compiles the kernels.
    for name in sys.argv[1:]:
        for task in GROUPS.get(name, [name]):
            print(row(task), flush=True)
