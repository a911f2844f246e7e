"""What each command does with its flags. Each imports only what it needs, to start sooner."""

import contextlib
import dataclasses
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gridnav_env import checks
from gridnav_env.options import NAMES
from gridnav_env.settings import Settings
from train.cli.flags import Flags, new_file, say, take, take_map
from train.cli.routes import learn, plan

_RUNS = Path("runs")


def _take_env(flags: Flags) -> Flags:
    grid, env = take_map(flags), take(flags, *NAMES)
    if grid is not None:
        env["map"] = grid
    if len(env.get("size", ())) == 1:
        env["size"] = env["size"][0]
    return env


def _take_env_id(flags: Flags, key: str) -> Flags:
    """Any ``--env`` under a key, once its module has been imported. That may be a file here."""
    if "env_id" not in flags:
        return {}
    from train.experiments.modules import find_modules, import_modules, modules_of

    given = flags.pop("env_id")
    import_modules(find_modules(modules_of([given]), Path()))
    return {key: given}


@contextlib.contextmanager
def _if_stopped(advice: str, begun: Path) -> Iterator[None]:
    """Adds advice to Ctrl-C or a failed write, once the work has left a file to go on from."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as stop:
        if begun.expanduser().exists() and not isinstance(stop, FileExistsError):
            stop.add_note(advice)
        raise


def _train(flags: Flags) -> int:
    from train.config import RunConfig
    from train.folder import RULES_FILE, RUN_FILE, new_folder, read_config
    from train.runs import Run

    env, options = _take_env(flags), take(flags, "init", "iterations", "symmetric")
    out, resume = flags.pop("out", None), flags.pop("resume", False)
    flags |= _take_env_id(flags, "env_id")
    for name in flags.keys() & {"demos", "initial"}:  # So that the run resumes from any folder.
        if (path := Path(flags[name]).expanduser()).exists():
            flags[name] = str(path.resolve())
    if resume:
        begun = sorted(_RUNS.glob(f"*/{RUN_FILE}"), key=lambda path: path.stat().st_mtime)
        out = Path(out or (begun[-1].parent if begun else _RUNS)).expanduser()
        if not (out / RUN_FILE).exists():
            raise FileNotFoundError(f"no run to resume in {out}; give its folder with --out")
        stored = read_config(out)
        env, options = stored.settings.replace(**env).arguments(), stored.options | options
        config = dataclasses.replace(stored, **flags, env=env, options=options)
    else:
        config = RunConfig.inheriting(**flags, env=env, options=options)
    run, name = Run(config, progress=True), "-".join(filter(None, (config.planner, config.algo)))
    folder = Path(out).expanduser() if out else new_folder(_RUNS, name)
    with _if_stopped(
        f"to go on: gridnav train --resume --out {shlex.quote(str(folder))}", folder / RUN_FILE
    ):
        result = run.execute(folder, resume)
    if result.split != "test":
        print(f"This map has no test goal in reach, so these scores are on {result.split} tasks.")
    if result.objective:
        print(f"Imitated {result.objective}.")
    if config.env_id:
        print((folder / RULES_FILE).read_text(encoding="utf-8"))
    print(result.scores)
    for remark in result.remarks:
        print(f"Warning: {remark}.")
    if result.following is not None:
        print(result.following)
    if result.held_out_error is not None:
        print(f"held-out action error {result.held_out_error:.2%}")
    say(f"Saved in {folder}. To watch it: gridnav render {folder}")
    return 0


def _eval(flags: Flags) -> int:
    from agents import evaluate

    as_json, env = flags.pop("json", False), _take_env(flags) | _take_env_id(flags, "env")
    scores = evaluate(**flags, **env, progress=True)
    print(json.dumps(scores.to_json()) if as_json else scores)
    return 0


def _render(flags: Flags) -> int:
    from agents.storage.agent_files import as_agent
    from train.cli import windows
    from train.drawing.episodes import episode_frames, film
    from train.drawing.files import picture_format, save_frames

    env, seed = _take_env(flags), flags.get("seed", 0)
    agent = as_agent(flags["agent"], **env)
    episodes = checks.whole("episodes", flags["episodes"], 1) if "episodes" in flags else None
    env |= _take_env_id(flags, "env")
    if "out" not in flags:
        windows.watch(film(agent, seed, episodes, **env))
        return 0
    if picture_format(flags["out"]) != ".gif":
        frames: Any = episode_frames(agent, seed, last_only=True, **env)
    else:
        world = None if "env" in env or agent.env_id else agent.plain_world("render", **env)
        one_is_enough = world is None or world.one_task or world.cells > 128**2
        frames = film(agent, seed, episodes or (1 if one_is_enough else 4), **env)
    save_frames(frames, flags["out"])
    say(f"Wrote {flags['out']}")
    return 0


def _play(flags: Flags) -> int:
    from train.cli import windows

    settings, kept = Settings.of(**_take_env(flags)), []
    record = new_file(flags["record"]) if "record" in flags else None
    if record:
        from agents import Demonstrations
    say(windows.INSTRUCTIONS)
    for episode, success, total in windows.steer(settings, flags.get("seed")):
        ending = "reached the goal" if success else "failed"
        print(f"{ending} in {len(episode.actions)} steps; return {total:z.3f}", flush=True)
        if record and success:
            kept.append(episode)
            Demonstrations.from_episodes(kept, settings).save(record)
    if record:
        say(f"Wrote {len(kept)} episodes to {record}" if kept else "No episode reached the goal.")
    return 0


def _export(flags: Flags) -> int:
    from agents import export_onnx

    if Path(flags["out"]).suffix.lower() != ".onnx":
        raise ValueError(f"--out must end in .onnx; got {flags['out']}")
    export_onnx(flags["agent"], flags["out"], **_take_env(flags))
    say(f"Wrote {flags['out']}")
    return 0


def _dataset(flags: Flags) -> int:
    from agents import expert_demonstrations

    path, env = new_file(flags.pop("out", "demonstrations.npz")), _take_env(flags)
    data = expert_demonstrations(**flags, **env, progress=True)
    data.save(path)
    print(f"{path}: {len(data.episode_map)} routes on {len(data.maps)} maps")
    return 0


def _compare(flags: Flags) -> int:
    from train.experiments.comparison import ROWS, compare
    from train.experiments.files import load_experiment

    source = flags["experiment"]
    data = Path(flags["data"]).expanduser() if "data" in flags else None
    experiment = load_experiment(source, flags.get("seeds"), data)
    folder = flags.get("out", _RUNS / Path(source).stem)
    with _if_stopped(
        "to go on, give the same command again: finished runs are kept", Path(folder, ROWS)
    ):
        result = compare(experiment, folder, **take(flags, "workers", "scheduler"), progress=True)
    print(result.table, end="")
    for failure in result.failures:
        say(f"gridnav: failed: {failure}")
    say(f"Saved in {folder}" + (". Run it again to retry what failed." if result.failures else ""))
    return 1 if result.failures else 0


COMMANDS = {
    "train": _train,
    "eval": _eval,
    "render": _render,
    "play": _play,
    "plan": plan,
    "learn": learn,
    "export": _export,
    "dataset": _dataset,
    "compare": _compare,
}
