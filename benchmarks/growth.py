"""Layers, learned rules, learned costs, fog and movers, on small maps and at ten times the side.

``python -m benchmarks.growth [WORD...]`` runs the rows whose names hold one of the words. A map of
ten times the side has a hundred times the cells. Memory is how far the peak rises above that of the
small map, so each row has a process of its own.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from scipy import ndimage
from stable_baselines3 import PPO

import agents
from agents import ModelBased, ModelPolicy, Navigator, VINPolicy, evaluate, load_agent, plan_route
from agents.layers import ValueIteration, distance_map
from benchmarks.envs import stepping, stepping_together
from benchmarks.planning import task_of
from benchmarks.sizes import in_a_new_process, peak_megabytes, typical
from benchmarks.timing import duration
from benchmarks.workloads import Workload
from gridnav_env.wrappers import MinigridPlanes

SMALL, LARGE = 16, 160
FOG: dict[str, Any] = {"view_radius": 4, "layout": "rooms"}


def make(size: int, **settings: Any) -> gym.Env:
    return gym.make("GridNav-v0", size=size, **settings)


def steps(size: int, **settings: Any) -> Workload:
    return stepping(make(size, on_collision="stay", **settings), 2000), 2000


def batched_steps(size: int, **settings: Any) -> Workload:
    env = gym.make_vec("GridNav-v0", 64, size=size, on_collision="stay", **settings)
    return stepping_together(env, env.single_action_space.n, 100, 64), 6400


def collection(size: int) -> Workload:
    maps = gym.make_vec("GridNav-v0", 200, size=size).reset(seed=0)[0][:, 0]
    return lambda: gym.make("GridNav-v0", map=maps).reset(), 1


def minigrid(size: int) -> Workload:
    env = MinigridPlanes(gym.make("minigrid:MiniGrid-DoorKey-8x8-v0", size=size))
    return stepping(env, 500), 500


def distances(size: int) -> Workload:
    costs = (0.1 + torch.rand(8, size, size)).requires_grad_()
    goal = costs == costs.amax(dim=(1, 2), keepdim=True)
    return lambda: distance_map(costs, goal).sum().backward(), 8


def values(size: int, steps: tuple[int, ...] = ()) -> Workload:
    layer, reward = ValueIteration(), torch.randn(8, *steps, 1, size, size)
    return lambda: layer(reward).sum().backward(), 8


def float_planes(size: int) -> Workload:
    network = load_agent("converged").policy.network
    planes = torch.tensor(make(size).reset(seed=0)[0]).float().requires_grad_()
    return lambda: network(planes)[0].sum().backward(), 1


def export(size: int) -> Workload:
    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            agents.export_onnx("vin", Path(folder, "vin.onnx"), size)

    return work, 1


def model_learning(size: int, **settings: Any) -> Workload:
    return lambda: ModelBased(ModelPolicy, make(size, **settings), seed=0).learn(2000), 2000


def in_minigrid(size: int) -> Workload:
    """A model that learned at 8×8 finds a key, a door and the goal."""
    name = "minigrid:MiniGrid-DoorKey-8x8-v0"
    model = ModelBased(ModelPolicy, gym.make(name), seed=0).learn(2000)
    env = gym.make(name, size=size)

    def work() -> None:
        (observation, _), memory = env.reset(seed=0), None
        for _ in range(500):
            action, memory = model.predict(observation, memory)
            observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                (observation, _), memory = env.reset(), None

    return work, 500


def among_movers(row: Callable[..., Workload], size: int, **settings: Any) -> Workload:
    """With 20 movers at 16×16, and as many for their area on a larger map."""
    return row(size, movers=20 * size**2 // SMALL**2, **settings)


def model_among_movers(size: int, **settings: Any) -> Workload:
    model = ModelBased(ModelPolicy, agents.GridNavVecEnv(16, movers=20), seed=0).learn(8000)
    return acting(model, size, **settings)


def expert(size: int, **settings: Any) -> Workload:
    env: Any = make(size, **settings).unwrapped
    env.reset(seed=0)
    return env.expert, 1


def with_model(use: Callable[[ModelBased, int], Workload], size: int, **world: Any) -> Workload:
    return use(ModelBased(ModelPolicy, make(SMALL, **world), seed=0).learn(5000), size)


def scoring(agent: Any, size: int, episodes: int = 20, **settings: Any) -> Workload:
    return partial(evaluate, agent, size=size, episodes=episodes, **settings), episodes


def one_route(agent: Any, size: int) -> Workload:
    return partial(plan_route, *task_of(size, "scatter"), agent), 1


def navigating(use: Callable[..., Any], size: int, layout: str, **options: Any) -> Workload:
    walls, start, goal = task_of(size, layout)
    navigator = Navigator(walls, **options)
    return partial(use, navigator, start, goal), 1


def route_with(option: str, size: int) -> Workload:
    """From the map to the waypoints. Each option grows with the map."""
    (walls, start, goal), rng = task_of(size, "rooms"), np.random.default_rng(0)
    keepout = ndimage.binary_erosion(~walls, np.ones((3, 3)))  # Posts that shut no door.
    keepout[::2] = keepout[:, ::2] = keepout[start] = keepout[goal] = False
    given: dict[str, Any] = {
        "tolerance": size / 4,
        "via": rng.choice(np.argwhere(~walls), 5).tolist(),
        "costs": rng.uniform(1, 3, walls.shape),
        "keepout": keepout,
    }
    goal = (0, size // 2) if option == "tolerance" else goal  # That is in the outer wall.
    return lambda: plan_route(walls, start, goal, **{option: given[option]}).waypoints, 1


def pictures(size: int) -> Workload:
    """A photo has four pixels to a cell of the other rows."""
    rng, side = np.random.default_rng(0), 4 * size
    photo = rng.integers(256, size=(side, side, 3), dtype=np.uint8)
    routes = [np.linspace(*rng.uniform(0, side - 1, (2, 2)), side) for _ in range(20)]
    return partial(agents.learn_costs, [photo], [routes]), 1


def imitating(planner: str, size: int, **settings: Any) -> Workload:
    model = PPO(VINPolicy, make(size, **settings), policy_kwargs={"planner": planner}, seed=0)
    return partial(agents.pretrain, model, 16), 1


def acting(agent: Any, size: int, **settings: Any) -> Workload:
    env, agent = make(size, **settings), load_agent(agent) if isinstance(agent, str) else agent
    env.reset(seed=0)

    def work() -> None:
        observation, _ = env.reset()  # A new task each time, since the agent remembers its plans.
        for _ in range(100):
            observation, _, terminated, truncated, _ = env.step(agent.predict(observation)[0])
            if terminated or truncated:
                observation, _ = env.reset()

    return work, 100


ROWS: dict[str, Callable[[int], Workload]] = {
    "`distance_map` forward and backward, a map": distances,
    "`ValueIteration` forward and backward, a map": values,
    "the same, with a reward map for each of 8 steps": partial(values, steps=(8,)),
    "a policy on float planes, forward and backward": float_planes,
    "`export_onnx`": export,
    "a step, driving": partial(steps, moves="drive"),
    "a step under fog": partial(steps, **FOG),
    "the same in `make_vec`": partial(batched_steps, **FOG),
    "a step of `MinigridPlanes`": minigrid,
    "`gym.make` on a collection of 200 maps": collection,
    "`ModelBased.learn`, a step": model_learning,
    "`evaluate` the model, a task": partial(with_model, scoring),
    "`plan_route` by the model": partial(with_model, one_route),
    "the same, if it learned under slip": partial(with_model, one_route, slip=0.2),
    "`evaluate` the driving agent, a task": partial(scoring, "converged-drive"),
    "`Navigator.update`, with a clearance": partial(
        navigating, lambda one, *_: one.update(one.grid.walls), layout="rooms", clearance=3
    ),
    "a route with its waypoints, in a maze": partial(
        navigating, lambda one, *ends: one.route(*ends).waypoints, layout="maze"
    ),
    **{
        f"`plan_route` with `{option}`, in rooms": partial(route_with, option)
        for option in ("tolerance", "via", "costs", "keepout")
    },
    "`learn_costs`, 20 routes on a photo": pictures,
    "`pretrain` under fog, 16 steps": partial(imitating, "converged", **FOG),
    "`predict` under fog, a step": partial(acting, "converged-fog", **FOG),
    "the same with a hidden goal": partial(acting, "converged-hidden-goal", hide_goal=True, **FOG),
    "`evaluate` under fog, a task": partial(scoring, "converged-fog", episodes=4, **FOG),
    "the model's `predict` on Minigrid, a step": in_minigrid,
    "a step among movers": partial(among_movers, steps),
    "the same in `make_vec`, with its movers": partial(among_movers, batched_steps),
    "a step among pits": partial(steps, terrain=["pit"]),
    "`expert()` among movers": partial(among_movers, expert),
    "`pretrain` among movers, 16 steps": partial(among_movers, partial(imitating, "vin")),
    "the VIN's `predict` among movers, a step": partial(
        among_movers, partial(acting, "vin-movers")
    ),
    "`evaluate` it among movers, a task": partial(
        among_movers, partial(scoring, "vin-movers"), episodes=4
    ),
    "`ModelBased.learn` among movers, a step": partial(among_movers, model_learning),
    "the model's `predict` among movers, a step": partial(among_movers, model_among_movers),
}


def row(name: str) -> str:
    times, peaks = [], []
    for size in (SMALL, LARGE):
        work, units = ROWS[name](size)
        times.append(typical(work) / units)
        peaks.append(peak_megabytes())
    growth = f"{times[1] / times[0]:.0f}× | {peaks[1] - peaks[0]:.0f} MB"
    return f"| {name} | {' | '.join(map(duration, times))} | {growth} |"


def lines(*words: str) -> Iterator[str]:
    yield f"| | {SMALL}×{SMALL} | {LARGE}×{LARGE} | growth | memory |\n" + "| --- " * 5 + "|"
    for name in ROWS:
        if not words or any(word in name for word in words):
            yield in_a_new_process("growth", f"row({name!r})")


if __name__ == "__main__":
    for line in lines(*sys.argv[1:]):
        print(line, flush=True)
