"""From each episode's raw results to scores."""

from typing import Any

import numpy as np

from agents.evaluation.batches import Provenance
from agents.evaluation.references import Columns
from agents.evaluation.scores import Estimate, Scores
from gridnav_env.solvers.expert import TIE

Measures = dict[str, np.ndarray]
"""By a score's name, what it is the mean of. Bools make a rate."""


def summarise(raw: Columns, provenance: Provenance) -> Scores:
    """A score whose columns are missing, or hold NaN, is None."""
    episodes = len(raw["total"])
    tasks = len(np.unique(raw["task"])) if "task" in raw else None
    # An episode that only repeats another, to the last digit, is no further evidence.
    repeats = tasks is not None and tasks == len(set(zip(raw["task"], raw["total"], strict=True)))
    evidence = tasks if repeats and tasks else episodes

    if "best" not in raw and not raw["told"].any():
        raw = raw | {"success": raw["rewarded"]}
        words = f"{provenance.description}, where success is an ending with a positive reward"
        provenance = provenance._replace(description=words)
    measures = _of_any_env(raw)
    measures |= _of_lengths(raw) if "best" in raw else {}
    measures |= _of_the_replanner(raw) if "replanner_success" in raw else {}
    estimates: dict[str, Any] = {
        name: Estimate.of(name, values, min(len(values), evidence))
        for name, values in measures.items()
        if len(values) and not np.isnan(values).any()
    }
    return Scores(episodes, tasks, *provenance, **estimates)


def _of_any_env(raw: Columns) -> Measures:
    expected = raw.get("expected", raw["total"])
    measures = {
        "success": raw["success"],
        "timeout": raw["truncated"],
        "episode_return": raw["total"],
        "expected_return": expected,
    }
    if "optimal" in raw:
        measures |= {"teacher_return": raw["teacher"], "optimal_return": raw["optimal"]}
        measures["regret"] = raw["optimal"] - expected
    return measures


def _of_lengths(raw: Columns) -> Measures:
    success, collided = raw["success"], raw["collisions"] > 0
    if np.isnan(raw["best"]).any():
        return {"collision": collided}
    excess = _excess(raw["length"], raw["best"])
    return {
        "collision": collided,
        "shortest": success & (excess == 0) & ~collided,
        "spl": success / (1 + excess),
        "excess_length": excess[success],
    }


def _of_the_replanner(raw: Columns) -> Measures:
    arrived, length = raw["replanner_success"], raw["replanner_length"]
    measures = {
        "replanner_success": arrived,
        "replanner_excess_length": _excess(length, raw["best"])[arrived],
    }
    if "replanner_return" in raw:
        measures["replanner_return"] = raw["replanner_return"]
    # A failure is charged its whole time limit, or giving up early would look like a short cut.
    ours = np.where(raw["success"], raw["length"], np.maximum(raw["length"], raw["limit"]))
    theirs = np.where(arrived, length, np.maximum(length, raw["limit"]))
    if (detours := (theirs - raw["best"]).mean()) > TIE:
        measures["detours_saved"] = (theirs - ours) / detours
    return measures


def _excess(length: np.ndarray, best: np.ndarray) -> np.ndarray:
    return np.where(length < best + TIE, 0, length / best - 1)
