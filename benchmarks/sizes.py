"""The env, the readers and the algorithms on small and large maps, and memory."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from agents import load_agent, plan_route
from benchmarks.envs import launching, stepping_together
from benchmarks.planning import task_of
from benchmarks.timing import Work, duration, seconds
from gridnav_env.layouts import LAYOUTS
from gridnav_env.maps import read_map
from train.config import RunConfig
from train.models import build_model

SIZES = 8, 64, 512
ROS = "image: a.png\nresolution: 1\norigin: [0, 0, 0]\n"
ROS += "negate: 0\noccupied_thresh: 0.6\nfree_thresh: 0.2"


def typical(work: Work) -> float:
    """The mean of as many calls as fit in a third of a second, after one to warm up."""
    work()
    laps = [seconds(work)]
    while sum(laps) < 0.3:
        laps.append(seconds(work))
    return float(np.mean(laps))


def map_file(size: int, suffix: str, folder: Path) -> Path:
    walls, path = task_of(size, "scatter")[0], folder / f"a{suffix}"
    text = "\n".join("".join(row) for row in np.where(walls, "#", "."))
    header = f"type octile\nheight {size}\nwidth {size}\nmap\n"
    Image.fromarray(np.uint8(255) * ~walls).save(folder / "a.png")
    np.save(folder / "a.npy", walls)
    for name, content in {
        "a.txt": text,
        "a.map": header + text.replace("#", "@"),
        "a.yaml": ROS,
    }.items():
        (folder / name).write_text(content)
    return path


def started(size: int, **settings: object) -> gym.Env:
    env = gym.make("GridNav-v0", size=size, **settings).unwrapped
    env.reset(seed=0)
    return env


def learning(algo: str, size: int) -> float | None:
    if size > 64:
        return None
    steps = 25_000
    model = build_model(RunConfig("converged", algo, env={"size": size}))
    model.learn(200)
    return seconds(lambda: model.learn(steps)) / model.num_timesteps


def features(folder: Path) -> Iterator[tuple[str, Callable[[int], float | None]]]:
    for layout in LAYOUTS:
        yield (
            f"`reset`, {layout}",
            lambda n, layout=layout: typical(started(n, layout=layout).reset),
        )
    yield "`reset`, with terrain", lambda n: typical(started(n, terrain=(3, 8)).reset)
    yield "the expert", lambda n: typical(started(n, layout="scatter").expert)
    yield "a frame", lambda n: typical(started(n, render_mode="rgb_array").render)
    for suffix in (".txt", ".map", ".yaml", ".png", ".npy"):
        yield (
            f"reading `{suffix}`",
            lambda n, s=suffix: typical(partial(read_map, map_file(n, s, folder))),
        )
    for algo in ("ppo", "a2c", "reinforce", "qac", "dqn", "sarsa"):
        yield f"{algo}, converged planner, an env step", lambda n, algo=algo: learning(algo, n)

    yield "a route", lambda n: typical(partial(plan_route, *task_of(n, "scatter")))

    def command(size: int) -> float:
        _, start, goal = task_of(size, "scatter")
        question = map_file(size, ".map", folder), "--start", *start, "--goal", *goal
        return typical(launching("-m", "train", "plan", *map(str, question)))

    yield "`gridnav plan`, the whole command", command


def peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def one_large_plan(size: int) -> str:
    agent = load_agent("converged")
    plan_route(*task_of(256, "scatter"), agent)
    task = task_of(size, "scatter")
    time = typical(lambda: plan_route(*task, agent))
    per_unit = time / (size**2 * np.log2(size**2))
    return (
        f"| {size}×{size} | {duration(time)} | {duration(per_unit)} | {peak_megabytes():.0f} MB |"
    )


def ten_million_steps() -> str:
    work, peaks = stepping_together(gym.make_vec("GridNav-v0", 256), 8, 3907), []
    for _ in range(10):
        work()
        peaks.append(peak_megabytes())
    return f"Peak memory after one and ten million steps: {peaks[0]:.1f} and {peaks[-1]:.1f} MB."


def in_a_new_process(module: str, call: str) -> str:
    """Through a shell, since a direct child would inherit this process's peak of memory."""
    code = f"from benchmarks.{module} import *; print({call})"
    command = "sh", "-c", '"$0" -c "$1"; true', sys.executable, code
    return subprocess.check_output(command, text=True).strip()


def lines() -> Iterator[str]:
    yield "| | " + " | ".join(f"{size}×{size}" for size in SIZES) + " |\n" + "| --- " * 4 + "|"
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in features(Path(folder)):
            times = (measure(size) for size in SIZES)
            yield f"| {name} | {' | '.join(duration(time) if time else '' for time in times)} |"
    yield "\n| one plan | time | for each cell × log₂ cells | peak memory |\n" + "| --- " * 4 + "|"
    for size in (256, 512, 1024, 2048):
        yield in_a_new_process("sizes", f"one_large_plan({size})")
    yield "\n" + in_a_new_process("sizes", "ten_million_steps()")
