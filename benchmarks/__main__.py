"""``make bench``. Name ``envs``, ``planning``, ``sizes`` or ``growth`` to run only those."""

import sys
from itertools import chain

import torch

from benchmarks import envs, growth, planning, sizes
from benchmarks.timing import HEADER

if __name__ == "__main__":
    chosen = sys.argv[1:] or ["envs", "planning", "sizes", "growth"]
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n\n{HEADER}")
    for name, group in (("envs", envs), ("planning", planning)):
        for result in group.races() if name in chosen else ():
            print(result, flush=True)
    for name, table in (("sizes", sizes), ("growth", growth)):
        for line in chain([""], table.lines()) if name in chosen else ():
            print(line, flush=True)
