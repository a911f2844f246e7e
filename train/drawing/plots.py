"""Charts, drawn from saved rows. They need no display."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, ScalarFormatter

from agents.evaluation.scores import Estimate
from agents.storage.files import write_atomically

_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_MARKERS = "osD^vPXh"
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs stays text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
}
_SHARES = {"success": "success", "shortest": "shortest path"}
_PHASES = {"imitation": "gradient steps", "reinforcement": "env steps"}
_SEED: Any = {"ls": "", "marker": ".", "alpha": 0.5}


class Seeds(NamedTuple):
    """Each seed's value, and their mean."""

    values: np.ndarray
    mean: Estimate


Series = dict[str, dict[Any, Seeds]]
"""By variant, then by x."""
Curves = dict[str, dict[str, dict[float, np.ndarray]]]
"""Each seed's value: by what is plotted, then by variant, then by env steps."""


def _save(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    write_atomically(path, picture.getvalue())


@mpl.rc_context(_STYLE)
def learning_curve(metrics: list[dict[str, Any]], title: str, path: Path, has_fog: bool) -> None:
    """Validation success and return through each phase of a run."""
    phases = [phase for phase in _PHASES if any(row["phase"] == phase for row in metrics)]
    figure = Figure((4.5 * len(phases) + 0.5, 5.5), layout="constrained")
    grid = figure.subplots(2, len(phases), sharex="col", sharey="row", squeeze=False)
    for phase, (top, bottom) in zip(phases, grid.T, strict=True):
        rows = [row for row in metrics if row["phase"] == phase]
        steps = [row["step"] for row in rows]
        for name, colour, marker in zip(_SHARES, _COLOURS, _MARKERS, strict=False):
            if rows[0][name] is not None:
                shares = [100 * row[name] for row in rows]
                top.plot(steps, shares, color=colour, marker=marker, label=_SHARES[name])
        returns = [row["expected_return"] for row in rows]
        bottom.plot(steps, returns, "o-", color=_COLOURS[0], label="agent")
        labels = ("optimal without fog", "replanner") if has_fog else ("optimal", "teacher")
        for name, line, label in zip(("optimal", "teacher"), ("--", ":"), labels, strict=True):
            if (level := rows[0][f"{name}_return"]) is not None:
                bottom.axhline(level, color="0.3", linestyle=line, label=label)
        top.set(title=phase, ylim=(-3, 103))
        bottom.set(xlabel=_PHASES[phase])
        bottom.xaxis.set_major_formatter(EngFormatter(sep=""))
    for axes, label in zip(grid[:, 0], ("% of validation tasks", "validation return"), strict=True):
        axes.set_ylabel(label)
        axes.legend()
    figure.suptitle(title)
    _save(figure, path)


def _errors(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.nan_to_num([(one - one.low, one.high - one) for one in estimates]).T


@mpl.rc_context(_STYLE)
def comparison(
    series: Series,
    title: str,
    x_label: str | None,
    y_label: str,
    path: Path,
) -> None:
    """Means, intervals and seeds: a line for each name along x, or a row for each with no x."""
    figure = Figure((7.5, 4.5 if x_label else 1.5 + 0.3 * len(series)), layout="constrained")
    axes = figure.subplots()
    if x_label is None:
        means = [points[None].mean for points in series.values()]
        for row, points in enumerate(series.values()):
            axes.plot(points[None].values, 0 * points[None].values + row + 0.2, color="k", **_SEED)
        axes.errorbar(
            means, range(len(means)), xerr=_errors(means), fmt="o", color=_COLOURS[0], capsize=3
        )
        axes.set_yticks(range(len(means)), list(series))
        axes.set(xlabel=y_label, ylim=(len(means) - 0.5, -0.5))
    else:
        _draw_lines(axes, series)
        axes.set(xlabel=x_label, ylabel=y_label)
    figure.suptitle(title)
    _save(figure, path)


@mpl.rc_context(_STYLE)
def learning_curves(curves: Curves, title: str, path: Path) -> None:
    """Means against env steps, with the range of the seeds as bands."""
    figure = Figure((4.5 * len(curves) + 2.5, 4.2), layout="constrained")
    names, lines = list({name: None for series in curves.values() for name in series}), {}
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (label, series) in zip(panels, curves.items(), strict=True):
        for name, points in series.items():
            index, means = names.index(name), [one.mean() for one in points.values()]
            colour, marker = _COLOURS[index % 7], _MARKERS[index % 8]
            style: Any = {"color": colour, "marker": marker, "ls": ("-", "--", ":")[index // 7 % 3]}
            (lines[name],) = axes.plot(list(points), means, ms=4, **style)
            lows, highs = np.array([(one.min(), one.max()) for one in points.values()]).T
            axes.fill_between(list(points), lows, highs, color=colour, alpha=0.15, linewidth=0)
        axes.set(title=label, xlabel="env steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _legend(panels[-1], [lines[name] for name in names], names)
    figure.suptitle(title)
    _save(figure, path)


def _draw_lines(axes: Axes, series: Series) -> None:
    ticks = list({x: None for points in series.values() for x in points})
    numeric = all(type(x) in (int, float) for x in ticks)
    lines = []
    for index, points in enumerate(series.values()):
        xs = [x if numeric else ticks.index(x) for x in points]
        means = [one.mean for one in points.values()]
        for x, (values, _) in zip(xs, points.values(), strict=True):
            axes.plot([x] * len(values), values, color=_COLOURS[index % 7], **_SEED)
        style: Any = {"color": _COLOURS[index % 7], "marker": _MARKERS[index % 8], "capsize": 3}
        lines.append(axes.errorbar(xs, means, _errors(means), **style))
    if numeric and 0 < 8 * min(ticks) <= max(ticks):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.minorticks_off()
    axes.set_xticks(ticks if numeric else range(len(ticks)), [str(x) for x in ticks])
    _legend(axes, lines, list(series))


def _legend(axes: Axes, lines: list[Any], names: list[str]) -> None:
    # Set afterwards, since a legend drops a label that begins with an underscore.
    legend = axes.legend(lines, ["x"] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5))
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
