"""Running an experiment's jobs: in local processes, or on a Dask cluster."""

import base64
import multiprocessing
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch

from agents import evaluate, expert_demonstrations
from train.config import RunConfig
from train.experiments.files import Job
from train.runs import IMITATED_FILE, train

Outcome = tuple[Job, list[dict[str, Any]] | BaseException]
_ONE_AT_A_TIME = threading.Lock()


def run_job(job: Job, threads: int) -> list[dict[str, Any]]:
    """Trains in a temporary folder, and returns one row of scores for each of the job's tests."""
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as scratch:
        folder, demos, tasks = (Path(scratch, name) for name in ("run", "demos.npz", "tasks.mat"))
        config = RunConfig.from_json(job.config | {"demos": job.config["demos"] and str(demos)})
        if job.demos:
            demos.write_bytes(base64.b64decode(job.demos))
        elif job.maps:
            expert_demonstrations(job.maps, seed=config.seed, **config.env).save(demos)
        _, seconds, held_out_error, _ = train(config, folder)
        rows = []
        for x, test in job.tests:
            if "tasks" in test:
                tasks.write_bytes(base64.b64decode(test["tasks"]))
                test = test | {"tasks": tasks}
            scores = evaluate(folder, **test).to_json()
            del scores["intervals"]
            row = {"variant": job.variant, "x": x, "seed": config.seed} | scores
            row |= {"seconds": seconds, "threads": threads, "held_out_error": held_out_error}
            teacher, optimum = scores["teacher_return"], scores["optimal_return"]
            if teacher is not None and optimum - teacher > 1e-9:
                row["gap_closed"] = (scores["expected_return"] - teacher) / (optimum - teacher)
            if (folder / IMITATED_FILE).exists():
                start = evaluate(folder / IMITATED_FILE, **test)
                row |= {
                    "imitated_success": float(start.success),
                    "imitated_return": float(start.expected_return),
                }
            rows.append(row)
        return rows


def run_locally(jobs: list[Job], workers: int | None) -> Iterator[Outcome]:
    """A process for each job, so that a crash takes no other with it. They share the cores."""
    cores = torch.get_num_threads()
    workers = min(workers or cores, len(jobs))
    context = multiprocessing.get_context("spawn")

    def isolated(job: Job) -> list[dict[str, Any]]:
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(run_job, job, max(1, cores // workers)).result()

    pool = ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(isolated, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.exception() or future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_on_worker(job: Job) -> list[dict[str, Any]]:
    """Seeds are global to a process, so the threads of one Dask worker take turns."""
    with _ONE_AT_A_TIME:
        return run_job(job, 1)


def run_on_cluster(jobs: list[Job], scheduler: str) -> Iterator[Outcome]:
    """Dask runs a lost worker's jobs again elsewhere. Workers need gridnav, but no shared disk."""
    try:
        import distributed
    except ImportError as error:
        raise ValueError("--scheduler needs Dask; install gridnav with its [dask] extra") from error

    with distributed.Client(scheduler, timeout=15, set_as_default=False) as client:
        futures = {client.submit(_run_on_worker, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except Exception as error:
                yield futures[future], error
