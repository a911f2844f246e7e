"""Timing two things side by side."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

Work = Callable[[], Any]
HEADER = "| interface | against | ours | theirs | ratio | our warm-up |\n" + "| --- " * 6 + "|"


def seconds(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def duration(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


class Race(NamedTuple):
    """Seconds for one unit of work, ours and the peer's, and our first call's extra seconds."""

    name: str
    peer: str
    ours: float
    theirs: float
    warm_up: float

    def __str__(self) -> str:
        times = f"{duration(self.ours)} | {duration(self.theirs)} | {self.theirs / self.ours:.3g}×"
        return f"| {self.name} | {self.peer} | {times} | {self.warm_up:.2f} s |"


def race(
    name: str, ours: Work, peer: str, theirs: Work, units: tuple[int, int] = (1, 1), rounds: int = 5
) -> Race:
    """Runs each once to warm up, then both in turn, and takes the medians."""
    first, _ = seconds(ours), seconds(theirs)
    laps = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    our_time, their_time = (statistics.median(side) for side in zip(*laps, strict=True))
    return Race(name, peer, our_time / units[0], their_time / units[1], max(0, first - our_time))
