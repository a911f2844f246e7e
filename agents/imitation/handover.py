"""Readying an imitated policy for reinforcement learning."""

import numpy as np
import torch
from torch import Tensor

from agents.imitation.teachers import Lesson
from agents.planners import Planner
from agents.policies.network import Network, QNetwork
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator

_CELLS, _ROUNDS, _LONGEST_EPISODE = 2**18, 3, 500


@torch.no_grad()
def soften(planner: Planner, lesson: Lesson, doubt: float) -> None:
    """Lowers the sharpness until the policy leaves the teacher on ``doubt`` of its moves.

    Its best move stays the same. A policy that is always sure would never find a better one.
    """
    logits = planner.logits(planner(lesson.maps, lesson.cells))
    wrong = planner.tensor(~lesson.right)
    low, high = -12.0, 0.0
    for _ in range(20):
        middle = (low + high) / 2
        unsure = ((logits * np.exp(middle)).softmax(dim=1) * wrong).sum(dim=1).mean() > doubt
        low, high = (middle, high) if unsure else (low, middle)
    planner.log_sharpness.add_(high)


def warm_critic(network: Network, settings: Settings, gamma: float, seed: int) -> None:
    """Fits the critic to the returns of the policy's own episodes, on the training split."""
    rng = np.random.default_rng(seed)
    simulator = Simulator(settings.replace(split="train"), settings.how_many(_CELLS, 1024))
    simulator.seed(int(rng.integers(2**63)))
    rounds = [_experience(network, simulator, gamma, rng) for _ in range(_ROUNDS)]
    plans, seen, actions, returns = (torch.cat(parts) for parts in zip(*rounds, strict=True))

    parameters = list(network.value_net.parameters())
    if isinstance(network, QNetwork):  # Its logits are differences of return, so they are scaled.
        spread = network.planner.logits(plans).detach().std(dim=1).median()
        network.planner.log_sharpness.data -= spread.clamp(min=1e-3).log()
        parameters.append(network.planner.log_sharpness)
    optimizer = torch.optim.Adam(parameters, fused=True)
    for rate in np.linspace(0.01, 0, 400, endpoint=False):
        optimizer.param_groups[0]["lr"] = float(rate)
        batch = torch.from_numpy(rng.integers(len(plans), size=512))
        values = network.values(plans[batch], seen[batch])
        if values.shape[1] > 1:
            values = values.gather(1, actions[batch, None].long())
        network.zero_grad()
        (values[:, 0] - returns[batch]).square().mean().backward()
        optimizer.step()
    network.zero_grad()


@torch.no_grad()
def _experience(
    network: Network, simulator: Simulator, gamma: float, rng: np.random.Generator
) -> tuple[Tensor, ...]:
    """One episode in each env: the plan, critic's view, action and return of every step."""
    simulator.reset()
    episodes, greedy = simulator.episodes, isinstance(network, QNetwork)
    steps: list[tuple] = []
    actions = np.zeros(len(episodes), int)
    while len(live := np.flatnonzero(~episodes["done"])) and len(steps) < _LONGEST_EPISODE:
        batch = simulator.planes[live]
        plans = network.plan(batch)
        logits = network.planner.logits(plans).cpu().numpy()
        noise = rng.gumbel(size=logits.shape)
        # A critic of Q must see every action, so its episodes begin with a random one.
        at_random = not steps and (greedy or network.each_action)
        scores = noise if at_random else logits if greedy else logits + noise
        actions[live] = scores.argmax(axis=1)
        simulator.step(actions)
        seen = network.views(batch, plans)
        steps.append((live, plans, seen, actions[live], episodes["reward"][live]))
    to_go, rows = np.zeros(len(episodes)), []
    for live, plans, seen, taken, rewards in reversed(steps):
        to_go[live] = rewards + gamma * to_go[live]
        rows.append((plans, seen, *map(network.planner.tensor, (taken, to_go[live]))))
    return tuple(torch.cat(parts) for parts in zip(*rows, strict=True))
