"""``pretrain``: imitation, and then the hand-over to reinforcement learning."""

import os
import secrets
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from agents.imitation.demonstrations import Demonstrations
from agents.imitation.handover import soften, warm_critic
from agents.imitation.teachers import ExpertTeacher, RecordedTeacher
from agents.imitation.trainer import Imitation, lesson_loss
from agents.planners.base import Schooling
from agents.policies.planning import DEFAULT_EPSILON, PlanningPolicy, VINQPolicy
from agents.policies.recurrent import RecurrentPolicy, sequence_loss
from agents.vec_env import settings_of
from gridnav_env import checks
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator

_RECURRENT_SCHOOLING = Schooling(steps=2000, rate=0.006)
_DOUBT = 0.1
"""How often the policy leaves a teacher who is wrong about the world, so as to do better."""


class Report(NamedTuple):
    """How imitation went.

    Attributes:
        steps: The gradient steps taken.
        held_out_error: The share of held-out demonstrated actions that the policy does not pick.
    """

    steps: int
    held_out_error: float | None


def pretrain(
    model: Any,
    steps: int | None = None,
    *,
    demonstrations: Demonstrations | str | os.PathLike[str] | None = None,
    epochs: int = 30,
    seconds: float | None = None,
    learning_rate: float | None = None,
    progress: bool = False,
) -> Report:
    """Teaches a model's policy, in place, to imitate the shortest-path expert on its own env.

    It then readies the model for ``learn``: the critic is fitted to the policy's returns, and the
    optimiser is steadied so that noise does not undo the lesson. The model's learning rate is
    left as it is. The model's seed makes it repeatable.

    Args:
        model: An SB3 model with ``VINPolicy``, ``VINQPolicy`` or ``RecurrentPolicy``.
        steps: Gradient steps. Each planner has its default.
        demonstrations: Recorded trajectories, or their file, to learn from instead.
        epochs: Passes over the demonstrations.
        seconds: Train for this long instead, by the clock.
        learning_rate: The peak rate of imitation. Each planner has its default.
        progress: Whether to show a bar on stderr.
    """
    course = Course(model, steps, demonstrations, epochs, seconds, learning_rate)
    with progress_bar("imitating", progress) as bar:
        for _ in course.imitation:
            bar.update(min(1.0, course.imitation.progress) - bar.n)
    return course.finish()


def progress_bar(title: str, shown: bool, initial: float = 0.0) -> tqdm:
    """A bar from 0 to 1."""
    form = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    return tqdm(
        desc=title, total=1, initial=initial, bar_format=form, disable=not shown, mininterval=0.5
    )


class Course:
    """``pretrain`` in parts, for logging and resuming: run ``imitation``, then ``finish``."""

    def __init__(
        self,
        model: Any,
        steps: int | None = None,
        demonstrations: Demonstrations | str | os.PathLike[str] | None = None,
        epochs: int = 30,
        seconds: float | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self._model, self._policy = model, getattr(model, "policy", model)
        if self._policy is model or not isinstance(self._policy, PlanningPolicy | RecurrentPolicy):
            raise ValueError(
                "pretrain takes an SB3 model with VINPolicy, VINQPolicy or RecurrentPolicy, "
                f"such as PPO(VINPolicy, env); got {type(self._policy).__name__}"
            )
        self._settings = settings_of(model).replace(split="train")
        self._seed = secrets.randbits(32) if model.seed is None else model.seed
        self._teacher: ExpertTeacher | RecordedTeacher
        student: Any
        if isinstance(self._policy, RecurrentPolicy):
            if demonstrations is not None:
                raise ValueError(
                    "the recurrent agent learns from the expert only; drop the demonstrations"
                )
            student, schooling, loss = self._policy, _RECURRENT_SCHOOLING, self._sequence_loss
            self._simulator = Simulator(self._settings, schooling.maps)
        else:
            student, loss = self._policy.network.planner, self._lesson_loss
            schooling = student.schooling
            if demonstrations is None:
                self._teacher = ExpertTeacher(self._settings, schooling, self._seed)
            else:
                recorded = _matching(demonstrations, self._settings, student.any_size)
                self._teacher = RecordedTeacher(recorded, schooling, self._seed)
                passes = checks.whole("epochs", epochs, 1) * self._teacher.epoch_steps
                schooling = schooling._replace(steps=passes)
        self.imitation = Imitation(
            student,
            loss,
            schooling.rate
            if learning_rate is None
            else checks.number("learning_rate", learning_rate, 0),
            schooling.steps if steps is None else checks.whole("steps", steps, 1),
            None if seconds is None else checks.number("seconds", seconds, 0.001),
        )

    def _lesson_loss(self, step: int, progress: float) -> Tensor:
        return lesson_loss(self._policy.network.planner, self._teacher(step, progress))

    def _sequence_loss(self, step: int, progress: float) -> Tensor:
        return sequence_loss(self._policy, self._simulator, self._model.gamma, [self._seed, step])

    def finish(self) -> Report:
        """Readies the model for ``learn``."""
        policy, settings = self._policy, self._settings
        policy.zero_grad()
        if isinstance(policy, RecurrentPolicy):
            return Report(self.imitation.step, None)
        teacher_is_wrong = bool(settings.slip or settings.terrain)
        if teacher_is_wrong and policy.samples:
            soften(policy.network.planner, self._teacher(0, 1.0), _DOUBT)
        warm_critic(policy.network, settings, self._model.gamma, self._seed)
        if isinstance(policy, VINQPolicy):
            policy.sync_target()
        # An adaptive optimiser blows the faintest noise up to a full step, and a planner's weights
        # act K times over. With a large epsilon, its step shrinks with the gradient.
        group = policy.optimizer.param_groups[0]
        if group.get("eps") == DEFAULT_EPSILON:
            group["eps"] = 0.1 if teacher_is_wrong else 3.0
        return Report(self.imitation.step, self._held_out_error())

    @torch.no_grad()
    def _held_out_error(self) -> float | None:
        if not isinstance(self._teacher, RecordedTeacher):
            return None
        wrong = []
        for lesson in self._teacher.exam():
            picked = self._policy.network.planner(lesson.maps, lesson.cells)[:, :-1].argmax(dim=1)
            wrong.append(picked.cpu().numpy() != lesson.right.argmax(axis=1))
        return float(np.concatenate(wrong).mean()) if wrong else None


def _matching(source: Any, settings: Settings, any_size: bool) -> Demonstrations:
    """Loads demonstrations, and refuses those of another world."""
    data = source if isinstance(source, Demonstrations) else Demonstrations.load(source)
    found: dict[str, Any] = {"moves": data.moves, "corner_cutting": data.corner_cutting}
    found |= {} if any_size else {"size": data.maps.shape[2:]}
    for name, value in found.items():
        if getattr(settings, name) != value:
            raise ValueError(
                f"the demonstrations have {name}={value}, and the env has "
                f"{name}={getattr(settings, name)}; make them agree"
            )
    if data.maps.shape[1] != settings.shape[0] - 1:
        raise ValueError(
            f"the demonstrations have {data.maps.shape[1] - 2} kinds of terrain, and the env has "
            f"{len(settings.terrain)}; make them agree"
        )
    return data
