"""A policy on a GPU against one on the CPU: ``python -m benchmarks.gpu``."""

import gymnasium as gym
import torch
from stable_baselines3 import PPO

from agents import VINPolicy
from benchmarks.planning import differentiating
from benchmarks.timing import HEADER, race

if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads\n\n{HEADER}")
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
