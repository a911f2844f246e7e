"""What imitation minimises, for each kind of thing that a policy can learn from."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.imitation.demonstrations import Demonstrations
from agents.imitation.foresight import ForesightObjective
from agents.imitation.taste import Following, TasteObjective, shows_taste
from agents.imitation.teachers import ExpertTeacher, RecordedTeacher, SequenceTeacher
from agents.planners.base import ImitationConfig
from gridnav_env.settings import Settings


def imitation_loss(logits: Tensor, right: Tensor) -> Tensor:
    """−log Σ π(a | s) over the right actions: cross-entropy that counts any of them as right."""
    # Normalised first: on long routes logits are large, and a difference of two sums of them has a
    # gradient that is all rounding error.
    log_probs = logits.T.contiguous().log_softmax(dim=0)  # Along a short last axis torch is slow.
    return -log_probs.masked_fill(~right.T, -math.inf).logsumexp(dim=0).mean()


class StateObjective:
    """Teaches a planner the teacher's actions in many states of each map, and any context.

    Attributes:
        student: The policy.
        groups: Its parameters that are trained, as ``Trainer`` takes them.
        config: How, by default.
        is_complete: Whether the env's rewards have nothing to add.
    """

    def __init__(
        self, model: Any, settings: Settings, data: Demonstrations | None, epochs: int, seed: int
    ) -> None:
        self.student, self._planner = model.policy, model.policy.network.planner
        self.config: ImitationConfig = self._planner.imitation
        self.groups = [(self._planner.parameters_to_fine_tune(), 1.0)]
        self._recorded = (
            None if data is None else RecordedTeacher(data, settings, self.config, seed)
        )
        self._context = self._choose_context(settings, data, seed)
        # A demonstrator with a taste shuns moves that are open, so the expert shows what blocks.
        # It does so with the goal in view, if the search for that is the context's business.
        taught = settings if self._context is None else settings.replace(hide_goal=False)
        self._teacher: Any = ExpertTeacher(taught, self.config, seed)
        if self._context is not None:
            context_net = self._planner.context_net
            self.groups.append(
                (list(context_net.parameters()), self._context.rate / self.config.rate)
            )
        elif self._recorded is not None:
            self._teacher = self._recorded
            self.config = self.config._replace(steps=epochs * self._recorded.epoch_steps)
        self.is_complete = self._context is not None and (
            data is not None or settings.teacher_is_right
        )

    def _choose_context(self, settings: Settings, data: Demonstrations | None, seed: int) -> Any:
        if not self._planner.learns_context:
            return None
        if settings.has_fog and data is not None:
            raise ValueError(
                "under fog the converged planner learns from the maps themselves; drop the "
                "demonstrations, or use the vin planner"
            )
        if not settings.has_fog and (data is None or not shows_taste(data, settings)):
            return None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            unseen = "search" if settings.hide_goal else "fog"
            self.student.set_options({"context": unseen if data is None else "taste"})
        if data is None:
            return ForesightObjective(self._planner, settings, seed)
        return TasteObjective(self._planner, settings, data, seed)

    def __call__(self, step: int, progress: float) -> Tensor:
        batch, planner = self._teacher(step, progress), self._planner
        plans, extra = planner.forward_with_loss(batch, progress)
        loss = imitation_loss(planner.logits(plans), planner.on_device(batch.right)) + extra
        return loss if self._context is None else loss + self._context(step, progress)

    def finish(self) -> tuple[float | None, Following | None]:
        """How it does on what was held out: its error, and how closely it follows any taste."""
        following = None if self._context is None else self._context.finish()
        return self.held_out_error(), following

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
    is_complete = False

    def __init__(
        self, model: Any, settings: Settings, data: Demonstrations | None, epochs: int, seed: int
    ) -> None:
        if data is not None:
            raise ValueError(
                "the recurrent agent learns from the expert only; drop the demonstrations"
            )
        self.student, self.groups = model.policy, [(list(model.policy.parameters()), 1.0)]
        self._teacher = SequenceTeacher(settings, self.config.maps, model.gamma, seed)

    def __call__(self, step: int, progress: float) -> Tensor:
        observations, right, returns, running = (
            torch.as_tensor(part, device=self.student.device)
            for part in self._teacher(step, progress)
        )
        logits, values = self.student.evaluate_sequences(observations)
        critic = (values[running.flatten()] - returns[running].float()).square().mean()
        return imitation_loss(logits[running.flatten()], right[running]) + critic

    def finish(self) -> tuple[None, None]:
        """The expert holds nothing out."""
        return None, None


OBJECTIVES: dict[str | None, Any] = {"states": StateObjective, "sequences": SequenceObjective}
"""By a policy's ``abilities.imitates``."""
