"""What imitation minimises, for each kind of thing that a policy can learn from."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.imitation.demonstrations import Demonstrations
from agents.imitation.teachers import ExpertTeacher, RecordedTeacher, SequenceTeacher
from agents.planners.base import ImitationConfig
from gridnav_env.settings import Settings


def imitation_loss(logits: Tensor, right: Tensor) -> Tensor:
    """−log Σ π(a | s) over the right actions: cross-entropy that counts any of them as right."""
    # Normalised first: on long routes logits are large, and a difference of two sums of them has a
    # gradient that is all rounding error.
    return -logits.log_softmax(dim=1).masked_fill(~right, -math.inf).logsumexp(dim=1).mean()


class StateObjective:
    """Teaches a planner the teacher's actions in many states of each map.

    Attributes:
        student: The policy.
        parameters: Those of it that are trained.
        config: How, by default.
    """

    def __init__(
        self, model: Any, settings: Settings, data: Demonstrations | None, epochs: int, seed: int
    ) -> None:
        self.student, self._planner = model.policy, model.policy.network.planner
        self.config: ImitationConfig = self._planner.imitation
        self.parameters = list(self._planner.parameters())
        self._recorded = None if data is None else RecordedTeacher(data, self.config, seed)
        self._teacher = self._recorded or ExpertTeacher(settings, self.config, seed)
        if self._recorded is not None:
            self.config = self.config._replace(steps=epochs * self._recorded.epoch_steps)

    def __call__(self, step: int, progress: float) -> Tensor:
        batch, planner = self._teacher(step, progress), self._planner
        plans, extra = planner.forward_with_loss(batch)
        return imitation_loss(planner.logits(plans), planner.on_device(batch.right)) + extra

    @torch.no_grad()
    def held_out_error(self) -> float | None:
        """The share of held-out demonstrated actions that the planner does not pick."""
        wrong = []
        for batch in self._recorded.held_out_batches() if self._recorded else ():
            picked = self._planner.on_arrays(batch.maps, batch.states)[:, :-1].argmax(dim=1)
            wrong.append(picked.numpy(force=True) != batch.right.argmax(axis=1))
        return float(np.concatenate(wrong).mean()) if wrong else None


class SequenceObjective:
    """Teaches a policy with a memory along the expert's steps, and its critic too."""

    config = ImitationConfig(steps=2000, rate=0.006)

    def __init__(
        self, model: Any, settings: Settings, data: Demonstrations | None, epochs: int, seed: int
    ) -> None:
        if data is not None:
            raise ValueError(
                "the recurrent agent learns from the expert only; drop the demonstrations"
            )
        self.student, self.parameters = model.policy, list(model.policy.parameters())
        self._teacher = SequenceTeacher(settings, self.config.maps, model.gamma, seed)

    def __call__(self, step: int, progress: float) -> Tensor:
        observations, right, returns, running = (
            torch.as_tensor(part, device=self.student.device)
            for part in self._teacher(step, progress)
        )
        logits, values = self.student.evaluate_sequences(observations)
        critic = (values[running.flatten()] - returns[running].float()).square().mean()
        return imitation_loss(logits[running.flatten()], right[running]) + critic

    def held_out_error(self) -> None:
        """The expert holds nothing out."""


OBJECTIVES: dict[str | None, Any] = {"states": StateObjective, "sequences": SequenceObjective}
"""By a policy's ``abilities.imitates``."""
