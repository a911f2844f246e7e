"""``ModelBased`` against PPO, on the same observations of stock Minigrid.

``python -m benchmarks.against_ppo model|tune|run|plot FOLDER``. ``model`` trains ours. ``tune``
tries PPO's candidates on a seed and episodes that ``run`` does not use, and ``run`` trains the best
on three seeds. Runs that ``FOLDER`` holds are kept. Seconds are those of one core.
"""

import json
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from agents import ModelBased, ModelPolicy, evaluate
from benchmarks.minigrid_ppo import CANDIDATES, USUAL, envs, ppo

TASKS = "LavaCrossingS9N2", "Unlock", "KeyCorridorS3R3"
OUR_STOPS = 100, 300, 1000, 3000, 10_000
TUNING_STOPS, PPO_STOPS = (300_000,), (10_000, 30_000, 100_000, 300_000, 1_000_000)
EPISODES, TEST_SEED, VALIDATION_SEED, TUNING_SEED = 100, 10**6, 5 * 10**5, 1000


def stock(task: str) -> gym.Env:
    return gym.make(f"minigrid:MiniGrid-{task}-v0")


def score(model, task: str, seed: int) -> float:
    """Success in %. PPO is played greedily and by sampling, and gets the better score."""
    if isinstance(model, ModelBased):
        return 100 * evaluate(model, env=stock(task), episodes=EPISODES, seed=seed).success
    options = {"env": envs(task, EPISODES), "episodes": EPISODES, "seed": seed}
    return 100 * max(evaluate(model, deterministic=way, **options).success for way in (True, False))


def curve(folder: Path, task: str, seed: int, options: dict | None) -> None:
    """Trains and scores one agent. Without PPO's ``options`` it is ours."""
    path = folder / ("-".join(map(str, (task, seed, *(options or {}).values()))) + ".json")
    if path.exists():
        return
    tuning, seconds, points = seed == TUNING_SEED, 0.0, []
    model = (
        ppo(task, seed, **options) if options else ModelBased(ModelPolicy, stock(task), seed=seed)
    )
    for stop in TUNING_STOPS if tuning else PPO_STOPS if options else OUR_STOPS:
        began = time.process_time()
        model.learn(stop - model.num_timesteps, reset_num_timesteps=False)
        seconds += time.process_time() - began
        success = score(model, task, VALIDATION_SEED if tuning else TEST_SEED)
        points.append((model.num_timesteps, seconds, success))
        print(path.stem, points[-1], flush=True)
    path.write_text(json.dumps({"seed": seed, "options": options, "points": points}))


def records(folder: Path, task: str, tuning: bool) -> list[dict]:
    found = [json.loads(path.read_text()) for path in sorted(folder.glob(f"{task}-*.json"))]
    return [one for one in found if (one["seed"] == TUNING_SEED) == tuning]


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 5.2), layout="constrained")
    grid = figure.subplots(len(TASKS), 2, sharex="col", sharey=True)
    for row, task in zip(grid, TASKS, strict=True):
        for label, is_ppo, colour in (("ModelBased", False, "#0072B2"), ("PPO", True, "#D55E00")):
            runs = [one for one in records(folder, task, False) if bool(one["options"]) == is_ppo]
            *costs, scores = np.array([one["points"] for one in runs]).transpose(2, 0, 1)
            for axes, cost in zip(row, np.mean(costs, axis=1), strict=True):
                axes.plot(cost, scores.mean(axis=0), "o-", color=colour, label=label, ms=4)
                band = scores.min(axis=0), scores.max(axis=0)
                axes.fill_between(cost, *band, color=colour, alpha=0.2, lw=0)
                axes.set(xscale="log", ylim=(-8, 108))
                axes.spines[["top", "right"]].set_visible(False)
                axes.grid(True, alpha=0.3)
            print(task, label, runs[0]["options"], np.mean(costs, axis=1)[:, -1], scores.T.tolist())
        row[0].set_title(task, loc="left")
    grid[-1, 0].set_xlabel("env steps")
    grid[-1, 1].set_xlabel("seconds of training")
    figure.supylabel("success on new episodes, %")
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(folder / "learned_rules.png", dpi=110)


if __name__ == "__main__":
    verb, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    for task in () if verb == "plot" else TASKS:
        if verb == "tune":
            jobs = [(TUNING_SEED, USUAL | one) for one in CANDIDATES]
        elif verb == "run":
            best = max(records(folder, task, True), key=lambda one: one["points"][-1][-1])
            jobs = [(seed, best["options"]) for seed in range(3)]
        else:
            jobs = [(seed, None) for seed in range(5)]
        for job in jobs:
            curve(folder, task, *job)
    if verb == "plot":
        plot(folder)
