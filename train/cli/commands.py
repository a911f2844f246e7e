"""What each command does with its flags. Each imports only what it needs, to start sooner."""

import dataclasses
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from gridnav_env import checks
from gridnav_env.maps import read_map
from gridnav_env.settings import Settings

Flags = dict[str, Any]
_RUNS = Path("runs")


def _take(flags: Flags, *names: str) -> Flags:
    return {name: flags.pop(name) for name in names if name in flags}


def _take_env(flags: Flags) -> Flags:
    env = _take(flags, *Settings.__dataclass_fields__)
    return env | {"size": env["size"][0]} if len(env.get("size", ())) == 1 else env


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _new_file(name: str) -> Path:
    if (path := Path(name).expanduser()).exists():
        raise FileExistsError(f"{path} exists; remove it, or choose another name")
    return path


def _spare_the_map(flags: Flags) -> None:
    """Refuses to draw a picture over the image that the map came from."""
    if "map" in flags and "out" in flags and (out := Path(flags["out"]).expanduser()).exists():
        sources = Path(flags["map"]).expanduser(), read_map(flags["map"]).image
        if any(source and out.samefile(source) for source in sources):
            raise FileExistsError(f"{out} is the map itself; choose another --out")


def _train(flags: Flags) -> int:
    from agents import Demonstrations
    from train.config import RunConfig
    from train.folder import RUN_FILE, read_config
    from train.runs import train

    out, resume = flags.pop("out", None), flags.pop("resume", False)
    env, options = _take_env(flags), _take(flags, "init", "iterations", "symmetric")
    if "demos" in flags:
        flags["demos"] = str(Path(flags["demos"]).expanduser().resolve())
    if resume:
        begun = sorted(_RUNS.glob(f"*/{RUN_FILE}"), key=lambda path: path.stat().st_mtime)
        folder = Path(out or (begun[-1].parent if begun else _RUNS)).expanduser()
        if not (folder / RUN_FILE).exists():
            raise FileNotFoundError(f"no run to resume in {folder}; give its folder with --out")
        stored = read_config(folder)
        env, options = stored.settings.replace(**env).arguments(), stored.options | options
        config = dataclasses.replace(stored, **flags, env=env, options=options)
    else:
        if "demos" in flags:  # Their rules are the defaults.
            data = Demonstrations.load(flags["demos"])
            maps = {"size": data.maps.shape[2:], "layout": data.layout or "obstacles"}
            env = (
                {"moves": data.moves, "corner_cutting": data.corner_cutting}
                | ({} if "map" in env else maps)
                | env
            )
        config = RunConfig(**flags, env=env, options=options)
        name = "-".join(filter(None, (config.planner, config.algo)))
        fresh = (_RUNS / f"{name}-{number}" for number in itertools.count(1))
        folder = Path(out or next(path for path in fresh if not path.exists()))
    result = train(config, folder, resume, progress=True)
    if result.split != "test":
        print(f"This map has no test goal in reach, so these scores are on {result.split} tasks.")
    print(result.scores)
    if result.held_out_error is not None:
        print(f"held-out action error {result.held_out_error:.2%}")
    _say(f"Saved in {folder}. To watch it: gridnav render {folder}")
    return 0


def _eval(flags: Flags) -> int:
    from agents import evaluate

    as_json, env = flags.pop("json", False), _take_env(flags)
    scores = evaluate(**flags, **env, progress=True)
    print(json.dumps(scores.to_json()) if as_json else scores)
    return 0


def _render(flags: Flags) -> int:
    from agents import load_agent
    from train import pictures
    from train.cli import windows

    _spare_the_map(flags)
    agent, env, seed = load_agent(flags["agent"]), _take_env(flags), flags.get("seed", 0)
    episodes = checks.whole("episodes", flags["episodes"], 1, 100) if "episodes" in flags else None
    if "out" not in flags:
        windows.watch(agent, seed, episodes, **env)
        return 0
    if pictures.picture_format(flags["out"]) == ".png":
        frames = pictures.episode_frames(agent, seed, last_only=True, **env)
    else:
        frames, settings = [], agent.world(**env)
        fixed = settings.map is not None and settings.start and settings.goal
        one_task = fixed or settings.cells > 128**2
        for task in range(seed, seed + (episodes or (1 if one_task else 4))):
            episode = pictures.episode_frames(agent, task, **env)
            frames += episode + episode[-1:] * 6
    pictures.save_frames(frames, flags["out"])
    _say(f"Wrote {flags['out']}")
    return 0


def _play(flags: Flags) -> int:
    from train.cli import windows

    settings, kept = Settings.of(**_take_env(flags)), []
    record = _new_file(flags["record"]) if "record" in flags else None
    if record:
        from agents import Demonstrations
    _say(windows.INSTRUCTIONS)
    for seen, actions, success in windows.steer(settings, flags.get("seed")):
        print(f"{'reached the goal' if success else 'failed'} in {len(actions)} steps", flush=True)
        if record and success:
            kept.append((seen, actions))
            Demonstrations.from_episodes(kept, settings).save(record)
    if record:
        _say(f"Wrote {len(kept)} episodes to {record}" if kept else "No episode reached the goal.")
    return 0


def _plan(flags: Flags) -> int:
    from train.cli.routes import describe, prepare

    grid, world = read_map(flags["map"]), flags.get("world", False)
    query = prepare(grid, flags.get("start"), flags.get("goal"), world, flags.get("radius", 0.0))
    _spare_the_map(flags)

    from agents import load_agent, plan_route
    from agents.navigation.routes import NoRouteError
    from agents.storage.agent_files import SHIPPED

    if "out" in flags:
        from train import pictures

        pictures.picture_format(flags["out"])
    agent = load_agent(flags.get("agent", SHIPPED["converged"]))
    try:
        route = plan_route(*query, agent, **_take(flags, "moves", "corner_cutting"))
    except NoRouteError as error:
        _say(f"gridnav: {error}")
        return 1
    if "out" in flags:
        panels = pictures.Panels(agent, route.scene.planes, grid.walls)
        pictures.save_frames([panels.over_values(route.scene)], flags["out"])
    frame = grid.frame if world else None
    print(describe(route.path, route.length, frame, flags.get("json", False)))
    return 0


def _dataset(flags: Flags) -> int:
    from agents import expert_demonstrations

    path, env = _new_file(flags.pop("out", "demonstrations.npz")), _take_env(flags)
    data = expert_demonstrations(**flags, **env, progress=True)
    data.save(path)
    print(f"{path}: {len(data.episode_map)} routes on {len(data.maps)} maps")
    return 0


def _compare(flags: Flags) -> int:
    from train.experiments.comparison import compare
    from train.experiments.files import load_experiment

    source, data = (
        flags["experiment"],
        Path(flags["data"]).expanduser() if "data" in flags else None,
    )
    experiment = load_experiment(source, flags.get("seeds"), data)
    folder = flags.get("out", _RUNS / Path(source).stem)
    result = compare(experiment, folder, **_take(flags, "workers", "scheduler"), progress=True)
    print(result.table, end="")
    for failure in result.failures:
        _say(f"gridnav: failed: {failure}")
    _say(f"Saved in {folder}" + (". Run it again to retry what failed." if result.failures else ""))
    return 1 if result.failures else 0


COMMANDS = {
    "train": _train,
    "eval": _eval,
    "render": _render,
    "play": _play,
    "plan": _plan,
    "dataset": _dataset,
    "compare": _compare,
}
