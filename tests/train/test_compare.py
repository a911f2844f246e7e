import csv
import json
import os
import subprocess
import sys
import threading
import time
from unittest.mock import patch

import numpy as np
import psutil
import pytest
import torch
from distributed import LocalCluster

from agents.planners import PLANNERS
from gridnav_env.layouts import LAYOUTS
from tests.gridnav_env.test_maps import write, write_paper_file
from train.experiments import NAMED
from train.experiments.comparison import compare
from train.experiments.files import load_experiment
from train.experiments.jobs import run_job

EXPERIMENT = """
title = "Costs in $ and $\\\\nope"
seeds = 2
x = "test.size"
values = [7, 9]

[common]
algo = "none"
size = 7
imitation_steps = 40

[variants]
"=cmd|<b>" = {}
diverges = { learning_rate = 1e30, seeds = 1 }
"""


def run_here(jobs, _workers):
    """``run_locally`` without its processes, each of which takes seconds to import torch."""
    for job in jobs:
        try:
            yield job, run_job(job, torch.get_num_threads())
        except RuntimeError as error:
            yield job, error


def test_a_comparison_survives_a_failure_and_resumes(gridnav, tmp_path):
    write(tmp_path / "mine.toml", EXPERIMENT)
    with patch("train.experiments.comparison.run_locally", run_here):
        code, out, err = gridnav("compare", "mine.toml")
    assert code == 1 and "failed: diverges, test.size = 7, 9, seed 0: training diverged" in err
    assert "| diverges | **1 failed** | **1 failed** |" in out and "training diverged" in out
    assert "safetensors" not in out + err
    assert "| =cmd\\|\\<b\\> |" in out and "2 seeds" in out and "test.size = 9" in out
    folder = tmp_path / "runs/mine"
    assert (folder / "success.png").exists() and (folder / "table.md").read_text() == out
    rows = list(csv.DictReader((folder / "rows.csv").read_text().splitlines()))
    assert [(row["variant"], row["x"], row["seed"]) for row in rows] == [
        ("'=cmd|<b>", x, seed) for seed in "01" for x in "79"
    ]
    stamps = {path: path.stat().st_mtime_ns for path in (folder / "rows").iterdir()}
    # Only the failed run is tried again, and its error now has to come from another process.
    assert gridnav("compare", "mine.toml")[:2] == (1, out)
    write(tmp_path / "mine.toml", EXPERIMENT.split("diverges")[0])
    code, again, _ = gridnav("compare", "mine.toml")
    assert code == 0 and set(again.splitlines()) < set(out.splitlines()) and "failed" not in again
    assert stamps == {path: path.stat().st_mtime_ns for path in (folder / "rows").iterdir()}


def test_a_table_shows_few_seeds_and_only_possible_intervals(gridnav, tmp_path, monkeypatch):
    def run(jobs, _):
        for job, share in zip(jobs, (0.64, 0.94), strict=False):
            row = {"variant": "a", "x": None, "success": share, "excess_length": share}
            yield job, {"rows": [row]}
        if len(jobs) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("train.experiments.comparison.run_locally", run)
    write(tmp_path / "a.toml", "metrics = ['success', 'excess_length']\n[variants.a]")
    assert "stopped; to go on, give the same command again" in gridnav("compare", "a.toml")[2]
    out = gridnav("compare", "a.toml", "--seeds", 2)[1]
    assert "| a | 79.00 (0.00 to 100.00; 2 seeds: 64.00, 94.00) |" in out
    assert "excess length (successes only), %" in out and "(0.00 to 269.59;" in out


@pytest.mark.parametrize("name", NAMED)
def test_named_experiments_load(tmp_path, name):
    for size in (8, 16, 28):
        write_paper_file(
            tmp_path / f"gridworld_{size}_test.mat", np.zeros((size, size), bool), [(1, 1), (1, 2)]
        )
    jobs = load_experiment(name, seeds=2, data=tmp_path).jobs
    assert len({job.key for job in jobs}) == len(jobs) >= 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("size = 7", "sise = 7"), "got 'sise'"),
        (("size = 7", "size = 1"), "size must be"),
        (("size = 7", "init = 'zero'"), "init must be"),
        (("seeds = 2", "seeds = 1_000_000"), "seeds must be"),
        (("seeds = 2", "seed = 2"), "got 'seed'"),
        (("[7, 9]", "7"), "values must be a list"),
        (("[7, 9]", "[7, 1]"), "size must be"),
        (("[7, 9]", "[7, 7]"), "values must differ"),
        (("size = 7", "size = 7\nplanner = 'cnn'"), "only at the size"),
        (("[7, 9]", "[7"), "not readable as TOML"),
    ],
)
def test_a_bad_experiment_fails_before_any_run(tmp_path, edit, message):
    with pytest.raises(ValueError, match=message):
        load_experiment(str(write(tmp_path / "a.toml", EXPERIMENT.replace(*edit))))


def test_a_cluster_loses_a_worker_and_shares_no_files(tmp_path):
    tasks = write_paper_file(tmp_path / "a.mat", np.zeros((7, 7), bool), [(1, 1), (1, 2)])
    text = "seeds = 3\n[variants.a]\nalgo = 'none'\nsize = 7\nimitation_steps = 200\n"
    text += "test.tasks = 'a.mat'"
    experiment = load_experiment(str(write(tmp_path / "a.toml", text)))
    tasks.unlink()
    local = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **local) as cluster:
        address, home, killed = cluster.scheduler_address, tmp_path / "worker", threading.Event()
        flags = "--host 127.0.0.1 --no-nanny --no-dashboard --nthreads 1"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *flags.split()]
        home.mkdir()
        worker = subprocess.Popen(command, cwd=home, env=os.environ | {"TMPDIR": str(home)})

        def replace_in_mid_run():
            while worker.poll() is None:
                time.sleep(0.02)
                if list(home.glob("*/run/run.json")):
                    worker.kill()
                    killed.set()
            cluster.scale(1)

        try:
            cluster.wait_for_workers(1, timeout=60)
            threading.Thread(target=replace_in_mid_run, daemon=True).start()
            result = compare(experiment, tmp_path / "out", scheduler=address)
        finally:
            worker.kill()
            worker.wait()
    assert killed.is_set() and result.failures == []
    assert [(row["seed"], row["episodes"]) for row in result.rows] == [(0, 1), (1, 1), (2, 1)]


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_workers_end_with_the_comparison(tmp_path, stop):
    write(tmp_path / "a.toml", "seeds = 1\n[variants.a]\nalgo = 'none'\nimitation_seconds = 300")
    (tmp_path / "tmp").mkdir()
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path / "tmp")}}
    with psutil.Popen([sys.executable, "-m", "train", "compare", "a.toml"], **options) as process:
        while not list(tmp_path.glob("tmp/*/*/run/run.json")):
            assert process.poll() is None
            time.sleep(0.05)
        workers = process.children()
        getattr(process, stop)()
    _, alive = psutil.wait_procs(workers, timeout=2)
    assert workers and all(one.status() == psutil.STATUS_ZOMBIE for one in alive)
    assert stop == "kill" or not list(tmp_path.glob("tmp/*/*/run"))


OWN = """
from agents.planners import PLANNERS
from gridnav_env.layouts import LAYOUTS, Layout
from gridnav_env.randomness import uniform

def dots(walls, rng, density):
    for col in range(1, walls.shape[1] - 1):
        walls[3, col] = uniform(rng) < density

LAYOUTS["dots"] = Layout(dots, 0.4)
PLANNERS["mine"] = type("Mine", (PLANNERS["converged"],), {})
"""


def test_a_users_own_method_runs_beside_ours_with_its_curves(tmp_path):
    text = (
        "imports = ['my_method']\nseeds = 2\nmetrics = ['success', 'seen_success']\n[variants.a]\n"
    )
    text += "planner = 'mine'\nlayout = 'dots'\nsize = 9\nmaps = 10\n"
    text += "imitation_steps = 100\nsteps = 12000"
    module = write(tmp_path / "my_method.py", OWN)
    with patch.dict(PLANNERS), patch.dict(LAYOUTS):
        experiment = load_experiment(str(write(tmp_path / "a.toml", text)))
    module.unlink()  # A worker may share no disk.
    assert experiment.jobs[0].config["env"]["levels"] == 8
    result = compare(experiment, tmp_path / "out")
    assert not result.failures and "seen success" in result.table
    assert (tmp_path / "out/curves.png").exists()
    (path, _) = (tmp_path / "out/rows").iterdir()
    assert json.loads(path.read_text())["curve"][-1]["training_return"] > -1.5
