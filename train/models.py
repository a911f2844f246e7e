"""From a run's choices and its recipe to an SB3 model."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from agents import GridNavVecEnv
from agents.imitation.pretraining import fit_sight
from agents.imitation.teachers import longest_route
from agents.other_envs import make_env
from agents.planners import PLANNERS, planner_options
from agents.policies.pacing import set_slow_pace, slow_pace
from gridnav_env.settings import Settings
from train.config import RunConfig
from train.recipes import REACTIVE_DQN, RECIPES, Recipe, Situation

_RANDOM_START = {"convex": True, "channels": 34, "reward_channels": 4, "hidden": 32}
"""With no hint about moves, spare channels make it likely that every shift is found."""
_NEAR, _TUNED_ROUTE = 16, 32
_STEPS_IN_ANOTHER_ENV, _MODEL_STEPS_AMONG_MOVERS = 20_000, 30_000
_HEAD_START = 5
"""A planner that is held to what it knows of moves needs at most one in so many of the steps."""
_COST_OF_MOVERS = 10
"""Among movers each step needs a plan of its own, and so takes about this many times as long."""


def recipe_for(config: RunConfig) -> Recipe:
    """The run's recipe."""
    reactive = config.planner is not None and not PLANNERS[config.planner].plans_whole_map
    return REACTIVE_DQN if reactive and config.algo == "dqn" else RECIPES[config.algo]


def planner_arguments(config: RunConfig) -> dict[str, Any]:
    """The run's ``policy_kwargs``."""
    if config.planner is None:
        return dict(config.options)
    tuned, known = {}, planner_options(config.planner)
    if config.options.get("init") == "random" and config.options.get("symmetric", True):
        tuned = {name: value for name, value in _RANDOM_START.items() if name in known}
    return {"planner": config.planner, **tuned, **config.options}


def imitation_steps(config: RunConfig) -> int | None:
    """The run's gradient steps of imitation, or None for the planner's default."""
    slow_start = config.options.get("init") == "random" and not config.demos
    return config.imitation_steps or (12_000 if slow_start else None)


def epochs(config: RunConfig) -> int | None:
    """The run's passes over its demonstrations, or None for the default."""
    return config.epochs or (200 if config.options.get("init") == "random" else None)


def env_steps(config: RunConfig, model: BaseAlgorithm) -> int:
    """The run's env steps. Without slip or terrain, a teacher or a model leaves little to learn."""
    recipe, settings = recipe_for(config), config.settings
    if config.steps:
        return config.steps
    if config.env_id:
        return _STEPS_IN_ANOTHER_ENV
    if recipe.tabular:  # Each state must be visited.
        by_area = settings.motion.poses * settings.cells / 256
        return int(recipe.steps * max(by_area, _stretch(settings)))
    if config.from_scratch and recipe.imitates:
        is_held = slow_pace(model.policy.optimizer) == 0
        learns_fast = is_held and _teaches_fast(settings)
        steps = recipe.steps // _HEAD_START if learns_fast else recipe.scratch_steps or recipe.steps
        return int(steps * _stretch(settings))
    if settings.movers and not recipe.imitates:
        return _MODEL_STEPS_AMONG_MOVERS
    steps = recipe.steps // 10 if settings.teacher_is_right else recipe.steps
    return steps // _COST_OF_MOVERS if settings.movers else steps


def _teaches_fast(settings: Settings) -> bool:
    """Whether there is only to learn that the goal is good, and that a wall ends the episode."""
    return settings.teacher_is_right and not settings.movers and settings.on_collision != "stay"


def _stretch(settings: Settings) -> float:
    """How much longer the routes are than those that the recipes were tuned on.

    With no teacher, the goal's value must be handed back along them step by step.
    """
    return float(np.clip(longest_route(settings) / _TUNED_ROUTE, 1, 8))


def discount(horizon: float, settings: Settings) -> float:
    """γ, which keeps the goal in view on a larger map."""
    return 1 - 1 / (horizon * max(1, sum(settings.size) / 32))


def training_settings(config: RunConfig) -> Settings:
    """The env that a run takes its steps in.

    A policy that knows nothing would never get from a fixed start to a far goal by chance, so it
    starts anywhere. This is known as exploring starts. A network always does, for its curriculum.
    """
    settings = config.settings
    if not config.from_scratch or settings.levels:  # Another start would draw other levels.
        return settings
    imitates = recipe_for(config).imitates
    anywhere = imitates or (settings.has_one_map and longest_route(settings) > _NEAR)
    return settings.replace(start=None) if anywhere else settings


def _peak_rate(config: RunConfig, recipe: Recipe, usual: float, knows_nothing: bool) -> float:
    if config.learning_rate:
        return config.learning_rate
    if recipe.tabular and config.settings.slip:
        return 0.2  # Chance must be averaged out.
    if knows_nothing and recipe.plans:
        # In a recurrence of K steps, an error in a weight acts K times over.
        unrolled = "iterations" in planner_options(str(config.planner))
        return (recipe.scratch_rate or usual) / (_stretch(config.settings) if unrolled else 1)
    return usual


def _device(config: RunConfig) -> str:
    if config.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("device cuda is not available to this build of torch; use cpu or auto")
    has_kernel = config.planner is not None and PLANNERS[config.planner].has_cpu_kernel
    return "cpu" if config.device == "auto" and has_kernel else config.device


def build_model(config: RunConfig) -> BaseAlgorithm:
    """The run's SB3 model on its envs, untrained."""
    model: Any = _assemble(config, is_held=False)
    if config.from_scratch and recipe_for(config).plans:
        # Without slip, a planner that can be held to what it knows of moves is right about them.
        # It then has little to learn, and a cell's neighbours could only mislead it.
        is_held = bool(model.policy.network.planner.paces(0.0)) and not config.settings.slip
        if is_held:
            model = _assemble(config, is_held=True)
        set_slow_pace(model.policy.optimizer, 0.0 if is_held else None)
        fit_sight(model, training_settings(config))  # Else imitation or the warm start does this.
    return model


def _assemble(config: RunConfig, is_held: bool) -> Any:
    recipe, settings = recipe_for(config), training_settings(config)
    envs = settings.batch_size(recipe.envs)
    situation = Situation(settings, envs, config.from_scratch, is_held, config.baseline)
    arguments = recipe.arguments(situation)
    usual = None if recipe.horizon is None else discount(recipe.horizon, settings)
    if (gamma := usual if config.gamma is None else config.gamma) is not None:
        arguments["gamma"], settings = gamma, settings.replace(shaping_gamma=gamma)
    if config.epsilon is not None:
        arguments |= dict.fromkeys(recipe.epsilons, config.epsilon)
    if recipe.rate is not None:
        peak = _peak_rate(config, recipe, recipe.rate, situation.knows_nothing)
        arguments["learning_rate"] = lambda left: peak * min(1.0, max(0.0, 2 * left) + 0.02)
    return recipe.algorithm(
        recipe.policy,
        make_env(config.env_id) if config.env_id else GridNavVecEnv(envs, **settings.arguments()),
        policy_kwargs=planner_arguments(config),
        seed=config.seed,
        device=_device(config),
        **arguments,
    )
