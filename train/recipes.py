"""Tuned defaults for each algorithm. They hold only what differs from its constructor's own."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm

from agents import (
    REINFORCE,
    SARSA,
    GridNavVecEnv,
    QActorCritic,
    RecurrentPolicy,
    TablePolicy,
    TabularQLearning,
    TabularSARSA,
    VINPolicy,
    VINQPolicy,
)
from agents.planners import PLANNERS, planner_options
from gridnav_env.settings import Settings

if TYPE_CHECKING:
    from train.config import RunConfig


class Recipe(NamedTuple):
    """How one ``--algo`` is run.

    Attributes:
        algorithm: Its class.
        policy: Its policy's class.
        rate: The peak learning rate.
        steps: Env steps when there is much to learn: from nothing, or from a wrong teacher.
        envs: Envs side by side.
        horizon: 1 / (1 − γ) at 16×16. It grows with the map's side.
        arguments: Others for its constructor.
    """

    algorithm: type
    policy: type
    rate: float
    steps: int
    envs: int = 64
    horizon: float = 100
    arguments: Mapping[str, Any] = {}

    @property
    def tabular(self) -> bool:
        """Whether it learns a table."""
        return self.policy is TablePolicy

    @property
    def plans(self) -> bool:
        """Whether its policy has a planner."""
        return self.policy in (VINPolicy, VINQPolicy)


_PPO = {"n_steps": 16, "batch_size": 256, "n_epochs": 2, "gae_lambda": 0.85}
_A2C = {"n_steps": 8, "gae_lambda": 0.85, "use_rms_prop": False}
_DQN = {
    "buffer_size": 50_000,
    "batch_size": 128,
    "train_freq": 2,  # In steps of all the envs together.
    "target_update_interval": 2000,
    "exploration_fraction": 0.3,
}
_TABLE = {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.1}

RECIPES = {
    "ppo": Recipe(PPO, VINPolicy, 0.004, 500_000, arguments=_PPO),
    "a2c": Recipe(A2C, VINPolicy, 0.003, 500_000, arguments=_A2C),
    "reinforce": Recipe(REINFORCE, VINPolicy, 0.01, 800_000, 32, arguments={"n_episodes": 4}),
    "qac": Recipe(QActorCritic, VINPolicy, 0.003, 500_000, arguments={"n_steps": 4}),
    "dqn": Recipe(DQN, VINQPolicy, 0.003, 200_000, 32, 33, _DQN),
    "sarsa": Recipe(SARSA, VINQPolicy, 0.003, 400_000, 64, 33, {"n_steps": 4}),
    "recurrent": Recipe(RecurrentPPO, RecurrentPolicy, 0.001, 300_000, arguments=_PPO),
    "tabular-q": Recipe(TabularQLearning, TablePolicy, 1.0, 500_000, 32, np.inf, _TABLE),
    "tabular-sarsa": Recipe(TabularSARSA, TablePolicy, 0.1, 500_000, 32, np.inf, _TABLE),
    "none": Recipe(PPO, VINPolicy, 0.003, 0, 1, arguments={"n_steps": 64}),
}

_REACTIVE_DQN = RECIPES["dqn"]._replace(
    rate=0.002,
    steps=400_000,
    horizon=10,
    arguments=_DQN | {"n_steps": 3, "train_freq": 1, "batch_size": 64},
)
"""A net that cannot plan learns best from a short horizon and three-step returns."""

_RANDOM_START = {"convex": True, "channels": 34, "reward_channels": 4, "hidden": 32}
"""With no hint about moves, spare channels make it likely that every shift is found."""
_BATCH_CELLS = 2**18
_REPLAY_BYTES = 2**29


def recipe_for(config: "RunConfig") -> Recipe:
    """The run's recipe."""
    reactive = config.planner is not None and not PLANNERS[config.planner].plans_whole_map
    return _REACTIVE_DQN if reactive and config.algo == "dqn" else RECIPES[config.algo]


def planner_arguments(config: "RunConfig") -> dict[str, Any]:
    """The run's ``policy_kwargs``."""
    if config.planner is None:
        return {}
    known, settings = planner_options(config.planner), config.settings
    tuned: dict[str, Any] = {}
    if config.options.get("init") == "random" and config.options.get("symmetric", True):
        tuned |= _RANDOM_START
    if config.planner == "vin" and settings.layout in ("maze", "rooms", "mixed"):
        # A route through a maze can visit half of the cells.
        tuned["iterations"] = max(sum(settings.size), min(settings.cells // 2, 512))
    tuned = {name: value for name, value in tuned.items() if name in known}
    return {"planner": config.planner} | tuned | config.options


def imitation_steps(config: "RunConfig") -> int | None:
    """The run's gradient steps of imitation, or None for the planner's default."""
    slow_start = config.options.get("init") == "random" and not config.demos
    return config.imitation_steps or (12_000 if slow_start else None)


def env_steps(config: "RunConfig") -> int:
    """The run's env steps. After a teacher who is right, little is left to learn."""
    recipe, settings = recipe_for(config), config.settings
    if recipe.tabular:
        return config.steps or recipe.steps * max(1, settings.cells // 256)
    little_left = config.pretrain and not (settings.slip or settings.terrain)
    return config.steps or (recipe.steps // 10 if little_left else recipe.steps)


def discount(recipe: Recipe, settings: Settings) -> float:
    """γ, which keeps the goal in view on a larger map."""
    return 1 - 1 / (recipe.horizon * max(1, sum(settings.size) / 32))


def build_model(config: "RunConfig") -> BaseAlgorithm:
    """The run's SB3 model on its envs, untrained."""
    if config.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("device cuda is not available to this build of torch; use cpu or auto")
    recipe, settings = recipe_for(config), config.settings
    gamma, arguments = discount(recipe, settings), dict(recipe.arguments)
    envs = settings.how_many(_BATCH_CELLS, recipe.envs)
    if "batch_size" in arguments:
        arguments["batch_size"] = arguments["batch_size"] * envs // recipe.envs
    if "buffer_size" in arguments:
        room = _REPLAY_BYTES // (2 * int(np.prod(settings.shape)))
        arguments["buffer_size"] = min(arguments["buffer_size"], max(room, 100))
        arguments["exploration_initial_eps"] = 0.1 if config.pretrain else 1.0
    if not config.pretrain and "gae_lambda" in arguments:
        arguments["ent_coef"] = 0.005
    if not config.baseline:
        arguments["baseline"] = False
    peak = config.learning_rate or recipe.rate
    if recipe.tabular and settings.slip and not config.learning_rate:
        peak = 0.2  # Chance must be averaged out.

    return recipe.algorithm(
        recipe.policy,
        GridNavVecEnv(envs, **settings.replace(shaping_gamma=gamma).arguments()),
        learning_rate=lambda remaining: peak * min(1.0, max(0.0, 2 * remaining) + 0.02),
        gamma=gamma,
        policy_kwargs=planner_arguments(config),
        seed=config.seed,
        device=config.device,
        **arguments,
    )
