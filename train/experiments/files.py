"""Experiments as data: a TOML file becomes one job for each variant, value and seed."""

import base64
import hashlib
import json
import os
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from agents import evaluate
from agents.imitation.recording import training_maps
from agents.planners import planner_options
from gridnav_env import checks
from gridnav_env.maps.files import decoding, reading
from gridnav_env.maps.zones import characters_of
from gridnav_env.options import NAMES
from train.config import RunConfig
from train.experiments import NAMED
from train.experiments.modules import Sources, find_modules, import_modules, modules_of
from train.models import build_model

METRICS: tuple[str, ...] = (
    "success",
    "shortest",
    "spl",
    "expected_return",
    "regret",
    "gap_closed",
    "held_out_error",
)
METRICS += "seen_success", "excess_length", "replanner_excess_length", "detours_saved"
Tests = list[tuple[Any, dict[str, Any]]]

_TOP_KEYS = "title", "seeds", "metrics", "x", "values", "common", "variants", "imports"
_MAX_JOBS = 10_000
_ENV_KEYS = set(NAMES)
_TEST_KEYS = {*_ENV_KEYS, "episodes", "tasks", "env"} - {"map", "zones"}
_RUN_KEYS = set(RunConfig.__dataclass_fields__) - {"options", "env", "seed", "initial"}


class Job(NamedTuple):
    """One run, and its scores at one or more values of x. It is plain data, and needs no file.

    Attributes:
        variant: The name of its row in the table.
        config: A ``RunConfig`` as JSON.
        maps: How many maps of expert demonstrations to learn from, if not fresh ones.
        demos: A file of demonstrations, in base 64.
        tests: For each x, ``evaluate``'s arguments. ``tasks`` holds a ``.mat`` file in base 64.
        imports: The user's modules that it needs.
    """

    variant: str
    config: dict[str, Any]
    maps: int | None
    demos: str | None
    tests: Tests
    imports: Sources = ()

    @property
    def key(self) -> str:
        """A name that changes with anything that could change the result."""
        return hashlib.sha256(json.dumps(self, sort_keys=True).encode()).hexdigest()[:16]


class Experiment(NamedTuple):
    """Jobs, and how to show their scores."""

    title: str
    x: str | None
    metrics: list[str]
    jobs: list[Job]


def load_experiment(source: str, seeds: int | None = None, data: Path | None = None) -> Experiment:
    """Reads a named experiment or a TOML file, and checks every run in it.

    Args:
        source: A name in ``NAMED``, or a path.
        seeds: How many seeds, from 0, in place of the file's number.
        data: The folder of the files that it names. By default the TOML file's own.
    """
    if source not in NAMED and not Path(source).expanduser().exists():
        raise FileNotFoundError(
            f"no experiment {source}; give a TOML file or one of {', '.join(NAMED)}"
        )
    with reading(NAMED.get(source, source)) as path:
        text = path.read_text(encoding="utf-8-sig")
        with decoding("TOML"):
            table = tomllib.loads(text)
        for key in table:
            checks.one_of("a key", key, _TOP_KEYS)
        metrics = _entry(table, "metrics", list, ["success"])
        metrics = [checks.one_of("a metric", metric, METRICS) for metric in metrics]
        folder = data or (Path() if source in NAMED else path.parent)
        sources = find_modules(
            _entry(table, "imports", list, []) + _env_modules(table), path.parent
        )
        import_modules(sources)
        jobs = [job._replace(imports=sources) for job in _all_jobs(table, seeds, folder)]
        return Experiment(_entry(table, "title", str, path.stem), table.get("x"), metrics, jobs)


def _entry(table: dict[str, Any], key: str, kind: type, default: Any = None) -> Any:
    """A key's value. Without a default, it must be there and not be empty."""
    value = table.get(key, default)
    if not isinstance(value, kind) or (default is None and not value):
        wanted = {"list": "a list", "dict": "a table", "str": "text"}[kind.__name__]
        raise ValueError(f"{key} must be {wanted} with something in it; got {value!r}")
    return value


def _env_modules(table: dict[str, Any]) -> list[object]:
    groups = [table.get("common"), *_entry(table, "variants", dict).values()]
    ids = [group.get("env_id", "") for group in groups if isinstance(group, dict)]
    return modules_of(ids + (_entry(table, "values", list) if table.get("x") == "env_id" else []))


def _all_jobs(table: dict[str, Any], seeds: int | None, folder: Path) -> list[Job]:
    x, values = None, [None]
    if "x" in table or "values" in table:
        x, values = _entry(table, "x", str), _entry(table, "values", list)
    if len(set(map(str, values))) < len(values):
        raise ValueError(f"values must differ from each other; got {values}")
    common = {"seeds": table.get("seeds", 3)} | _entry(table, "common", dict, {})
    variants, jobs = _entry(table, "variants", dict), list[Job]()
    for name in variants:
        keys = common | _entry(variants, name, dict, {})
        own_seeds, room = keys.pop("seeds"), (_MAX_JOBS - len(jobs)) // len(values)
        count = checks.whole("seeds", own_seeds if seeds is None else seeds, 1, room)
        try:
            for run, tests in _sweep(keys, x, values):
                job = _job(name, run, tests, folder)
                jobs += [job._replace(config=job.config | {"seed": seed}) for seed in range(count)]
        except (TypeError, ValueError) as error:
            raise ValueError(f"variant {name!r}: {error}") from error
    return jobs


def _sweep(keys: dict[str, Any], x: str | None, values: list[Any]) -> list[tuple[dict, Tests]]:
    """A run for each value; or, if x is one of the test's, one run that is scored at each."""
    test = dict(keys.pop("test", {}))
    if x is not None and x.startswith("test."):
        return [(keys, [(value, test | {x.removeprefix("test."): value}) for value in values])]
    return [(keys | ({x: value} if x else {}), [(value, test)]) for value in values]


def _job(name: str, keys: dict[str, Any], tests: Tests, folder: Path) -> Job:
    """Sorts flat keys into the run's, the env's and the planner's, and tries each test out."""
    options = planner_options(keys.get("planner", "vin")).keys()
    for key in keys:
        checks.one_of("a setting", key, sorted({*_RUN_KEYS, *_ENV_KEYS, *options, "maps"}))
    run, env, chosen = (
        {key: keys[key] for key in keys.keys() & group} for group in (_RUN_KEYS, _ENV_KEYS, options)
    )
    if isinstance(env.get("map"), str):
        env["map"] = folder / env["map"]
    for key in env.keys() & {"map", "zones"}:
        items = env[key] if isinstance(env[key], list) else []
        if any(isinstance(one, str) and os.path.isfile(folder / one) for one in items):  # noqa: PTH113
            env[key] = [one if characters_of(one) else folder / str(one) for one in items]
    maps = checks.whole("maps", keys["maps"], 1, 10**7) if "maps" in keys else None
    if maps and "map" not in env:  # Reinforcement learning must meet no more maps than imitation.
        env["levels"] = min(training_maps(maps), env.get("levels", maps))
    demos = _pack(folder / run["demos"]) if "demos" in run else None
    run["demos"] = "demonstrations.npz" if demos or maps else None
    config = RunConfig(**run, options=chosen, env=env)
    model = build_model(config)
    if config.env_id:
        tests = [(value, {"env": config.env_id, "episodes": 200} | test) for value, test in tests]
    packed = [(value, _tried(test, value, folder, model)) for value, test in tests]
    return Job(name, config.to_json(), maps, demos, packed)


def _pack(path: Path) -> str:
    with reading(path) as file:
        return base64.b64encode(file.read_bytes()).decode()


def _tried(test: dict[str, Any], value: Any, folder: Path, model: Any) -> dict[str, Any]:
    """Scores the untrained model on one task, so that a bad test fails before any training."""
    for key in test:
        checks.one_of("a key of test", key, sorted(_TEST_KEYS))
    checks.whole("episodes", test.get("episodes", 1), 1)
    trial: dict[str, Any] = test | {"episodes": 1}
    if "tasks" not in test:
        evaluate(model, **trial)
        return test
    path = folder / str(test["tasks"]).replace("{x}", str(value))
    if not path.exists():
        raise ValueError(f"its task file {path} does not exist; give its folder with --data")
    checks.one_of("the extension of test.tasks", path.suffix.lower(), (".mat",))
    trial["tasks"] = path
    evaluate(model, **trial)
    return test | {"tasks": _pack(path)}
