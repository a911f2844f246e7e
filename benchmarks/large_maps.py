"""The converged planner on every layout and size: ``python -m benchmarks.large_maps``."""

import tempfile

from agents import evaluate
from gridnav_env.layouts import LAYOUTS
from train.config import RunConfig
from train.models import build_model
from train.runs import train

TASKS = {16: 1000, 64: 300, 255: 100}

if __name__ == "__main__":
    for seed in range(5):
        config = RunConfig("converged", "none", seed=seed)
        with tempfile.TemporaryDirectory() as folder:
            untrained, seconds = evaluate(build_model(config)), train(config, folder).seconds
            print(f"seed {seed}: {untrained.success:.1%} untrained; {seconds:.0f} s of training")
            for size, count in TASKS.items():
                found = [evaluate(folder, episodes=count, size=size, layout=one) for one in LAYOUTS]
                success, shortest = min(s.success for s in found), min(s.shortest for s in found)
                print(
                    f"  {size}, the worst layout: {success:.1%}, {shortest:.1%} shortest",
                    flush=True,
                )
