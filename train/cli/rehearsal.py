"""Compiling on two cores, in the first run after installing.

numba compiles one kernel at a time. So while a run compiles the env's, a second process tries the
planner on blank maps, and the run later finds the planner's kernels in the cache.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from gridnav_env.jit import awaits_caching
from gridnav_env.stepping import follow


@contextlib.contextmanager
def rehearsing(planner: str) -> Iterator[None]:
    """Nothing waits for the second process, and if it fails the run compiles for itself."""
    if not awaits_caching(follow) or os.cpu_count() == 1:
        yield
        return
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # From the folder of the packages, so that no train.py of the user's is taken for ours.
    command, root = [sys.executable, "-m", __name__, planner], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, **quiet) as process:  # type: ignore[call-overload]
        try:
            yield
        finally:
            process.kill()


def rehearse(name: str) -> None:
    """On one map, and then on enough to be shared among threads."""
    import numpy as np

    from agents.planners import make_planner
    from gridnav_env.dynamics.motion import MOTIONS

    planner = make_planner(name, (2, 16, 16), MOTIONS[8], None)
    for count in (1, 64) if planner.has_cpu_kernel else ():
        planner.on_arrays(np.ones((count, 2, 16, 16), np.int8), np.arange(count)).sum().backward()


if __name__ == "__main__":
    rehearse(sys.argv[1])
