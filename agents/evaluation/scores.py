"""Scores with their 95% confidence intervals."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

_Z = 1.959964
_RATES = "success", "collision", "timeout", "shortest", "replanner_success"
OF_SUCCESSES = "excess_length", "replanner_excess_length"
"""These count only the episodes that arrived, so failing the hard tasks improves them."""
POSSIBLE: dict[str, tuple[float, float]] = {
    **dict.fromkeys((*_RATES, "spl"), (0, 1)),
    **dict.fromkeys((*OF_SUCCESSES, "regret"), (0, math.inf)),
    "detours_saved": (-math.inf, 1),
}
"""The range of each score that has one."""


class Estimate(float):
    """A number that also has the ``low`` and ``high`` ends of its 95% interval."""

    low: float
    high: float

    def __new__(cls, value: float, low: float = math.nan, high: float = math.nan) -> Self:
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high = float(low), float(high)
        return estimate

    @classmethod
    def rate(cls, events: np.ndarray, evidence: int | None = None) -> Self:
        """A share, with Wilson's interval, which stays sound at 0 and 1.

        ``evidence`` is how many of the events are independent; by default all. One has no interval.
        """
        count, share = evidence or len(events), events.mean()
        if count == 1:
            return cls(share)
        pull = _Z**2 / count
        half = _Z * math.sqrt(share * (1 - share) / count + pull / (4 * count))
        low, high = ((share + pull / 2 + side) / (1 + pull) for side in (-half, half))
        return cls(share, min(share, max(0.0, low)), max(share, min(1.0, high)))

    @classmethod
    def mean(cls, values: np.ndarray, evidence: int | None = None) -> Self:
        """A mean, with Student's interval. ``evidence`` is as for ``rate``."""
        from scipy.special import stdtrit

        count, mean = evidence or len(values), values.mean()
        if count == 1:
            return cls(mean)
        half = stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count)
        return cls(mean, mean - half, mean + half)

    @classmethod
    def of(cls, name: str, values: np.ndarray, evidence: int) -> Self:
        """The score of that name."""
        estimate = (cls.rate if name in _RATES else cls.mean)(values, evidence)
        return estimate.within(*POSSIBLE.get(name, (-math.inf, math.inf)))

    def within(self, least: float, most: float) -> Self:
        """With its interval cut to a range. Luck may put the mean itself outside that."""
        bounds = min(least, float(self)), max(most, float(self))
        return type(self)(self, *np.clip([self.low, self.high], *bounds))


_SEEN = {True: "unseen in training", False: "trained on", None: "not known to be unseen"}
_SHARES = {
    "success": "success",
    "collision": "collision",
    "timeout": "time-out",
    "shortest": "shortest path",
    "spl": "SPL",
    "excess_length": "excess length",
    "replanner_success": "replanner success",
    "replanner_excess_length": "replanner excess",
    "detours_saved": "detours saved",
}
_RETURNS = {
    "episode_return": "return",
    "expected_return": "expected return",
    "replanner_return": "replanner return",
    "teacher_return": "teacher's return",
    "optimal_return": "optimal return",
    "regret": "regret",
}
_REMARKS = dict.fromkeys(OF_SUCCESSES, "successes only")
_REMARKS_UNDER_FOG = _REMARKS | {
    "teacher_return": "the replanner's",
    "optimal_return": "knows the whole map",
    "regret": "against that optimum",
}


@dataclasses.dataclass(frozen=True)
class Scores:
    """What ``evaluate`` found. What cannot be known is None.

    Returns are undiscounted. They are unshaped too, except through an env, which pays what it pays.

    Attributes:
        episodes: How many were played.
        tasks: How many different tasks they were.
        scored: What those were, in words.
        unseen: Whether they lie outside what the agent trained on.
        skipped: The lines of a task file that could not be played.
        success: The share that reached the goal. In an env that has no ``is_success``, the share
            that terminated with a positive reward.
        collision: The share with a collision, a fall into a pit or a meeting with a mover.
        timeout: The share that ran out of steps.
        shortest: The share that reached the goal by a shortest path, without a collision.
        spl: Success weighted by path length (Anderson et al., 2018): the mean, over all episodes,
            of success × shortest / max(shortest, walked).
        excess_length: Among the successes, the walk's length over the shortest, less 1.
        episode_return: The mean return of the episodes played.
        expected_return: The agent's return on the same tasks, free of the luck of slipping where
            that can be worked out exactly. Otherwise it is ``episode_return``.
        teacher_return: The exact expected return of the shortest-path expert. Under fog, the mean
            return of the replanner.
        optimal_return: The best expected return of any policy that knows the whole map. Under fog
            no agent does, so there it is only a bound.
        regret: ``optimal_return`` less ``expected_return``.
        replanner_success: Under fog or among movers, ``success`` for the classical replanner on the
            same tasks.
        replanner_excess_length: Likewise.
        detours_saved: Of all that the replanner walks beyond the shortest paths, the share that the
            agent does not. A failure of either is charged its whole time limit.
        replanner_return: Among movers, the replanner's ``episode_return``.
    """

    episodes: int
    tasks: int | None
    scored: str
    unseen: bool | None
    skipped: int
    success: Estimate
    timeout: Estimate
    episode_return: Estimate
    expected_return: Estimate
    collision: Estimate | None = None
    shortest: Estimate | None = None
    spl: Estimate | None = None
    excess_length: Estimate | None = None
    teacher_return: Estimate | None = None
    optimal_return: Estimate | None = None
    regret: Estimate | None = None
    replanner_success: Estimate | None = None
    replanner_excess_length: Estimate | None = None
    detours_saved: Estimate | None = None
    replanner_return: Estimate | None = None

    def to_json(self) -> dict[str, Any]:
        """Each score by name, and their ``intervals``. What is unknown is None."""
        known = {name: item for name, item in vars(self).items() if isinstance(item, Estimate)}
        intervals = {
            name: None if math.isnan(item.low) else [item.low, item.high]
            for name, item in known.items()
        }
        return vars(self) | {name: float(known[name]) for name in known} | {"intervals": intervals}

    def __str__(self) -> str:
        lines = [f"Scored on {self.scored}: {_SEEN[self.unseen]}."]
        if self.tasks != self.episodes:
            lines.append(f"{'episodes':<18}{self.episodes:>8}")
        if self.tasks is not None:
            lines.append(f"{'tasks':<18}{self.tasks:>8}")
        if not math.isnan(self.timeout.low):
            lines[-1] += "   95% interval"
        under_fog = self.replanner_success is not None and self.replanner_return is None
        remarks = _REMARKS_UNDER_FOG if under_fog else _REMARKS
        for name, label in (_SHARES | _RETURNS).items():
            if (item := getattr(self, name)) is not None:
                form = "z.2%" if name in _SHARES else "z.4f"
                ends = f"{item.low:{form}} to {item.high:{form}}"
                interval = "" if math.isnan(item.low) else ends
                remark = f"({remarks[name]})" if name in remarks else ""
                line = f"{label:<18}{format(item, form):>8}   {interval:<20} {remark}"
                lines.append(line.rstrip())
        return "\n".join(lines)
