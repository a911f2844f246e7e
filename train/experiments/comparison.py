"""``gridnav compare``: saved rows, then statistics over seeds, then a table and plots."""

import contextlib
import math
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.evaluation.scores import OF_SUCCESSES, POSSIBLE, Estimate
from agents.progress import progress_bar
from agents.storage.files import write_atomically
from gridnav_env import checks
from train.drawing import plots
from train.experiments.files import Experiment, Job
from train.experiments.jobs import run_locally, run_on_cluster
from train.folder import claim, read_json, write_csv, write_json

FORMAT = 1
ROWS = "rows"
_POSSIBLE = POSSIBLE | {
    **dict.fromkeys(("held_out_error", "seen_success"), (0, 1)),
    "gap_closed": (-math.inf, 1),
    "seconds": (0, math.inf),
}
_AMOUNTS = "expected_return", "regret", "seconds"
"""All other metrics are given in %."""
_FEW_SEEDS = 5
_CURVES = {"training_return": "return in training", "expected_return": "return in validation"}
Row = dict[str, Any]


class Comparison(NamedTuple):
    """The Markdown table, the rows behind it, and a message for each run that failed."""

    table: str
    rows: list[Row]
    failures: list[str]


class _Failure(NamedTuple):
    job: Job
    message: str

    def describe(self, x: str | None) -> str:
        values = ", ".join(str(value) for value, _ in self.job.tests)
        where = f", {x} = {values}" if x else ""
        return f"{self.job.variant}{where}, seed {self.job.config['seed']}: {self.message}"


def compare(
    experiment: Experiment,
    folder: str | os.PathLike[str],
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Runs the jobs that have no saved row yet, and writes ``table.md``, ``rows.csv`` and plots.

    Args:
        experiment: From ``load_experiment``.
        folder: New, or that of an earlier comparison, whose finished runs are not repeated.
        workers: Local processes. By default one for each core.
        scheduler: The address of a Dask scheduler to use instead.
        progress: Whether to show a bar on stderr.
    """
    if workers is not None:
        checks.whole("workers", workers, 1, 1024)
    folder, failures = Path(folder).expanduser(), list[_Failure]()

    def saved(job: Job) -> Path:
        return folder / ROWS / f"{job.key}.json"

    with claim(folder, ROWS, resume=True):
        (folder / ROWS).mkdir(exist_ok=True)
        if waiting := [job for job in experiment.jobs if not saved(job).exists()]:
            outcomes = (
                run_on_cluster(waiting, scheduler) if scheduler else run_locally(waiting, workers)
            )
            with contextlib.closing(outcomes):
                for job, outcome in progress_bar("runs", progress, len(waiting), iterable=outcomes):
                    if isinstance(outcome, BaseException):
                        failures.append(_Failure(job, " ".join(str(outcome).split())))
                    else:
                        record = {"format": FORMAT, "config": job.config, **outcome}
                        write_json(saved(job), record)
        done = [job for job in experiment.jobs if saved(job).exists()]
        records = [read_json(saved(job), "comparison", FORMAT) for job in done]
        rows = [row for record in records for row in record["rows"]]
        if curves := _curves(experiment, done, records):
            plots.learning_curves(curves, experiment.title, folder / "curves.png")
        failures.sort(key=lambda failure: experiment.jobs.index(failure.job))
        table = _report(experiment, rows, failures, folder)
    return Comparison(table, rows, [failure.describe(experiment.x) for failure in failures])


def _hashable(x: Any) -> Any:
    return str(x) if isinstance(x, list | dict) else x


def _grouped(rows: list[Row], metric: str) -> plots.Series:
    """A metric over seeds, for each variant and x."""
    groups: dict[str, dict[Any, list[float]]] = {}
    for row in rows:
        if row.get(metric) is not None:
            x = _hashable(row["x"])
            groups.setdefault(row["variant"], {}).setdefault(x, []).append(row[metric])
    scale = 1 if metric in _AMOUNTS else 100
    least, most = np.multiply(scale, _POSSIBLE.get(metric, (-math.inf, math.inf)))

    def over_seeds(values: list[float]) -> plots.Seeds:
        scaled = np.multiply(scale, values)
        return plots.Seeds(scaled, Estimate.mean(scaled).within(least, most))

    return {
        name: {x: over_seeds(one) for x, one in points.items()} for name, points in groups.items()
    }


def _curves(experiment: Experiment, jobs: list[Job], records: list[Row]) -> plots.Curves:
    """For each kind of return and each variant, the seeds' values at each review."""
    runs: dict[str, list[list[Row]]] = {}
    for job, record in zip(jobs, records, strict=True):
        one_value = experiment.x and len(job.tests) == 1
        name = f"{job.variant}, {experiment.x} = {job.tests[0][0]}" if one_value else job.variant
        curve = [row for row in record.get("curve", ()) if row["phase"] == "reinforcement"]
        runs.setdefault(name, []).append(curve)
    curves: plots.Curves = {}
    for name, seeds in runs.items():
        for column, label in _CURVES.items():
            for reviews in zip(*seeds, strict=False):
                if all(row.get(column) is not None for row in reviews):
                    step = float(np.mean([row["step"] for row in reviews]))
                    values = np.array([row[column] for row in reviews])
                    curves.setdefault(label, {}).setdefault(name, {})[step] = values
    return curves


def _literal(text: Any) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(str(text).split()))


def _cell(seeds: plots.Seeds | None, failed: int, digits: int) -> str:
    parts = [] if seeds is None else [_spread(*seeds, f"z.{digits}f")]
    return "; ".join([*parts, f"**{failed} failed**"] if failed else parts)


def _spread(values: np.ndarray, mean: Estimate, form: str) -> str:
    if len(values) == 1:
        return f"{mean:{form}} (1 seed)"
    each = ", ".join(format(value, form) for value in values)
    if len(values) > _FEW_SEEDS:
        each = f"{values.min():{form}} to {values.max():{form}}"
    return f"{mean:{form}} ({mean.low:{form}} to {mean.high:{form}}; {len(values)} seeds: {each})"


def _report(experiment: Experiment, rows: list[Row], failures: list[_Failure], folder: Path) -> str:
    lines = [
        f"# {_literal(experiment.title)}",
        "",
        f"The mean over seeds (its 95% interval; each seed, or past {_FEW_SEEDS} their range).",
    ]
    failed = Counter((job.variant, _hashable(x)) for job, _ in failures for x, _ in job.tests)
    names = list({job.variant: None for job in experiment.jobs})
    xs = list({_hashable(x): None for job in experiment.jobs for x, _ in job.tests})
    for metric in [*experiment.metrics, "seconds"]:
        if not (groups := _grouped(rows, metric)):
            continue
        label = metric.replace("_", " ") + " (successes only)" * (metric in OF_SUCCESSES)
        label += "" if metric in _AMOUNTS else ", %"
        digits = 0 if metric == "seconds" else 3 if metric in _AMOUNTS else 2
        heads = [label if x is None else _literal(f"{experiment.x} = {x}") for x in xs]
        lines += ["", f"## {label}", "", f"| | {' | '.join(heads)} |"]
        lines.append("| --- " * (len(xs) + 1) + "|")
        for name in names:
            cells = [_cell(groups.get(name, {}).get(x), failed[name, x], digits) for x in xs]
            lines.append(f"| {_literal(name)} | {' | '.join(cells)} |")
        if metric != "seconds":
            title = experiment.title + (f" (without {len(failures)} failed)" if failures else "")
            plots.comparison(groups, title, experiment.x, label, folder / f"{metric}.png")
    if failures:
        lines += ["", "## Failed runs", "", "They are no part of the means above.", ""]
        lines += [f"- {_literal(failure.describe(experiment.x))}" for failure in failures]
    table = "\n".join(lines) + "\n"
    write_atomically(folder / "table.md", table)
    write_csv(folder / "rows.csv", rows)
    return table
