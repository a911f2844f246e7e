"""The agents against plain torch, stock SB3 and scipy."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import VINPolicy, evaluate, load_agent, plan_route
from agents.layers import distance_map
from benchmarks.plain import PlainPolicy
from benchmarks.timing import Race, Work, race
from gridnav_env.grid import LENGTHS, OFFSETS, Cell, locate

PLAIN = "plain eager VIN"


def model_of(policy: type, size: int = 16, device: str = "cpu") -> PPO:
    return PPO(policy, gym.make("GridNav-v0", size=size), seed=0, device=device)


def differentiating(policy: BasePolicy, size: int, times: int) -> Work:
    batch, _ = gym.make_vec("GridNav-v0", 128, size=size).reset(seed=0)
    seen = torch.as_tensor(batch, device=policy.device)
    actions = torch.arange(128, device=policy.device) % 8

    def work() -> None:
        for _ in range(times):
            values, log_probs, _ = policy.evaluate_actions(seen, actions)
            policy.zero_grad()
            (values.sum() + log_probs.sum()).backward()
        next(policy.parameters()).grad.sum().item()

    return work


def expert_episodes(count: int) -> list[np.ndarray]:
    env, seen = gym.make("GridNav-v0").unwrapped, []
    for seed in range(count):
        (observation, _), done = env.reset(seed=seed), False
        optimal = env.expert().optimal
        while not done:
            seen.append(observation)
            observation, _, done, *_ = env.step(optimal[*locate(observation[2])].argmax())
    return seen


def predicting(model: PPO, seen: list[np.ndarray]) -> Work:
    return lambda: [model.predict(observation, deterministic=True) for observation in seen]


class SeedsInTurn(gym.Wrapper):
    """Plays the tasks that ``evaluate`` draws."""

    resets = 0

    def reset(self, **_: object) -> tuple[np.ndarray, dict]:
        self.resets += 1
        return self.env.reset(seed=self.resets - 1)


def scipy_distances(costs: np.ndarray, goal: Cell) -> np.ndarray:
    """Builds the graph with array operations, and runs scipy's Dijkstra on it."""
    (rows, cols), free = costs.shape, np.pad(costs < np.inf, 1)

    def shifted(row: int, col: int) -> np.ndarray:
        return free[1 + row : 1 + row + rows, 1 + col : 1 + col + cols]

    open_ = [shifted(0, 0) & shifted(r, c) & shifted(r, 0) & shifted(0, c) for r, c in OFFSETS]
    edges = np.stack(open_, axis=-1).reshape(-1, 8)
    cell, move = edges.nonzero()
    starts = np.concatenate([[0], edges.sum(axis=1).cumsum()])
    graph = csr_matrix(
        (LENGTHS[move] * costs.ravel()[cell], cell + (OFFSETS @ (cols, 1))[move], starts),
        (costs.size,) * 2,
    )
    return dijkstra(graph, indices=goal[0] * cols + goal[1]).reshape(rows, cols)


def scipy_route(walls: np.ndarray, start: Cell, goal: Cell) -> float:
    return scipy_distances(np.where(walls, np.inf, 1.0), goal)[start]


def layer_race() -> Race:
    costs = (0.1 + torch.rand(64, 30, 40)).requires_grad_()
    goal = torch.zeros(64, 30, 40, dtype=torch.bool)
    goal[:, 3, 4], arrays, threads = True, costs.detach().numpy(), torch.get_num_threads()
    assert np.allclose(distance_map(costs, goal)[0].detach(), scipy_distances(arrays[0], (3, 4)))
    torch.set_num_threads(1)
    result = race(
        "`distance_map` forward and backward, 64 maps of 30×40, one thread",
        lambda: distance_map(costs, goal)[:, -1, -1].sum().backward(),
        "scipy's Dijkstra, forward",
        lambda: [scipy_distances(one, (3, 4)) for one in arrays],
    )
    torch.set_num_threads(threads)
    return result


def task_of(size: int, layout: str) -> tuple[np.ndarray, Cell, Cell]:
    observation, _ = gym.make("GridNav-v0", size=size, layout=layout).reset(seed=0)
    goal, start = map(tuple, locate(observation[1:]).tolist())
    return observation[0] != 0, start, goal


def races() -> Iterator[Race]:
    yield layer_race()
    for size in (16, 28):
        ours = differentiating(model_of(VINPolicy, size).policy, size, 20)
        theirs = differentiating(model_of(PlainPolicy, size).policy, size, 2)
        yield race(
            f"VIN forward and backward, 128 maps of {size}×{size}", ours, PLAIN, theirs, (20, 2)
        )

    ours, theirs = (partial(model_of(kind).learn, 2048) for kind in (VINPolicy, PlainPolicy))
    yield race("`PPO.learn`, a step", ours, PLAIN, theirs, (2048, 2048), rounds=1)

    # More episodes than the policy remembers plans for, so that each round plans them all again.
    seen = expert_episodes(1500)
    ours = predicting(model_of(VINPolicy), seen)
    theirs = predicting(model_of(PlainPolicy), seen[:500])
    yield race("`predict` along episodes, a step", ours, PLAIN, theirs, (len(seen), 500))

    agent = load_agent("vin")

    def stock() -> None:
        env = DummyVecEnv([lambda: SeedsInTurn(gym.make("GridNav-v0", split="test"))])
        evaluate_policy(agent, env, 1000, warn=False)

    yield race("`evaluate`, 1,000 tasks", lambda: evaluate(agent), "`evaluate_policy`", stock)

    planner = load_agent("converged")
    for layout in ("scatter", "maze"):
        task = task_of(512, layout)
        assert np.isclose(plan_route(*task, planner).length, scipy_route(*task))
        ours, theirs = partial(plan_route, *task, planner), partial(scipy_route, *task)
        yield race(f"`plan_route`, 512×512 {layout}", ours, "scipy's Dijkstra", theirs)
