"""Tuned defaults for each algorithm. They hold only what differs from its constructor's own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO

from agents import (
    REINFORCE,
    SARSA,
    ModelBased,
    ModelPolicy,
    QActorCritic,
    RecurrentPolicy,
    TablePolicy,
    TabularQLearning,
    TabularSARSA,
    VINPolicy,
    VINQPolicy,
)
from agents.imitation.teachers import longest_route
from gridnav_env.settings import Settings

_REPLAY_BYTES = 2**29
Arguments = dict[str, Any]


class Situation(NamedTuple):
    """What a recipe may adapt to.

    Attributes:
        settings: The env's.
        envs: How many run side by side.
        from_scratch: Whether the policy has learned nothing yet.
        is_held: Whether its planner is then held to what it was told of moves.
        baseline: Whether REINFORCE subtracts one.
    """

    settings: Settings
    envs: int
    from_scratch: bool
    is_held: bool
    baseline: bool

    @property
    def knows_nothing(self) -> bool:
        """Whether it has everything to learn, and so needs entropy and long steps."""
        return self.from_scratch and not self.is_held


class Recipe(NamedTuple):
    """How one ``--algo`` is run.

    Attributes:
        algorithm: Its class.
        policy: Its policy's class.
        arguments: Gives the others for its constructor.
        rate: The peak learning rate, if it has one.
        steps: Env steps when there is much to learn: from nothing, or from a wrong teacher.
        envs: Envs side by side.
        horizon: 1 / (1 − γ) at 16×16, which grows with the map's side. None leaves γ to it.
        plans: Whether its policy has a planner.
        imitates: Whether it can begin by imitation. One that cannot is kept as it ends.
        tabular: Whether it learns a table, for one map and goal.
        replays: Whether it has a replay buffer, which a resumed run must fill again.
        scratch_rate: The peak learning rate of a policy that knows nothing, if that is higher.
        scratch_steps: Its env steps, if they are more.
        epsilons: The arguments that set its share of random actions, if it takes any.
    """

    algorithm: type
    policy: type
    arguments: Callable[[Situation], Arguments]
    rate: float | None
    steps: int
    envs: int = 64
    horizon: float | None = 100
    plans: bool = True
    imitates: bool = True
    tabular: bool = False
    replays: bool = False
    scratch_rate: float | None = None
    scratch_steps: int | None = None
    epsilons: tuple[str, ...] = ()


def _ppo(at: Situation) -> Arguments:
    updates = {"n_steps": 16, "batch_size": 4 * at.envs, "n_epochs": 2}
    if at.knows_nothing:
        # Diagonals crash more often at first. Without much entropy they are given up for good, and
        # a detour costs too little for a short estimate of the advantage to notice.
        return updates | {"gae_lambda": 0.95, "ent_coef": 0.1}
    return updates | {"gae_lambda": 0.85}


def _recurrent_ppo(at: Situation) -> Arguments:
    return _ppo(at._replace(from_scratch=False)) | {"ent_coef": 0.005 * at.knows_nothing}


def _a2c(at: Situation) -> Arguments:
    entropy = 0.005 * at.knows_nothing
    return {"n_steps": 8, "gae_lambda": 0.85, "ent_coef": entropy, "use_rms_prop": False}


def _reinforce(at: Situation) -> Arguments:
    return {"n_episodes": 4, "baseline": at.baseline}


def _four_steps(_: Situation) -> Arguments:
    return {"n_steps": 4}


def _sarsa(at: Situation) -> Arguments:
    """A long walk must be likely to survive its random moves, or a crash seems no loss."""
    careful = {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.01}
    return _four_steps(at) | ({} if at.knows_nothing else careful)


def _dqn(at: Situation) -> Arguments:
    room = _REPLAY_BYTES // (2 * int(np.prod(at.settings.shape)))
    return {
        "buffer_size": min(50_000, max(room, 100)),
        "batch_size": 4 * at.envs,
        "train_freq": 2,  # In steps of all the envs together.
        "target_update_interval": 2000,
        "exploration_initial_eps": 1.0 if at.from_scratch else 0.1,
        "exploration_fraction": 0.3,
    }


def _reactive_dqn(at: Situation) -> Arguments:
    return _dqn(at) | {"n_steps": 3, "train_freq": 1, "batch_size": 2 * at.envs}


def _table(at: Situation) -> Arguments:
    """A walk must be likely to survive its random moves, or SARSA learns to end it at once."""
    epsilon = min(0.1, 1 / longest_route(at.settings))
    return {"exploration_initial_eps": 2 * epsilon, "exploration_final_eps": epsilon}


def _as_it_is(_: Situation) -> Arguments:
    return {}


def _no_steps(_: Situation) -> Arguments:
    return {"n_steps": 64}


_NO_TEACHER: Arguments = {"plans": False, "imitates": False}
_GREEDY: Arguments = {"epsilons": ("exploration_initial_eps", "exploration_final_eps")}
_TABLE: Arguments = _NO_TEACHER | _GREEDY | {"envs": 32, "horizon": np.inf, "tabular": True}

RECIPES = {
    "ppo": Recipe(PPO, VINPolicy, _ppo, 0.004, 500_000, scratch_rate=0.012, scratch_steps=900_000),
    "a2c": Recipe(A2C, VINPolicy, _a2c, 0.003, 500_000),
    "reinforce": Recipe(REINFORCE, VINPolicy, _reinforce, 0.01, 800_000, envs=32),
    "qac": Recipe(QActorCritic, VINPolicy, _four_steps, 0.003, 500_000),
    "dqn": Recipe(
        DQN, VINQPolicy, _dqn, 0.003, 200_000, envs=32, horizon=33, replays=True, **_GREEDY
    ),
    "sarsa": Recipe(SARSA, VINQPolicy, _sarsa, 0.003, 400_000, horizon=33, **_GREEDY),
    "recurrent": Recipe(RecurrentPPO, RecurrentPolicy, _recurrent_ppo, 0.001, 300_000, plans=False),
    "tabular-q": Recipe(TabularQLearning, TablePolicy, _table, 1.0, 500_000, **_TABLE),
    "tabular-sarsa": Recipe(TabularSARSA, TablePolicy, _table, 0.1, 500_000, **_TABLE),
    "model": Recipe(
        ModelBased,
        ModelPolicy,
        _as_it_is,
        None,
        100_000,
        16,
        None,
        epsilons=("epsilon",),
        **_NO_TEACHER,
    ),
    "none": Recipe(PPO, VINPolicy, _no_steps, 0.003, 0, envs=1),
}

REACTIVE_DQN = RECIPES["dqn"]._replace(
    arguments=_reactive_dqn, rate=0.002, steps=400_000, horizon=10
)
"""A net that cannot plan learns best from a short horizon and three-step returns."""
