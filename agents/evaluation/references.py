"""What the teacher and the best policy would get on a batch of tasks."""

import copy
import hashlib

import numpy as np

from gridnav_env.dynamics.rules import quitting_return, route_return
from gridnav_env.playing import finish
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.expert import solve
from gridnav_env.solvers.optimum import optimal_values, policy_values
from gridnav_env.stepping import default_limit

Columns = dict[str, np.ndarray]
"""Raw results by name, with an entry for each episode. NaN is unknown."""

_EXACT_WORK = 2**24
"""The most states × steps of one task for which value iteration is run."""


def task_facts(simulator: Simulator, time_limit: int | None) -> Columns:
    """Each task's identity, its shortest path's length and steps, and its time limit."""
    settings, episodes = simulator.settings, simulator.episodes
    best, steps = simulator.shortest()
    if np.isinf(best).any():
        task = episodes[np.isinf(best).argmax()]
        start, goal = tuple(task["start"][1:].tolist()), tuple(task["goal"].tolist())
        raise ValueError(f"no route joins {start} to {goal} under these rules; remove that task")
    by_task = default_limit(settings.size, steps)
    limit = np.where(episodes["limit"] > 0, episodes["limit"], by_task).clip(0, time_limit or 2**62)
    tasks = zip(simulator.maps, episodes["start"], simulator.movers, strict=True)
    names = [hashlib.sha1(b"".join(map(np.ndarray.tobytes, task))).digest() for task in tasks]
    if settings.wander:  # How short a route can be then depends on luck.
        best[:] = np.nan
    return {"task": np.array(names), "best": best, "steps": steps, "limit": limit}


def exact_returns(simulator: Simulator, tasks: Columns, table: np.ndarray | None) -> Columns:
    """The teacher's and the optimal return, and that of a table of actions if it can slip.

    Under fog the teacher is the replanner, and the optimum still knows the whole map. Among movers
    both are known only where nothing is left to chance and all ground costs the same.
    """
    settings, limits = simulator.settings, tasks["limit"]
    rules, motion = settings.rules, settings.motion
    teacher = route_return(rules, tasks["best"])
    optimal, expected = teacher.copy(), simulator.episodes["total"].copy()
    # Where the teacher is right, has the time and beats giving up, its return is the optimum.
    settled = (tasks["steps"] <= limits) & (teacher >= quitting_return(rules, limits))
    if rules["pits"] or settings.movers:
        settled &= teacher >= settings.hazard_reward - rules["step_cost"]
    solved, values = None, list[np.ndarray]()
    for index in np.flatnonzero(~(settled & settings.teacher_is_right)):
        planes, limit = simulator.maps[index], int(limits[index])
        work = motion.poses * settings.cells * min(limit, 8 * sum(settings.size))
        if settings.movers or work > _EXACT_WORK:
            teacher[index] = optimal[index] = np.nan
            continue
        if (problem := (planes.tobytes(), limit)) != solved:  # A fixed map and goal recur.
            policies = [solve(planes[None], rules).optimal[0]]
            if table is not None and settings.slip:
                policies.append(np.eye(motion.actions, dtype=bool)[table[index]])
            solved, values = problem, [optimal_values(planes, rules, limit)]
            values += [policy_values(planes, rules, limit, chosen) for chosen in policies]
        for column, own in zip((optimal, teacher, expected), values, strict=False):
            column[index] = own[*simulator.episodes["start"][index]]
    return {
        "teacher": tasks.get("teacher", teacher),
        "optimal": optimal,
        "expected": expected,
    }


def outcomes(simulator: Simulator) -> Columns:
    """How each episode went."""
    names = "success", "truncated", "collisions", "length", "total"
    return {name: simulator.episodes[name].copy() for name in names}


def replanner_outcomes(simulator: Simulator, limits: np.ndarray) -> Columns:
    """Where the map is not static, the replanner's ``outcomes`` on tasks that have just begun."""
    if simulator.settings.is_static:
        return {}
    twin = copy.deepcopy(simulator, {id(simulator.settings): simulator.settings})
    twin.episodes["limit"] = limits
    finish(twin, twin.replanner_actions)
    columns = {f"replanner_{name}": column for name, column in outcomes(twin).items()}
    total = columns.pop("replanner_total")
    return columns | {"teacher" if simulator.settings.has_fog else "replanner_return": total}
