"""``pretrain`` and ``warm_start``: two ways to a model that is ready for ``learn``."""

import math
import os
import secrets
from typing import Any, NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.agent import Agent
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.handover import hand_over
from agents.imitation.objectives import choose_objective, held_out_error
from agents.imitation.taste import Following
from agents.imitation.teachers import longest_route
from agents.progress import progress_bar
from agents.storage.agent_files import as_agent
from agents.trainer import Trainer
from gridnav_env import checks
from gridnav_env.settings import Settings

_SIGHT_MARGIN = 1.1


class Report(NamedTuple):
    """How imitation went.

    Attributes:
        steps: The gradient steps taken.
        held_out_error: The share of held-out demonstrated actions that the policy does not pick.
        following: How closely it follows held-out routes, if it set out to learn a taste.
        objective: What it set out to learn, in words.
    """

    steps: int
    held_out_error: float | None
    following: Following | None = None
    objective: str = ""


def pretrain(
    model: Any,
    steps: int | None = None,
    *,
    demonstrations: Demonstrations | str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    seconds: float | None = None,
    learning_rate: float | None = None,
    progress: bool = False,
) -> Report:
    """Teaches a model's policy, in place, to imitate the shortest-path expert on its own env.

    It then readies the model for ``learn``: the critic is fitted to the policy's returns, and the
    optimiser is steadied as far as the policy is right. The model's learning rate is left as it
    is. The model's seed makes it repeatable.

    Args:
        model: An SB3 model with ``VINPolicy``, ``VINQPolicy`` or ``RecurrentPolicy``.
        steps: Gradient steps. Each planner has its default.
        demonstrations: Recorded trajectories, or their file, to learn from instead.
        epochs: Passes over the demonstrations: by default 30, or fewer of many among movers.
        seconds: Train for this long instead, by the clock.
        learning_rate: The peak rate of imitation. Each planner has its default.
        progress: Whether to show a bar on stderr.
    """
    pretraining = Pretraining(model, steps, demonstrations, epochs, seconds, learning_rate)
    with progress_bar("imitating", progress) as bar:
        for _ in pretraining.trainer:
            bar.update(min(1.0, pretraining.trainer.progress) - bar.n)
    return pretraining.finish()


def warm_start(model: Any, agent: Any) -> None:
    """Begins a model from an agent, and readies it for ``learn`` as ``pretrain`` does.

    Args:
        model: An SB3 model, built with the agent's planner and options. Its algorithm may differ.
        agent: As for ``evaluate``. Only its weights are needed, and not its env.
    """
    student, source = _student(model, "warm_start"), as_agent(agent)
    plans = student.abilities.imitates == source.abilities.imitates == "states"
    if not plans and type(source.policy) is not type(student.policy):
        raise ValueError(
            f"a {type(model.policy).__name__} cannot begin from a {type(source.policy).__name__}; "
            "build the model with the agent's kind of policy"
        )
    if plans:
        settings = _plain_settings(student, "warm_start")
        model.policy.copy_planner(source.policy)
        fit_sight(model, settings)
        hand_over(model, settings, _seed_of(model), source.policy.samples)
    else:
        if student.abilities.one_task and source.origin.settings and student.origin.settings:
            source.world(map=student.settings.map, goal=student.settings.goal)
        model.policy.copy_weights(source.policy)
    student.policy.earlier_worlds += source.origin.worlds


def fit_sight(model: Any, settings: Settings) -> None:
    """Raises a planner's K, unless it was given, to cover the env's routes."""
    steps = math.ceil(_SIGHT_MARGIN * longest_route(settings))
    planner = model.policy.network.planner
    model.policy.set_options(planner.options_to_see(steps))
    # SB3 builds a saved policy from these.
    given = {name: one for name, one in planner.adjustable_options().items() if one is not None}
    model.policy_kwargs = model.policy_kwargs | given


class Pretraining:
    """``pretrain`` in parts, for logging and resuming: run ``trainer``, then ``finish``."""

    def __init__(
        self,
        model: Any,
        steps: int | None = None,
        demonstrations: Demonstrations | str | os.PathLike[str] | None = None,
        epochs: int | None = None,
        seconds: float | None = None,
        learning_rate: float | None = None,
    ) -> None:
        student = _student(model, "pretrain")
        if student.abilities.imitates is None:
            raise ValueError(
                "pretrain takes an SB3 model with VINPolicy, VINQPolicy or RecurrentPolicy, "
                f"such as PPO(VINPolicy, env); got {type(model.policy).__name__}"
            )
        self._model, self._seed = model, _seed_of(model)
        self._plans = student.abilities.imitates == "states"
        self._settings = settings = _plain_settings(student, "pretrain")
        data = None
        if demonstrations is not None:
            data = _matching(demonstrations, settings, student.abilities.any_size)
            if "map" in (shown := data.env_arguments()):
                student.policy.earlier_worlds += (Settings.of(**shown),)
        epochs = None if epochs is None else checks.whole("epochs", epochs, 1)
        self._objective = objective = choose_objective(model, settings, data, epochs, self._seed)
        rate = objective.config.rate if learning_rate is None else learning_rate
        self.trainer = Trainer(
            model.policy,
            objective.groups,
            objective.loss,
            checks.number("learning_rate", rate, 0),
            checks.whole("steps", objective.config.steps if steps is None else steps, 1),
            None if seconds is None else checks.number("seconds", seconds, 0.001),
        )
        if self._plans:
            fit_sight(model, settings)

    @property
    def needs_no_fine_tuning(self) -> bool:
        """Whether the env's rewards have nothing to add to what this teaches."""
        return self._objective.is_complete

    def finish(self) -> Report:
        """Readies the model for ``learn``."""
        self._model.policy.zero_grad()
        self._model.policy.eval()
        name, *_, recorded, taste = self._objective
        following = taste.finish() if taste else None
        error = held_out_error(self._model.policy.network.planner, recorded) if recorded else None
        if self._plans:
            hand_over(self._model, self._settings, self._seed)
        return Report(self.trainer.step, error, following, name)


def _student(model: Any, user: str) -> Agent:
    if not isinstance(model, BaseAlgorithm) or model.get_env() is None:
        raise ValueError(
            f"{user} takes an SB3 model with its env, such as PPO(VINPolicy, env) or "
            f"PPO.load(path, env); got {type(model).__name__} without one"
        )
    return Agent.of(model)


def _plain_settings(student: Agent, user: str) -> Settings:
    cure = f"call {user} on gym.make('GridNav-v0') without that, and then model.set_env(env)"
    student.origin.require_plain(user, cure)
    student.require_world(user)
    return student.settings.replace(split="train")


def _seed_of(model: Any) -> int:
    return secrets.randbits(32) if model.seed is None else model.seed


def _matching(source: Any, settings: Settings, any_size: bool) -> Demonstrations:
    """Loads demonstrations, and refuses those of another world."""
    data = source if isinstance(source, Demonstrations) else Demonstrations.load(source)
    found: dict[str, Any] = data.rules
    found |= {} if any_size else {"size": data.maps.shape[2:]}
    for name, value in found.items():
        if getattr(settings, name) != value:
            raise ValueError(
                f"the demonstrations have {name}={value}, and the env has "
                f"{name}={getattr(settings, name)}; make them agree"
            )
    if (data.movers is None) == bool(settings.movers):
        raise ValueError("either the demonstrations or the env has no movers; make them agree")
    if data.maps.shape[1] != settings.map_shape[0]:
        raise ValueError(
            f"the demonstrations have {data.maps.shape[1] - 2} kinds of terrain, and the env has "
            f"{len(settings.terrain)}; make them agree"
        )
    if (settings.pits != (False if data.pits is None else data.pits)).any():
        raise ValueError("the demonstrations and the env differ in their pits; make them agree")
    return data
