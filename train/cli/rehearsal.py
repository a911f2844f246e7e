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

import numba

from gridnav_env.dynamics.observations import observe_some
from gridnav_env.jit import awaits_caching


@contextlib.contextmanager
def rehearsing(planner: str) -> Iterator[None]:
    """Nothing waits for the second process, and if it fails the run compiles for itself."""
    with contextlib.ExitStack() as running:
        # Every run compiles that kernel.
        if awaits_caching(observe_some) and numba.config.NUMBA_NUM_THREADS > 1:
            with contextlib.suppress(OSError):
                running.callback(running.enter_context(_start(planner)).kill)
        yield


def _start(planner: str) -> subprocess.Popen:
    """With ``-P``, so that no train.py of the user's is taken for this package."""
    folders = str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, planner],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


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
