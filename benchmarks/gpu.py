"""Layers and policies on a GPU against the CPU: ``python -m benchmarks.gpu``."""

from unittest.mock import patch

import gymnasium as gym
import torch
from stable_baselines3 import PPO

from agents import VINPolicy
from agents.layers import ValueIteration, distance, distance_map
from agents.layers import value_iteration as vi
from benchmarks.planning import differentiating
from benchmarks.timing import HEADER, Work, duration, race


def layer_work(kind: str, count: int, size: int, device: str) -> Work:
    costs = (0.1 + torch.rand(count, size, size, device=device)).requires_grad_()
    goal, layer = (
        torch.zeros_like(costs, dtype=torch.bool),
        ValueIteration(iterations=size).to(device),
    )
    goal[:, 0, 0] = True

    def work() -> None:
        output = distance_map(costs, goal) if kind == "distance_map" else layer(costs[:, None])
        torch.autograd.grad(output.sum(), costs)[0].sum().item()

    return work


def layer_line(kind: str, count: int, size: int) -> str:
    """Seconds on the CPU; and on the GPU by its own choice, by the kernel and by the definition."""
    found = [race("", layer_work(kind, count, size, "cpu"), "", int, rounds=3).ours]
    for cost in (None, 1e3, 1e-12):
        with (
            patch.object(distance, "_GPU_SECONDS_A_SWEEP", cost or distance._GPU_SECONDS_A_SWEEP),
            patch.object(vi, "_GPU_SECONDS_A_STEP", cost or vi._GPU_SECONDS_A_STEP),
        ):
            found.append(race("", layer_work(kind, count, size, "cuda"), "", int, rounds=3).ours)
    return f"| `{kind}`, {count} maps of {size}×{size} | {' | '.join(map(duration, found))} |"


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads\n")
    print("| forward and backward | CPU | GPU | by the kernel | by the definition |")
    print("| --- " * 5 + "|")
    for kind in ("distance_map", "ValueIteration"):
        for count, size in ((8, 16), (128, 16), (128, 64), (1024, 32)):
            print(layer_line(kind, count, size), flush=True)
    print(f"\n{HEADER}")
    for planner, size in (
        ("vin", 16),
        ("vin", 28),
        ("vin", 64),
        ("converged", 16),
        ("converged", 64),
    ):
        env, options = gym.make("GridNav-v0", size=size), {"planner": planner}
        models = [PPO(VINPolicy, env, policy_kwargs=options, device=on) for on in ("cpu", "cuda")]
        cpu, cuda = (differentiating(model.policy, size, 5) for model in models)
        name = f"{planner}, forward and backward, 128 maps of {size}×{size}"
        print(race(name, cpu, "cuda", cuda, (5, 5)), flush=True)
        if size == 16:
            cpu, cuda = (lambda model=model: model.learn(2048) for model in models)
            print(race(f"{planner}, `PPO.learn`, a step", cpu, "cuda", cuda, (2048, 2048), 1))
