"""``ModelBased`` against PPO with a small CNN, on the same planes of Minigrid.

``python -m benchmarks.against_ppo tune|run|plot FOLDER``. ``tune`` tries ``CANDIDATES`` on seeds
and episodes that ``run`` does not use. A GPU, if there is one, trains the CNN.
"""

import itertools
import json
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from agents import ModelBased, ModelPolicy, evaluate
from agents.planners.reactive import centred
from benchmarks.learned_rules import MINIGRID, TEST_SEED, minigrid

TASKS = "LavaCrossingS9N2", "FourRooms", "DoorKey-8x8"
CANDIDATES = [
    {"centre": centre, "learning_rate": rate, "ent_coef": entropy}
    for centre, (rate, entropy) in itertools.product(
        (True, False), ((3e-4, 0.01), (1e-3, 0.01), (1e-3, 0.05))
    )
]
VALIDATION_SEED, TUNING_SEED, EPISODES = 5 * 10**5, 1000, 100


class SmallCNN(BaseFeaturesExtractor):
    """Three convolutions and a dense layer, on the whole map, which may be centred on the agent."""

    def __init__(self, space, centre: bool) -> None:
        super().__init__(space, 128)
        self.centre, (planes, *sides) = centre, space.shape
        self.layers = nn.Sequential()
        for inputs, stride in ((planes, 2 if centre else 1), (32, 2), (32, 1)):
            self.layers.extend([nn.Conv2d(inputs, 32, 3, stride, padding=1), nn.ReLU()])
        area = np.prod([-(-side // 2) for side in sides])
        self.layers.extend([nn.Flatten(), nn.Linear(32 * area, 128), nn.ReLU()])

    def forward(self, planes: Tensor) -> Tensor:
        if self.centre:
            here, cols = planes[:, 2].flatten(1).argmax(dim=1), planes.shape[3]
            each = torch.arange(len(planes), device=planes.device)
            planes = centred(planes, each, here // cols, here % cols)
        return self.layers(planes)


def ppo(task: str, seed: int, centre: bool, **options: float) -> PPO:
    extractor = {
        "features_extractor_class": SmallCNN,
        "features_extractor_kwargs": {"centre": centre},
    }
    env = make_vec_env(lambda: minigrid(task), 64, seed=64 * seed)
    updates = {"n_steps": 32, "batch_size": 512, "n_epochs": 4}
    return PPO(
        "CnnPolicy",
        env,
        policy_kwargs=extractor | {"net_arch": []},
        seed=seed,
        **updates,
        **options,
    )


def curve(job: tuple) -> None:
    """Success at some numbers of steps. PPO gets the better of its greedy and its sampled play."""
    folder, task, seed, options = job
    torch.set_num_threads(1)
    budget, tuning = MINIGRID[task][0], seed == TUNING_SEED
    model = (
        ppo(task, seed, **options)
        if options
        else ModelBased(ModelPolicy, minigrid(task), seed=seed)
    )
    stops = budget * (np.array([1, 4, 12, 25, 50, 100]) if options else 0.5 ** np.arange(5, -1, -1))
    record = {"task": task, "seed": seed, "options": options, "points": []}
    for stop in stops[-1:] if tuning else stops:
        model.learn(int(stop) - model.num_timesteps, reset_num_timesteps=False)
        env = make_vec_env(lambda: minigrid(task), 50)
        play = {"env": env, "episodes": EPISODES, "seed": VALIDATION_SEED if tuning else TEST_SEED}
        best = max(
            evaluate(model, deterministic=way, **play).success for way in {True, not options}
        )
        record["points"].append((model.num_timesteps, 100 * best))
        name = "-".join(map(str, (task, seed, *(options or {"model": "model"}).values())))
        (folder / f"{name}.json").write_text(json.dumps(record))
    print(record, flush=True)


def records(folder: Path, task: str, tuning: bool) -> list[dict]:
    found = [json.loads(path.read_text()) for path in sorted(folder.glob(f"{task}-*.json"))]
    return [one for one in found if (one["seed"] == TUNING_SEED) == tuning]


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(TASKS), sharey=True), TASKS, strict=True):
        for label, is_ppo, colour in (
            ("ModelBased", False, "#0072B2"),
            ("PPO, CNN", True, "#D55E00"),
        ):
            runs = [
                one["points"]
                for one in records(folder, task, False)
                if bool(one["options"]) == is_ppo
            ]
            steps, scores = np.array(runs).transpose(2, 0, 1)
            axes.plot(steps[0], scores.mean(axis=0), "o-", color=colour, label=label, ms=4)
            axes.fill_between(
                steps[0], scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.2, lw=0
            )
            print(task, label, steps[0, -1], scores[:, -1])
        axes.set(title=task, xscale="log", xlabel="env steps", ylim=(-3, 103))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("success on new episodes, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(folder / "learned_rules.png", dpi=110)


if __name__ == "__main__":
    verb, folder, jobs = sys.argv[1], Path(sys.argv[2]), []
    folder.mkdir(exist_ok=True)
    for task in sys.argv[3:] or TASKS:
        if verb == "tune":
            jobs += [(folder, task, TUNING_SEED, options) for options in CANDIDATES]
        elif verb == "run":
            best = max(records(folder, task, True), key=lambda one: one["points"][-1][1])["options"]
            jobs += [(folder, task, seed, best) for seed in range(3)]
            jobs += [(folder, task, seed, None) for seed in range(5)]
    with multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
        pool.map(curve, sorted(jobs, key=lambda job: job[3] is None), chunksize=1)
    if verb == "plot":
        plot(folder)
