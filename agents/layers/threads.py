"""Sharing a batch of maps among threads."""

import os
import threading

import numba
import numpy as np
import torch

from gridnav_env.jit import Kernel

_FIRST_PROCESS = os.getpid()
_THREADS_IN_USE = threading.Lock()
_THREAD_WORTH = 40e-6
"""The seconds of work that pay for waking another thread."""


def threads_for(maps: int, seconds: float) -> int:
    """How many threads, up to torch's count, serve maps that take ``seconds`` each."""
    return max(1, min(torch.get_num_threads(), maps, int(maps * seconds / _THREAD_WORTH)))


def share_out(serial: Kernel, threaded: Kernel, task: tuple, maps: int, seconds: float) -> None:
    """Runs a kernel that takes ``seconds`` a map.

    ``serial`` takes the task and a range of maps, and ``threaded`` the edges of several ranges.
    """
    threads, parts = torch.get_num_threads(), threads_for(maps, seconds)
    # numba's threads survive no fork, and one of its back ends allows no second caller.
    if parts > 1 and os.getpid() == _FIRST_PROCESS and _THREADS_IN_USE.acquire(blocking=False):
        numba_threads = numba.get_num_threads()
        try:
            numba.set_num_threads(min(parts, numba.config.NUMBA_NUM_THREADS))
            threaded(*task, np.arange(parts + 1) * maps // parts)
        finally:
            numba.set_num_threads(numba_threads)
            _THREADS_IN_USE.release()
            if torch.get_num_threads() != threads:  # The two can share one OpenMP runtime.
                torch.set_num_threads(threads)
    else:
        serial(*task, 0, maps)
