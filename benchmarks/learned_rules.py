"""``ModelBased`` on static maps: ``python -m benchmarks.learned_rules [FILE.scen...]``."""

import runpy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

from agents import ModelBased, ModelPolicy, evaluate
from benchmarks.timing import seconds

SEEDS, EPISODES, TEST_SEED = range(5), 200, 10**6
LAKES = runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/frozen_lake.py"))["lakes"]


def share_of_optimal_success(model: ModelBased, horizon: int = 200) -> float:
    """Both chances of arriving in time, exactly, from FrozenLake's own transition table."""
    env, ours, best = LAKES(), 0.0, 0.0
    for seed in range(TEST_SEED, TEST_SEED + EPISODES):
        observation, _ = env.reset(seed=seed)
        moves, rewards = np.zeros((64, 4, 64)), np.zeros((64, 4))
        for state, action in np.ndindex(64, 4):
            for chance, after, reward, ended in env.unwrapped.lake.P[state][action]:
                moves[state, action, after] += chance * (not ended)
                rewards[state, action] += chance * reward
        chosen, values = model.policy.greedy_actions(observation[None]).ravel(), np.zeros((2, 64))
        for _ in range(horizon):
            own, optimal = (rewards + moves @ one for one in values)
            values = own[np.arange(64), chosen], optimal.max(axis=1)
        ours, best = ours + values[0][0], best + values[1][0]
    return 100 * ours / best


def trained(make: object, steps: int) -> tuple[list[ModelBased], str]:
    models, times = [], []
    for seed in SEEDS:  # One after another, since building a model seeds numpy's global generator.
        models.append(ModelBased(ModelPolicy, make(), seed=seed))
        times.append(seconds(lambda: models[-1].learn(steps)))
    return models, f"{steps:,} steps, {np.median(times):.0f} s"


def report(name: str, training: str, scores: list[float]) -> None:
    print(f"| {name} | {training} | {', '.join(f'{one:.1f}' for one in scores)} |", flush=True)


if __name__ == "__main__":
    models, training = trained(lambda: gym.make("GridNav-v0"), 10_000)
    for path in sys.argv[1:]:
        found = [evaluate(model, tasks=path, episodes=20) for model in models]
        report(f"{Path(path).name}, success", training, [100 * one.success for one in found])
        report("the same, shortest", "", [100 * one.shortest for one in found])
    models, training = trained(LAKES, 100_000)
    report("FrozenLake, % of the optimum", training, [*map(share_of_optimal_success, models)])
