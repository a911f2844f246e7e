"""Readying a planner that has learned something for reinforcement learning."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.imitation.teachers import ExpertTeacher
from agents.planners import Planner
from agents.planners.base import ImitationConfig
from agents.policies.pacing import set_slow_pace
from agents.policies.planning import PlanningPolicy
from gridnav_env.playing import play
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator


class _Trust(NamedTuple):
    """How far a policy is held to its teacher.

    Attributes:
        doubt: The share of its moves on which it should leave the teacher.
        epsilon: The optimiser's epsilon, for a policy that makes no mistakes.
    """

    doubt: float
    epsilon: float


_RIGHT_TEACHER, _WRONG_TEACHER = _Trust(doubt=0.001, epsilon=3.0), _Trust(doubt=0.1, epsilon=0.1)
_ROUNDS, _LONGEST_EPISODE = 3, 500
"""Of the episodes that the critic is fitted to."""
_PLANS_AN_EPISODE = 32
"""Roughly, where the map is not static and each step needs a new one."""
_SAMPLE = ImitationConfig(steps=1, rate=0, maps=64, states=64)
_MISTAKES = 0.02, 0.2
"""The shares of mistakes up to which a policy is held fully, and from which it is not held."""


def hand_over(model: Any, settings: Settings, seed: int, sharpness_is_fit: bool = True) -> None:
    """Sets the policy's sharpness, fits its critic, and steadies its optimiser.

    Args:
        model: An SB3 model with a planning policy.
        settings: Its env's.
        seed: For the episodes played.
        sharpness_is_fit: False if the logits were those of a Q-network, and so far too flat.
    """
    policy, right = model.policy, settings.teacher_is_right
    policy.eval()
    planner = policy.network.planner
    planner.anchor()
    set_slow_pace(policy.optimizer, None)
    trust = _RIGHT_TEACHER if right else _WRONG_TEACHER
    sample = _SAMPLE if settings.is_static else _SAMPLE._replace(maps=8)
    batch = ExpertTeacher(settings, sample, seed)(step=0, progress=1.0)
    with torch.no_grad():
        logits = planner.logits(planner.on_arrays(batch.maps, batch.states))
    wrong = planner.on_device(~batch.right)
    # A sharpness that imitation set may only be softened, and only if the teacher may be wrong.
    if policy.samples and not (right and sharpness_is_fit):
        _set_doubt(planner, logits, wrong, trust.doubt, most=0 if sharpness_is_fit else 8)
    warm_critic(policy, settings, model.gamma, seed)
    policy.sync_target()
    mistakes = wrong.gather(1, logits.argmax(dim=1, keepdim=True)).float().mean().item()
    _steady(policy, mistakes, trust.epsilon)


@torch.no_grad()
def _set_doubt(planner: Planner, logits: Tensor, wrong: Tensor, doubt: float, most: float) -> None:
    """Scales the logits, by up to e to the ``most``, to leave the teacher on ``doubt`` of moves.

    The best action stays the same. A policy that is always sure would never find a better one.
    """
    low, high = -12.0, most
    for _ in range(20):
        middle = (low + high) / 2
        unsure = ((logits * np.exp(middle)).softmax(dim=1) * wrong).sum(dim=1).mean() > doubt
        low, high = (middle, high) if unsure else (low, middle)
    planner.log_sharpness.add_(high)


def _steady(policy: PlanningPolicy, mistakes: float, firmest: float) -> None:
    """Holds the planner back, as far as it is already right.

    An adaptive optimiser blows the faintest noise up to a full step, and a planner's weights act K
    times over. With a large epsilon, its step shrinks with the gradient.
    """
    group = policy.optimizer.param_groups[0]
    if "eps" in group and not policy.epsilon_is_given:
        usual = policy.optimizer.defaults["eps"]
        firmness = np.interp(np.log(mistakes + 1e-9), np.log(_MISTAKES), (1, 0))
        group["eps"] = float(usual ** (1 - firmness) * firmest**firmness)


class _Experience(NamedTuple):
    plans: Tensor
    inputs: Tensor
    actions: Tensor
    returns: Tensor


def warm_critic(policy: PlanningPolicy, settings: Settings, gamma: float, seed: int) -> None:
    """Fits the critic to the returns of the policy's own episodes, on the training split."""
    rng, network = np.random.default_rng(seed), policy.network
    count = max(1, settings.batch_size() // (1 if settings.is_static else _PLANS_AN_EPISODE))
    simulator = Simulator(settings.replace(split="train"), count)
    simulator.seed(int(rng.integers(2**63)))
    steps = [step for _ in range(_ROUNDS) for step in _play(policy, simulator, gamma, rng)]
    plans, inputs, actions, returns = (torch.cat(parts) for parts in zip(*steps, strict=True))

    optimizer = torch.optim.Adam(network.prepare_critic(plans), fused=True)
    for rate in np.linspace(0.01, 0, 400, endpoint=False):
        optimizer.param_groups[0]["lr"] = float(rate)
        batch = torch.from_numpy(rng.integers(len(plans), size=512))
        values = network.values(plans[batch], inputs[batch])
        if values.shape[1] > 1:
            values = values.gather(1, actions[batch, None])
        network.zero_grad()
        (values[:, 0] - returns[batch]).square().mean().backward()
        optimizer.step()
    network.zero_grad()


@torch.no_grad()
def _play(
    policy: PlanningPolicy, simulator: Simulator, gamma: float, rng: np.random.Generator
) -> list[_Experience]:
    """One episode in each env, step by step from the last."""
    simulator.reset()
    network, planner, totals = policy.network, policy.network.planner, simulator.episodes["total"]
    seen: list[tuple[Tensor, Tensor]] = []

    def act(live: np.ndarray) -> np.ndarray:
        seen.append(network.plan(simulator.observe(live)))
        logits = planner.logits(seen[-1][0]).numpy(force=True)
        noise = rng.gumbel(size=logits.shape)
        if len(seen) == 1 and (network.each_action or not policy.samples):
            return noise.argmax(axis=1)  # A critic of Q must see every action.
        return (logits + noise * policy.samples).argmax(axis=1)

    moves = itertools.islice(play(simulator, act), _LONGEST_EPISODE)
    steps = [(live, taken, totals.copy()) for live, taken in moves]
    to_go, later, experience = np.zeros(len(totals)), totals, []
    for (live, taken, so_far), (plans, inputs) in zip(steps[::-1], seen[::-1], strict=True):
        to_go, later = later - so_far + gamma * to_go, so_far
        returns = planner.floats(to_go[live])
        experience.append(_Experience(plans, inputs, planner.on_device(taken), returns))
    return experience
