"""The tasks to score on, a batch at a time, and what can be said of them."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.agent import Agent
from agents.policies.planes import Planes
from gridnav_env.grid import GOAL, MOVER_PLANES, WALLS, compose
from gridnav_env.maps.task_files import read_tasks
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.tasks.source import TaskSource
from gridnav_env.tasks.splits import split_of

_DRAWING = {
    "size",
    "layout",
    "density",
    "start",
    "goal",
    "split",
    "max_distance",
    "levels",
    "zones",
}


class Provenance(NamedTuple):
    """What was scored, in words, and whether the agent cannot have met it; None if unknown."""

    description: str
    unseen: bool | None
    skipped: int = 0


class TaskSet(NamedTuple):
    """Simulators that stand at the start of ``count`` tasks in all."""

    batches: Iterator[Simulator]
    total: int
    provenance: Provenance


def drawn_tasks(agent: Agent, settings: Settings, count: int, seed: int) -> TaskSet:
    """Task i is that of ``reset(seed=seed + i)``."""

    def batches() -> Iterator[Simulator]:
        size, simulator = settings.batch_size(), None
        for first in range(0, count, size):
            if simulator is None or count - first < size:
                simulator = Simulator(settings, min(size, count - first))
            simulator.seed(seed + first)
            simulator.reset()
            yield simulator

    return TaskSet(batches(), count, provenance(agent, settings))


def provenance(agent: Agent, settings: Settings) -> Provenance:
    """How the tasks that some settings draw stand to those that an agent learned on."""
    (rows, cols), source = settings.size, TaskSource(settings)
    kind = "a fixed map" if settings.has_one_map else f"generated maps ({settings.layout})"
    kind = "a collection's maps" if settings.has_collection else kind
    words = f"{kind} of {rows}x{cols}"
    if settings.goal is not None:
        words += ", with a fixed start and goal" if settings.start else ", with a fixed goal"
    if source.split_by_walls or settings.goal is None:
        words += f", {'maps' if source.split_by_walls else 'goals'} of the {settings.split} split"
    verdicts = [own and _are_unseen(source, own) for own in agent.origin.worlds]
    if verdicts[0] and _have_the_same_maps(source, agent.settings):
        words += "; the map was trained on"
    return Provenance(words, False if False in verdicts else all(verdicts) or None)


def _have_the_same_maps(source: TaskSource, own: Settings) -> bool:
    """Whether every split has the maps of some settings, so that only goals can be new."""
    settings = source.settings
    if source.split_by_walls or settings.size != own.size:
        return False
    return settings.map is None or np.array_equal(settings.map, own.map)


def _are_unseen(source: TaskSource, own: Settings) -> bool | None:
    """Whether a source's tasks lie outside what some settings draw; None if some may not."""
    settings = source.settings
    if settings.size != own.size:
        return True
    if _have_the_same_maps(source, own):
        met = np.isin(source.goals, TaskSource(own.replace(max_distance=None)).goals)
        return False if met.all() else None if met.any() else True
    if np.array_equal(settings.map, own.map):
        return settings.split != own.split or (False if settings.levels == own.levels else None)
    if settings.map is None:
        return own.has_one_map or None
    return _are_new((source.pool if settings.has_collection else source.blank[None])[:, WALLS], own)


def _are_new(walls: np.ndarray, own: Settings) -> bool | None:
    """Whether given maps (M, H, W) lie outside what some settings draw; None if some may not."""
    if own.map is None:
        return all(split_of(one) != own.split for one in walls) or None
    source = TaskSource(own)
    trained = {
        one[WALLS].tobytes() for one in (source.pool if own.has_collection else [source.blank])
    }
    met = [one.tobytes() in trained for one in walls]
    return False if all(met) else None if any(met) else True


def _refuse_drawing(names: set[str], source: str) -> None:
    for name in names:
        raise ValueError(f"{name} has no effect on {source}, which fixes its tasks; drop it")


def given_tasks(
    agent: Agent, tasks: Any, count: int | None, seed: int, changes: dict[str, Any]
) -> TaskSet:
    """The tasks that first observations show."""
    _refuse_drawing(changes.keys() & {*_DRAWING, "map"}, "an array of tasks")
    observations = np.asarray(tasks)
    if observations.ndim != 4 or not len(observations):
        raise ValueError(f"tasks must have shape (N, planes, rows, cols); got {observations.shape}")
    settings = agent.world(**changes, map=np.zeros(observations.shape[2:]))
    clear = settings.replace(view_radius=None)
    if observations.shape[1] != clear.shape[0]:
        raise ValueError(
            f"tasks must have {clear.shape[0]} planes, with no fog; got {observations.shape}"
        )
    planes = Planes(clear.shape, settings.motion.pose_planes, binary=True)
    maps, starts = planes.take_apart(planes.checked(observations[:count]))
    here = maps[np.arange(len(maps)), :, starts[:, 1], starts[:, 2]]
    unsound = (
        (maps[:, GOAL].sum(axis=(1, 2)) != 1)
        | here[:, WALLS].astype(bool)
        | here[:, GOAL].astype(bool)
    )
    if maps.dtype != np.int8 or unsound.any():
        raise ValueError(
            f"task {unsound.argmax()} must hold only 0 and 1, with one goal, and an agent that is "
            "on neither that nor a wall"
        )

    movers = np.zeros((len(maps), 0, 3), int)
    if settings.movers:
        maps, marks = maps[:, :-MOVER_PLANES], maps[:, -MOVER_PLANES:]
        if (marks.sum(axis=(1, 2, 3)) != settings.movers).any():
            raise ValueError(f"each task must show movers={settings.movers}; pass their number")
        movers = np.argwhere(marks)[:, 1:].reshape(len(maps), -1, 3)

    def batches() -> Iterator[Simulator]:
        size = settings.batch_size()
        for first in range(0, len(maps), size):
            part = Tasks(*(one[first : first + size] for one in (maps, starts, movers)))
            simulator = Simulator(settings, len(part.maps), part)
            simulator.seed(seed + first)
            yield simulator

    return TaskSet(batches(), len(maps), Provenance("the given tasks", None))


def filed_tasks(
    agent: Agent, path: Any, count: int | None, seed: int, changes: dict[str, Any]
) -> TaskSet:
    """The tasks of a file, under its source's rules."""
    _refuse_drawing(changes.keys() & _DRAWING, "a task file")
    if agent.world(**{name: changes[name] for name in changes.keys() - {"map"}}).movers:
        raise ValueError("a task file places no movers; give its map alone, as map")
    tasks, rules, skipped = read_tasks(path, changes.pop("map", None))
    own, played = agent.origin.settings, (rules | changes)["corner_cutting"]
    if own is not None and own.corner_cutting != played:
        warnings.warn(
            f"these tasks have corner_cutting={played}, and the agent learned with "
            f"corner_cutting={own.corner_cutting}; an agent trained under their rule will score "
            "higher",
            stacklevel=3,
        )
    if count is not None and count < len(tasks):
        ranked = np.argsort([task.length for task in tasks], kind="stable")
        picked = ranked[np.linspace(len(tasks) - 1, 0, count).round().astype(int)]
        tasks = [tasks[index] for index in np.sort(picked)]

    def batches() -> Iterator[Simulator]:
        done = 0
        for _, same_size in itertools.groupby(tasks, lambda task: task.walls.shape):
            group = list(same_size)
            settings = agent.world(**rules | changes, map=group[0].walls)
            size = settings.batch_size()
            for first in range(0, len(group), size):
                walls, starts, goals, _, limits = zip(*group[first : first + size], strict=True)
                maps = compose(np.array(walls), np.array(goals), len(settings.terrain))
                facing_north = np.pad(starts, ((0, 0), (1, 0)))
                simulator = Simulator(settings, len(maps), Tasks(maps, facing_north))
                simulator.seed(seed + done)
                done += len(maps)
                if settings.max_steps is None:
                    simulator.episodes["limit"] = [limit or 0 for limit in limits]
                yield simulator

    words = f"the tasks of {Path(path).name}"
    words += f", less {skipped} skipped that stand on a wall or have no route" if skipped else ""
    return TaskSet(batches(), len(tasks), Provenance(words, None, skipped))
