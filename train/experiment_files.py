"""Experiments as data: a TOML file becomes one job for each variant, value and seed."""

import base64
import hashlib
import json
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from agents.planners import planner_options
from gridnav_env import checks
from gridnav_env.maps.files import decoding, reading
from gridnav_env.maps.task_files import read_tasks
from gridnav_env.settings import Settings
from train.config import RunConfig
from train.recipes import build_model

NAMED = {path.stem: path for path in sorted(Path(__file__).with_name("experiments").glob("*.toml"))}
METRICS = "success", "shortest", "expected_return", "regret", "gap_closed", "held_out_error"
_MAX_JOBS = 10_000
_ENV_KEYS = set(Settings.__dataclass_fields__)
_RUN_KEYS = set(RunConfig.__dataclass_fields__) - {"options", "env", "seed"}


class Job(NamedTuple):
    """One run, and its scores at one or more values of x. It is plain data, and needs no file.

    Attributes:
        variant: The name of its row in the table.
        config: A ``RunConfig`` as JSON.
        maps: How many maps of expert demonstrations to learn from, if not fresh ones.
        demos: A file of demonstrations, in base 64.
        tests: For each x, ``evaluate``'s arguments. ``tasks`` holds a ``.mat`` file in base 64.
    """

    variant: str
    config: dict[str, Any]
    maps: int | None
    demos: str | None
    tests: list[tuple[Any, dict[str, Any]]]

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
            checks.one_of(
                "a key", key, ("title", "seeds", "metrics", "x", "values", "common", "variants")
            )
        x, metrics = table.get("x"), _typed("metrics", table.get("metrics", ["success"]), list)
        values = [None] if x is None else _typed("values", table.get("values"), list)
        if x is None and "values" in table:
            raise ValueError("values need an x, the name of the setting that takes them")
        base = {"seeds": table.get("seeds", 3)} | _typed(
            "common", table.get("common", {"algo": "ppo"}), dict
        )
        folder = data or (Path() if source in NAMED else path.parent)
        jobs: list[Job] = []
        for name, own in _typed("variants", table.get("variants"), dict).items():
            keys = (
                base
                | _typed(f"variants.{name}", own, dict)
                | ({} if seeds is None else {"seeds": seeds})
            )
            count = checks.whole(
                "seeds", keys.pop("seeds"), 1, (_MAX_JOBS - len(jobs)) // len(values)
            )
            try:
                jobs += _jobs(name, keys, x and _typed("x", x, str), values, count, folder)
            except (TypeError, ValueError) as error:
                raise ValueError(f"variant {name!r}: {error}") from error
        metrics = [checks.one_of("a metric", metric, METRICS) for metric in metrics]
        return Experiment(str(table.get("title", path.stem)), x, metrics, jobs)


def _typed(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind) or (not value and not name.startswith("variants.")):
        wanted = {"list": "a list", "dict": "a table", "str": "text"}[kind.__name__]
        raise ValueError(f"{name} must be {wanted}, and not empty; got {value!r}")
    return value


def _jobs(
    name: str, keys: dict[str, Any], x: str | None, values: list[Any], seeds: int, folder: Path
) -> list[Job]:
    test = dict(keys.pop("test", {}))
    if x is not None and x.startswith("test."):  # One agent, scored at every value.
        runs = [(keys, [(value, test | {x.removeprefix("test."): value}) for value in values])]
    else:
        runs = [(keys | ({} if x is None else {x: value}), [(value, test)]) for value in values]
    jobs = []
    for run, tests in runs:
        run = dict(run)
        maps, demos = run.pop("maps", None), run.pop("demos", None)
        config = _config(run, folder, demos and str(folder / demos), maps)
        trained = Settings.from_json(config["env"])
        packed = [(value, _pack_test(one, value, folder, trained)) for value, one in tests]
        content = demos and _pack(folder / demos)
        jobs += [Job(name, config | {"seed": seed}, maps, content, packed) for seed in range(seeds)]
    return jobs


def _config(
    keys: dict[str, Any], folder: Path, demos: str | None, maps: int | None
) -> dict[str, Any]:
    """Sorts flat keys into the run's, the env's and the planner's."""
    env = {key: keys.pop(key) for key in keys.keys() & _ENV_KEYS}
    run = {key: keys.pop(key) for key in keys.keys() & _RUN_KEYS}
    known = planner_options(run.get("planner", "vin"))
    for key in keys:
        checks.one_of(
            "a setting", key, sorted({*_RUN_KEYS, *_ENV_KEYS, *known, "maps", "test", "seeds"})
        )
    if isinstance(env.get("map"), str):
        env["map"] = folder / env["map"]
    if maps is not None:
        checks.whole("maps", maps, 1, 10**7)
    config = RunConfig(
        **run, demos="demonstrations.npz" if demos or maps else None, options=keys, env=env
    )
    build_model(config)  # It checks the planner's options.
    return config.to_json()


def _pack(path: Path) -> str:
    with reading(path) as file:
        return base64.b64encode(file.read_bytes()).decode()


def _pack_test(test: dict[str, Any], value: Any, folder: Path, trained: Settings) -> dict[str, Any]:
    for key in test:
        checks.one_of("a key of test", key, sorted({*_ENV_KEYS, "episodes", "tasks"} - {"map"}))
    trained.replace(**{key: test[key] for key in test.keys() & _ENV_KEYS})
    if "tasks" not in test:
        return test
    path = folder / str(test["tasks"]).replace("{x}", str(value))
    if not path.exists():
        raise ValueError(f"its task file {path} does not exist; give its folder with --data")
    checks.one_of("the extension of test.tasks", path.suffix.lower(), (".mat",))
    read_tasks(path)
    return test | {"tasks": _pack(path)}
