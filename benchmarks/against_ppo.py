"""``ModelBased`` against PPO with a small CNN, on the same planes of Minigrid.

``python -m benchmarks.against_ppo model|tune|run|plot FOLDER [TASK...]``. ``model`` trains ours.
``tune`` tries ``CANDIDATES`` on a seed and episodes that ``run`` does not use, and ``run`` trains
the best on three seeds. Any GPU trains the CNN. Runs that ``FOLDER`` holds are kept.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import get_device
from torch import Tensor, nn

from agents import ModelBased, ModelPolicy, evaluate
from agents.planners.reactive import centred
from benchmarks.learned_rules import EPISODES, MINIGRID, SEEDS, TEST_SEED, minigrid
from gridnav_env.grid import AGENT

TASKS = {"LavaCrossingS9N2": 100, "FourRooms": 100, "DoorKey-8x8": 25}
"""How long PPO is tuned on each, as a multiple of ``ModelBased``'s steps. ``run`` gives it 100."""
USUAL = {"view": "turned", "learning_rate": 1e-3, "ent_coef": 0.01, "n_epochs": 4}
CANDIDATES = [
    {"view": "fixed"},
    {"learning_rate": 3e-4},
    {},
    {"ent_coef": 0.04},
    {"ent_coef": 0.1},
    {"learning_rate": 2.5e-3},
    {"n_epochs": 8},
]
FOR_LAVA = [
    {"learning_rate": 3e-4, "ent_coef": 0.04},
    {"ent_coef": 0.2},
    {"ent_coef": 0.1, "n_epochs": 8},
    {"ent_coef": 0.1, "learning_rate": 2.5e-3},
    {"normalize_advantage": False},
    {"ent_coef": 0.002, "normalize_advantage": False},
]
"""More candidates, for where rewards are so rare that most of the others learn next to nothing."""
VALIDATION_SEED, TUNING_SEED = 5 * 10**5, 1000


class SmallCNN(BaseFeaturesExtractor):
    """Three convolutions and a dense layer, on the whole of a square map.

    The view is ``fixed``, or ``turned`` and shifted so that the agent faces up from its centre.
    """

    def __init__(self, space, view: str, poses: int) -> None:
        super().__init__(space, 128)
        self.view, self.poses, (planes, side, _) = view, poses, space.shape
        planes -= poses - poses // 4 if view == "turned" else 0
        self.layers = nn.Sequential()
        for inputs, stride in ((planes, 1 if view == "fixed" else 2), (32, 2), (32, 1)):
            self.layers.extend([nn.Conv2d(inputs, 32, 3, stride, padding=1), nn.ReLU()])
        self.layers.extend([nn.Flatten(), nn.Linear(32 * ((side + 1) // 2) ** 2, 128), nn.ReLU()])

    def forward(self, planes: Tensor) -> Tensor:
        each, side = torch.arange(len(planes), device=planes.device), planes.shape[3]
        if self.view == "turned":
            poses = planes[:, -self.poses :].unflatten(1, (-1, 4))
            heading = poses.sum(dim=(1, 3, 4)).argmax(dim=1)
            planes = torch.cat([planes[:, : -self.poses], poses.sum(dim=2)], dim=1)
            planes = torch.stack([planes.rot90(turns, (2, 3)) for turns in range(4)])[heading, each]
            here = planes[:, AGENT].flatten(1).argmax(dim=1)
            planes = centred(planes, each, here // side, here % side)
        return self.layers(planes)


class SharedGpuPPO(PPO):
    """PPO that acts on the CPU, since runs that share a GPU queue for it at every step."""

    def train(self) -> None:
        self.rollout_buffer.device = get_device("auto")
        self.policy.to(self.rollout_buffer.device)
        super().train()
        self.policy.zero_grad()
        self.policy.cpu()


def quick(task: str) -> gym.Env:
    """Most of Minigrid's time goes on its own partial view, which the planes do not use."""
    env = minigrid(task)
    unused = env.unwrapped.reset(seed=0)[0]
    env.unwrapped.gen_obs = lambda: unused | {"image": unused["image"].copy()}
    return env


def ppo(task: str, seed: int, view: str, **options: float) -> PPO:
    env = make_vec_env(lambda: quick(task), 64, seed=64 * seed)
    policy = {
        "features_extractor_class": SmallCNN,
        "features_extractor_kwargs": {"view": view, "poses": env.get_attr("poses")[0]},
        "net_arch": [],
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }
    options |= {"n_steps": 32, "batch_size": 512, "device": "cpu"}
    return SharedGpuPPO("CnnPolicy", env, policy_kwargs=policy, seed=seed, **options)


def stops(task: str, seed: int, options: dict | None) -> list[int]:
    """The steps at which a run is scored. Without PPO's ``options`` it is ``ModelBased``'s."""
    if not options:
        return [MINIGRID[task][0] // share for share in (32, 16, 8, 4, 2, 1)]
    tuning = [factor for factor in (25, 50, 100) if factor <= TASKS[task]]
    factors = tuning if seed == TUNING_SEED else (1, 4, 12, 25, 50, 100)
    return [MINIGRID[task][0] * factor for factor in factors]


def score(kind: type, file: Path, task: str, seed: int) -> list[float]:
    """The success of a saved agent's greedy play and, if it is PPO, of its sampled play."""
    torch.set_num_threads(1)
    model, env = kind.load(file, device="cpu"), make_vec_env(lambda: quick(task), EPISODES)
    return [
        100 * evaluate(model, env=env, episodes=EPISODES, seed=seed, deterministic=way).success
        for way in ((True, False) if issubclass(kind, PPO) else (True,))
    ]


def curve(folder: Path, task: str, seed: int, options: dict | None) -> None:
    """Trains one agent, while another process scores it at each stop."""
    path = folder / ("-".join(map(str, (task, seed, *(options or {}).values()))) + ".json")
    if path.exists():
        return
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # It waits for the GPU.
    model = (
        ppo(task, seed, **options) if options else ModelBased(ModelPolicy, quick(task), seed=seed)
    )
    first_episode = VALIDATION_SEED if seed == TUNING_SEED else TEST_SEED
    record, pending = {"seed": seed, "options": options, "steps": [], "seconds": 0.0}, []
    with tempfile.TemporaryDirectory() as saved, processes(1) as scorer:
        for stop in stops(task, seed, options):
            start, file = time.perf_counter(), Path(saved, f"{stop}.zip")
            model.learn(stop - model.num_timesteps, reset_num_timesteps=False)
            record["seconds"] += time.perf_counter() - start
            record["steps"].append(model.num_timesteps)
            model.save(file)
            pending.append(scorer.submit(score, type(model), file, task, first_episode))
            pending[-1].add_done_callback(
                lambda done, stop=stop: print(path.stem, stop, done.result(), flush=True)
            )
        record["success"] = [one.result() for one in pending]
    path.write_text(json.dumps(record))


def processes(count: int | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, get_context("spawn"))


def records(folder: Path, task: str, tuning: bool) -> list[dict]:
    found = [json.loads(path.read_text()) for path in sorted(folder.glob(f"{task}-*.json"))]
    return [one for one in found if (one["seed"] == TUNING_SEED) == tuning]


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 5), layout="constrained")
    for axes, task in zip(figure.subplots(len(TASKS), sharex=True), TASKS, strict=True):
        for label, is_ppo, colour in (
            ("ModelBased", False, "#0072B2"),
            ("PPO, CNN", True, "#D55E00"),
        ):
            runs = [one for one in records(folder, task, False) if bool(one["options"]) == is_ppo]
            # PPO gets the better of its greedy and its sampled play.
            steps, scores = runs[0]["steps"], np.max([one["success"] for one in runs], axis=2)
            axes.plot(steps, scores.mean(axis=0), "o-", color=colour, label=label, ms=4)
            axes.fill_between(
                steps, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.2, lw=0
            )
            print(task, label, steps[-1], scores[:, -1])
        axes.set(title=task, xscale="log", ylim=(-8, 108))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    figure.supylabel("success on new episodes, %")
    axes.set_xlabel("env steps")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(folder / "learned_rules.png", dpi=110)


def cost(job: tuple) -> int:
    """Roughly, so that the longest jobs can start first."""
    _, task, seed, options = job
    return stops(task, seed, options)[-1] * (options["n_epochs"] if options else 1)


if __name__ == "__main__":
    verb, folder, jobs = sys.argv[1], Path(sys.argv[2]), []
    folder.mkdir(exist_ok=True)
    for task in sys.argv[3:] or TASKS:
        if verb == "tune":
            changes = CANDIDATES + (FOR_LAVA if "Lava" in task else [])
            jobs += [(folder, task, TUNING_SEED, USUAL | one) for one in changes]
        elif verb == "model":
            jobs += [(folder, task, seed, None) for seed in SEEDS]
        elif verb == "run":
            # The better way of playing decides, and the other breaks a tie.
            tried = records(folder, task, True)
            best = max(tried, key=lambda one: sorted(one["success"][-1], reverse=True))
            jobs += [(folder, task, seed, best["options"]) for seed in range(3)]
    if verb == "plot":
        plot(folder)
    else:
        with processes() as pool:
            for job in [pool.submit(curve, *job) for job in sorted(jobs, key=cost, reverse=True)]:
                job.result()
