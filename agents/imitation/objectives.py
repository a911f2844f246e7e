"""What imitation minimises, and the choice of it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.imitation.demonstrations import Demonstrations
from agents.imitation.foresight import ForesightObjective
from agents.imitation.taste import TasteObjective, shows_taste
from agents.imitation.teachers import ExpertTeacher, RecordedTeacher, SequenceTeacher
from agents.planners.base import Batch, ImitationConfig, Planner
from gridnav_env.settings import Settings

_EPOCHS = 30
_SEQUENCES = ImitationConfig(steps=2000, rate=0.006)
_CONTEXT_NAMES = {
    "taste": "the demonstrator's taste, since the routes take detours",
    "fog": "what unseen cells cost",
    "search": "which unseen cells are walls",
}


def imitation_loss(logits: Tensor, right: Tensor) -> Tensor:
    """−log Σ π(a | s) over the right actions: cross-entropy that counts any of them as right."""
    # Normalised first: on long routes logits are large, and a difference of two sums of them has a
    # gradient that is all rounding error.
    log_probs = logits.T.contiguous().log_softmax(dim=0)  # Along a short last axis torch is slow.
    return -log_probs.masked_fill(~right.T, -math.inf).logsumexp(dim=0).mean()


Loss = Callable[[int, float], Tensor]
"""From a step's number and the progress, which runs from 0 to 1."""


class Objective(NamedTuple):
    """What one pretraining minimises.

    Attributes:
        name: In words, for the report.
        loss: Of a step.
        groups: The parameters that are trained, as ``Trainer`` takes them.
        config: How, by default.
        is_complete: Whether the env's rewards have nothing to add.
        recorded: Any demonstrations, some of which may be held out to judge it on.
        taste: The part of the loss that learns a taste, if there is one.
    """

    name: str
    loss: Loss
    groups: list[tuple[list[nn.Parameter], float]]
    config: ImitationConfig
    is_complete: bool = False
    recorded: RecordedTeacher | None = None
    taste: TasteObjective | None = None


def choose_objective(
    model: Any, settings: Settings, data: Demonstrations | None, epochs: int | None, seed: int
) -> Objective:
    """The one place that decides. A planner that is to learn a context is given the net for it."""
    policy, teacher = model.policy, "the replanner" if settings.has_fog else "the expert"
    if policy.abilities.imitates == "sequences":
        if data is not None:
            raise ValueError(
                "the recurrent agent learns from the expert only; drop the demonstrations"
            )
        loss = partial(
            _sequence_loss, policy, SequenceTeacher(settings, _SEQUENCES.maps, model.gamma, seed)
        )
        return Objective(
            f"{teacher}'s episodes", loss, [(list(policy.parameters()), 1.0)], _SEQUENCES
        )

    planner, config = policy.network.planner, policy.network.planner.imitation
    groups = [(planner.parameters_to_fine_tune(), 1.0)]
    recorded = None if data is None else RecordedTeacher(data, settings, config, seed)
    context = _context_to_learn(settings, data) if planner.learns_context else None
    if context is None and recorded is not None:
        steps = (epochs or _EPOCHS) * recorded.epoch_steps
        if settings.movers and not epochs:  # Each recorded step is a map to plan on.
            steps = min(steps, config.steps)
        config = config._replace(steps=steps)
        loss = partial(_move_loss, planner, recorded)
        return Objective("the demonstrated moves", loss, groups, config, recorded=recorded)
    if context is None:
        loss = partial(_move_loss, planner, ExpertTeacher(settings, config, seed))
        return Objective(f"{teacher}'s moves", loss, groups, config)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        policy.set_options({"context": context})
    taste = None if data is None else TasteObjective(planner, settings, data, seed)
    extra = taste or ForesightObjective(planner, settings, seed)
    # A demonstrator with a taste shuns moves that are open, so the expert shows what blocks. It
    # does so with the goal in view, since any search for that is the context's business.
    expert = ExpertTeacher(settings.replace(hide_goal=False), config, seed)
    return Objective(
        f"{teacher}'s moves, and {_CONTEXT_NAMES[context]}",
        lambda *when: _move_loss(planner, expert, *when) + extra(*when),
        [*groups, (list(planner.context_net.parameters()), extra.rate / config.rate)],
        config,
        is_complete=taste is not None or settings.teacher_is_right,
        recorded=recorded,
        taste=taste,
    )


def _context_to_learn(settings: Settings, data: Demonstrations | None) -> str | None:
    """A key of ``CONTEXTS``."""
    if not settings.has_fog:
        return "taste" if data is not None and shows_taste(data, settings) else None
    if data is not None:
        raise ValueError(
            "under fog the converged planner learns from the maps themselves; drop the "
            "demonstrations, or use the vin planner"
        )
    return "search" if settings.hide_goal else "fog"


def _move_loss(
    planner: Planner, teacher: Callable[[int, float], Batch], step: int, progress: float
) -> Tensor:
    """On the teacher's actions in many states of each map."""
    batch = teacher(step, progress)
    plans, extra = planner.forward_with_loss(batch, progress)
    return imitation_loss(planner.logits(plans), planner.on_device(batch.right)) + extra


def _sequence_loss(policy: Any, teacher: SequenceTeacher, step: int, progress: float) -> Tensor:
    """Along the teacher's steps, for a policy with a memory. It teaches the critic too."""
    observations, right, returns, running = (
        torch.as_tensor(part, device=policy.device) for part in teacher(step, progress)
    )
    logits, values = policy.evaluate_sequences(observations)
    critic = (values[running.flatten()] - returns[running].float()).square().mean()
    return imitation_loss(logits[running.flatten()], right[running]) + critic


@torch.no_grad()
def held_out_error(planner: Planner, recorded: RecordedTeacher) -> float | None:
    """The share of held-out demonstrated actions that a planner does not pick."""
    wrong = []
    for batch in recorded.held_out_batches():
        picked = planner.on_arrays(batch.maps, batch.states)[:, :-1].argmax(dim=1)
        wrong.append(picked.numpy(force=True) != batch.right.argmax(axis=1))
    return float(np.concatenate(wrong).mean()) if wrong else None
