"""This checkout against an earlier one: ``python -m benchmarks.release COMMIT``."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import duration, seconds

ROOT = Path(__file__).parent.parent
ROUNDS = 3
"""The two take turns, since a machine's speed drifts."""


def python(tree: Path, cache: Path, *arguments: object) -> str:
    env = os.environ | {"PYTHONPATH": str(tree), "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=tree, env=env, text=True)


def measure(tree: Path) -> dict[str, float]:
    """Seconds for each workload. The first starts with nothing compiled."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(python, tree, Path(folder, "cache"))
        first = seconds(partial(run, "-m", "train", "train", "--out", Path(folder, "run")))
        return {"the first `gridnav train`": first} | json.loads(
            run(ROOT / "benchmarks/workloads.py")
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        git = ["git", "-C", str(ROOT), "worktree"]
        subprocess.run([*git, "add", "--detach", folder, sys.argv[1]], check=True)
        try:
            rounds = [(measure(Path(folder)), measure(ROOT)) for _ in range(ROUNDS)]
        finally:
            subprocess.run([*git, "remove", "--force", folder], check=True)
            Path(folder).mkdir()
    theirs, ours = (
        {name: statistics.median(one[name] for one in side) for name in side[0]}
        for side in zip(*rounds, strict=True)
    )
    print("| interface | now | then | ratio |\n| --- | --- | --- | --- |")
    for name, now in ours.items():
        print(
            f"| {name} | {duration(now)} | {duration(theirs[name])} | {theirs[name] / now:.2f}× |"
        )
