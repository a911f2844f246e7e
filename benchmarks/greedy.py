"""A walker that does not plan: ``python -m benchmarks.greedy [FILE.mat...]``.

It takes the open move that ends nearest the goal as the crow flies. Its score says how much of a
benchmark needs no planning.
"""

import sys
from typing import Any

import numpy as np

from agents import evaluate
from gridnav_env.grid import AGENT, GOAL, OFFSETS, WALLS, locate


class Greedy:
    """Under the VIN paper's rules, where a diagonal may cut a corner."""

    def predict(self, observations: np.ndarray, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        ahead = locate(observations[:, AGENT])[:, None] + OFFSETS
        away = np.linalg.norm(ahead - locate(observations[:, GOAL])[:, None], axis=-1)
        each = np.arange(len(observations))[:, None]
        blocked = observations[each, WALLS, ahead[..., 0], ahead[..., 1]] != 0
        return np.where(blocked, np.inf, away).argmin(axis=1), None


if __name__ == "__main__":
    for size in (8, 16, 28):
        print(f"ours at {size}: {evaluate(Greedy(), size=size, corner_cutting=True).success:.1%}")
    for path in sys.argv[1:]:
        print(f"{path}: {evaluate(Greedy(), path).success:.1%}")
