"""``make bench``. Name ``envs``, ``planning`` or ``sizes`` to run only those."""

import sys

import torch

from benchmarks import envs, planning, sizes
from benchmarks.timing import HEADER

if __name__ == "__main__":
    chosen = sys.argv[1:] or ["envs", "planning", "sizes"]
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n\n{HEADER}")
    for name, group in (("envs", envs), ("planning", planning)):
        for result in group.races() if name in chosen else ():
            print(result, flush=True)
    print()
    for line in sizes.lines() if "sizes" in chosen else ():
        print(line, flush=True)
