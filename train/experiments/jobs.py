"""Running an experiment's jobs: in local processes, or on a Dask cluster."""

import base64
import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Generator, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch

from agents import evaluate, expert_demonstrations
from train.config import RunConfig
from train.experiments.files import Job
from train.experiments.modules import import_modules
from train.folder import IMITATED_FILE, Checkpoint
from train.runs import train

Record = dict[str, list[dict[str, Any]]]
"""A run's ``rows`` of scores, one for each test, and the ``curve`` of its reviews."""
Outcome = tuple[Job, Record | BaseException]
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def _scratch_folder(within: str | None) -> Iterator[str]:
    """A temporary folder. It is gone when an error is read, so no error may name it."""
    with tempfile.TemporaryDirectory(dir=within) as folder:
        try:
            yield folder
        except Exception as error:
            message = str(error).replace(folder + os.sep, "") or type(error).__name__
            raise RuntimeError(message) from None


def run_job(job: Job, threads: int, within: str | None = None) -> Record:
    """Trains in a temporary folder, and scores the agent on each of the job's tests."""
    torch.set_num_threads(threads)
    with _scratch_folder(within) as scratch:
        import_modules(job.imports)
        folder, demos, tasks = (Path(scratch, name) for name in ("run", "demos.npz", "tasks.mat"))
        config = RunConfig.from_json(job.config | {"demos": job.config["demos"] and str(demos)})
        if job.demos:
            demos.write_bytes(base64.b64decode(job.demos))
        elif job.maps:
            expert_demonstrations(job.maps, seed=config.seed, **config.env).save(demos)
        result, rows = train(config, folder), []
        for x, test in job.tests:
            if "tasks" in test:
                tasks.write_bytes(base64.b64decode(test["tasks"]))
                test = test | {"tasks": tasks}
            scores = evaluate(folder, **test).to_json()
            del scores["intervals"], scores["scored"]
            row = {"variant": job.variant, "x": x, "seed": config.seed} | scores
            row |= {"seconds": result.seconds, "threads": threads}
            row["held_out_error"] = result.held_out_error
            teacher, optimum = scores["teacher_return"], scores["optimal_return"]
            if teacher is not None and optimum - teacher > 1e-9:
                row["gap_closed"] = (scores["expected_return"] - teacher) / (optimum - teacher)
            if config.settings.has_few_maps and "tasks" not in test:
                seen: dict[str, Any] = test | {"split": "train"}
                row["seen_success"] = evaluate(folder, **seen).success
            if (folder / IMITATED_FILE).exists():
                start = evaluate(folder / IMITATED_FILE, **test).to_json()
                row["imitated_success"] = start["success"]
                row["imitated_return"] = start["expected_return"]
            rows.append(row)
        return {"rows": rows, "curve": Checkpoint.load(folder).notes["metrics"]}


def run_locally(jobs: list[Job], workers: int | None) -> Generator[Outcome]:
    """A process for each job, so that a crash takes no other with it. They share the cores."""
    cores, waiting = torch.get_num_threads(), list(reversed(jobs))
    workers = min(workers or cores, len(jobs))
    context, running = multiprocessing.get_context("spawn"), dict[Any, tuple[Job, Any]]()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    job, (ours, theirs) = waiting.pop(), context.Pipe(duplex=False)
                    arguments = theirs, job, max(1, cores // workers), scratch
                    process = context.Process(target=_work, args=arguments)
                    process.start()
                    running[ours] = job, process
                    theirs.close()
                for pipe in wait(running):
                    job, process = running[pipe]
                    yield job, _collect(pipe, process)
                    del running[pipe]
        finally:
            for _, process in running.values():
                process.kill()
                process.join()


def _collect(pipe: Any, process: Any) -> Record | BaseException:
    with pipe:
        try:
            outcome = pipe.recv()
        except EOFError:
            outcome = None
    process.join()
    return outcome or RuntimeError(f"its process died, with exit code {process.exitcode}")


def _work(pipe: Connection, job: Job, threads: int, scratch: str) -> None:
    """A local worker. Its parent deals with Ctrl-C, and it ends when its parent does."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        pipe.send(run_job(job, threads, scratch))
    except RuntimeError as error:
        pipe.send(error)


def _run_on_worker(job: Job) -> Record:
    """Seeds are global to a process, so the threads of one Dask worker take turns."""
    with _ONE_AT_A_TIME, contextlib.ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        return run_job(job, 1)


def run_on_cluster(jobs: list[Job], scheduler: str) -> Generator[Outcome]:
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
