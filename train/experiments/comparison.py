"""``gridnav compare``: saved rows, then statistics over seeds, then a table and plots."""

import contextlib
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.evaluation.scores import Estimate
from agents.progress import progress_bar
from agents.storage.files import write_atomically
from gridnav_env import checks
from train import plots
from train.experiments.files import Experiment, Job
from train.experiments.jobs import run_locally, run_on_cluster
from train.folder import claim, read_json, write_csv, write_json

FORMAT = 1
_ROWS = "rows"
_SHARES = "success", "shortest", "held_out_error", "seen_success"
_PERCENT = *_SHARES, "gap_closed", "excess_length", "replanner_excess_length", "detours_saved"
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
        return folder / _ROWS / f"{job.key}.json"

    with claim(folder, _ROWS, resume=True):
        (folder / _ROWS).mkdir(exist_ok=True)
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


def _grouped(rows: list[Row], metric: str) -> dict[str, dict[Any, np.ndarray]]:
    """A metric over seeds, for each variant and x."""
    groups: dict[str, dict[Any, list[float]]] = {}
    for row in rows:
        if row.get(metric) is not None:
            x = _hashable(row["x"])
            scale = 100 if metric in _PERCENT else 1
            groups.setdefault(row["variant"], {}).setdefault(x, []).append(scale * row[metric])
    return {
        name: {x: np.array(one) for x, one in points.items()} for name, points in groups.items()
    }


def _curves(experiment: Experiment, jobs: list[Job], records: list[Row]) -> plots.Curves:
    """For each kind of return and each variant, its mean over seeds at each review."""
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
                    mean = Estimate.mean(np.array([row[column] for row in reviews]))
                    curves.setdefault(label, {}).setdefault(name, {})[step] = mean
    return curves


def _literal(text: Any) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(str(text).split()))


def _cell(values: np.ndarray | None, failed: int, digits: int) -> str:
    parts = [] if values is None else [_spread(values, digits)]
    return "; ".join([*parts, f"**{failed} failed**"] if failed else parts)


def _spread(values: np.ndarray, digits: int) -> str:
    mean = Estimate.mean(values)
    if len(values) == 1:
        return f"{mean:z.{digits}f} (1 seed)"
    spread = f"{values.min():z.{digits}f} to {values.max():z.{digits}f}, {len(values)} seeds"
    return f"{mean:z.{digits}f} ± {mean.high - mean:.{digits}f} ({spread})"


def _plotted(values: np.ndarray, metric: str) -> Estimate:
    """A mean whose interval stops at 0 and 100, if it is a share of tasks or actions."""
    mean = Estimate.mean(values)
    if metric not in _SHARES:
        return mean
    return Estimate(mean, *np.clip([mean.low, mean.high], 0, 100))


def _report(experiment: Experiment, rows: list[Row], failures: list[_Failure], folder: Path) -> str:
    lines = [
        f"# {_literal(experiment.title)}",
        "",
        "Mean ± 95% interval over seeds (least to most).",
    ]
    failed = Counter((job.variant, _hashable(x)) for job, _ in failures for x, _ in job.tests)
    names = list({job.variant: None for job in experiment.jobs})
    xs = list({_hashable(x): None for job in experiment.jobs for x, _ in job.tests})
    for metric in [*experiment.metrics, "seconds"]:
        if not (groups := _grouped(rows, metric)):
            continue
        label = metric.replace("_", " ") + (", %" if metric in _PERCENT else "")
        digits = 0 if metric == "seconds" else 2 if metric in _PERCENT else 3
        heads = [label if x is None else _literal(f"{experiment.x} = {x}") for x in xs]
        lines += ["", f"## {label}", "", f"| | {' | '.join(heads)} |"]
        lines.append("| --- " * (len(xs) + 1) + "|")
        for name in names:
            cells = [_cell(groups.get(name, {}).get(x), failed[name, x], digits) for x in xs]
            lines.append(f"| {_literal(name)} | {' | '.join(cells)} |")
        if metric != "seconds":
            means = {
                name: {x: _plotted(one, metric) for x, one in points.items()}
                for name, points in groups.items()
            }
            title = experiment.title + (f" (without {len(failures)} failed)" if failures else "")
            plots.comparison(means, title, experiment.x, label, folder / f"{metric}.png")
    if failures:
        lines += ["", "## Failed runs", "", "They are no part of the means above.", ""]
        lines += [f"- {_literal(failure.describe(experiment.x))}" for failure in failures]
    table = "\n".join(lines) + "\n"
    write_atomically(folder / "table.md", table)
    write_csv(folder / "rows.csv", rows)
    return table
