"""A run's folder: its files, its lock, and the state that a stopped run goes on from."""

import contextlib
import csv
import io
import itertools
import json
import platform
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from torch import Tensor

from agents.storage.agent_files import read_tensors, write_tensors
from agents.storage.files import check_version, write_atomically
from gridnav_env.maps.files import decoding, reading
from train.config import RunConfig

FORMAT = 3
RUN_FILE, STATE_FILE, SCORES_FILE = "run.json", "checkpoint.safetensors", "scores.json"
IMITATED_FILE, RULES_FILE = "imitated.safetensors", "rules.txt"
_LOCK_FILE = ".lock"
_PACKAGES = "gridnav", "torch", "stable_baselines3", "sb3_contrib", "gymnasium", "numba", "numpy"


@contextlib.contextmanager
def claim(folder: Path, marker: str, resume: bool) -> Iterator[None]:
    """Holds a folder against other writers. It must be new, unless ``resume`` finds ``marker``."""

    def check() -> None:
        held = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if held and not (resume and marker in held):
            cure = "add --resume to go on with it, or " if marker in held else ""
            raise FileExistsError(f"{folder} is not empty; {cure}choose another --out")

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _LOCK_FILE).exists():
        check()  # Before the lock, so that a stranger's folder is left as it was.
    lock = FileLock(folder / _LOCK_FILE, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise FileExistsError(
            f"another run is writing to {folder}; choose another --out"
        ) from error
    try:
        check()
        yield
    finally:
        lock.release()


def new_folder(parent: Path, name: str) -> Path:
    """Makes ``NAME-1``, or the next that is free. Of two runs at once, only one can make each."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (folder := parent / f"{name}-{number}").mkdir()
            break
    return folder


def write_json(path: Path, data: Any) -> None:
    """Writes JSON that a person can read, atomically."""
    write_atomically(path, json.dumps(data, indent=2) + "\n")


def read_json(path: Path, what: str, known_format: int) -> dict[str, Any]:
    """Reads a JSON object that has a format version."""
    with reading(path):
        with decoding("JSON"):
            data = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        check_version(what, data.get("format"), known_format)
    return data


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Writes rows. Text that a spreadsheet would run as a formula gets an apostrophe first."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell

    columns, text = list({name: None for row in rows for name in row}), io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    csv.writer(text).writerows([inert(cell) for cell in line] for line in lines)
    write_atomically(path, text.getvalue())


def write_config(folder: Path, config: RunConfig) -> None:
    """Records what the run was asked to do, and with which software."""
    versions = {name: metadata.version(name) for name in _PACKAGES}
    versions["python"] = platform.python_version()
    record = {"format": FORMAT, "config": config.to_json(), "versions": versions}
    write_json(folder / RUN_FILE, record)


def read_config(folder: Path) -> RunConfig:
    """What ``write_config`` recorded."""
    data = read_json(folder / RUN_FILE, "run", FORMAT)
    with reading(folder / RUN_FILE), decoding("a run's settings"):
        return RunConfig.from_json(data["config"])


class Checkpoint(NamedTuple):
    """All that a run needs to go on: weights, the optimiser's state, and plain data."""

    weights: dict[str, Tensor]
    optimizer: dict[str, Any] | None
    notes: dict[str, Any]

    def save(self, folder: Path) -> None:
        """Writes one file, atomically."""
        tensors = {f"weights/{name}": tensor for name, tensor in self.weights.items()}
        header = {"format": FORMAT, "notes": self.notes, "groups": None}
        if self.optimizer is not None:
            header["groups"] = self.optimizer["param_groups"]
            for index, moments in self.optimizer["state"].items():
                tensors |= {f"{index}/{name}": moment for name, moment in moments.items()}
        write_tensors(folder / STATE_FILE, tensors, header)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint:
        """Reads what ``save`` wrote."""
        with reading(folder / STATE_FILE) as path:
            tensors, header = read_tensors(path)
            check_version("run", header.get("format"), FORMAT)
            with decoding("a checkpoint"):
                parts: dict[str, dict[str, Tensor]] = {}
                for key, tensor in tensors.items():
                    owner, name = key.split("/")
                    parts.setdefault(owner, {})[name] = tensor
                weights = parts.pop("weights")
                state = {int(index): moments for index, moments in parts.items()}
                optimizer = {"state": state, "param_groups": header["groups"]}
                return cls(weights, optimizer if header["groups"] else None, dict(header["notes"]))
