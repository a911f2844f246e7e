"""What every policy of this package is, and how it says what it can do."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from agents.costs.base import MoveCosts
from agents.policies.planes import Planes, count_actions
from agents.world_model.beliefs import Belief


class Abilities(NamedTuple):
    """What a policy can do. The defaults are those of any other SB3 policy.

    Attributes:
        any_size: Whether it acts on maps of other sizes than it learned on.
        knows_every_state: Whether it has ``greedy_actions``, at little more cost than one action.
        one_task: Whether it knows only the map and the goal that it learned on.
        values_are_returns: Whether the values that ``inspect`` gives are expected returns.
        imitates: What it learns from in ``pretrain``: ``"states"``, ``"sequences"`` or nothing.
        any_env: Whether it is made for other people's envs, so that its own may be made again.
    """

    any_size: bool = False
    knows_every_state: bool = False
    one_task: bool = False
    values_are_returns: bool = False
    imitates: str | None = None
    any_env: bool = False


class Insight(NamedTuple):
    """What a policy has worked out for one map. With several poses, those are a first axis.

    Attributes:
        reward: The learned reward (H, W), or None if it has none.
        value: Each state's value (H, W), in the policy's own units.
        scores: Each action's score (H, W, A). The policy favours the highest.
    """

    reward: np.ndarray | None
    value: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, reward: np.ndarray | None, value: np.ndarray, scores: np.ndarray) -> Insight:
        """From values (O, H, W) and scores (O, H, W, A)."""
        return cls(reward, value, scores) if len(value) > 1 else cls(reward, value[0], scores[0])


class GridPolicy(BasePolicy):
    """An SB3 policy for observations that are planes. A subclass implements ``_act``.

    Attributes:
        planes: What its observations hold.
        zip_notes: What an SB3 zip of GridNav 0.1 or 0.2 said of its env.
        earlier_worlds: The settings of whatever it has learned from, other than its model's env.
    """

    planes: Planes
    optimizer: Any = None
    earlier_worlds: tuple[Any, ...] = ()

    def __init__(self, observation_space: spaces.Space, *arguments: Any, **options: Any) -> None:
        super().__init__(observation_space, *arguments, **options)
        # Left on the space, they would go into the next zip, whatever env the model had by then.
        self.zip_notes = notes_on(observation_space)
        for name in self.zip_notes:
            delattr(observation_space, f"gridnav_{name}")

    @property
    def abilities(self) -> Abilities:
        """What it can do."""
        return Abilities()

    @property
    def blueprint(self) -> dict[str, Any]:
        """The options that build this policy again, as plain data."""
        return {}

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return spaces | self.blueprint | {"lr_schedule": self._dummy_schedule}

    def set_training_mode(self, mode: bool) -> None:
        """As in SB3, but it walks the modules only when the mode changes."""
        if mode != self.training:
            self.train(mode)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """SB3's ``predict``, for one observation or a batch, at any size that the policy allows."""
        if torch.jit.is_tracing():
            raise ValueError("predict gives NumPy arrays, which no trace follows; trace the policy")
        self.set_training_mode(False)
        actions = self._act(self.checked(observation), deterministic)
        return actions if np.ndim(observation) == 4 else actions.reshape(()), state

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        actions, _ = self.predict(observation, deterministic=deterministic)
        return torch.from_numpy(actions).to(self.device).reshape(-1)

    def is_vectorized_observation(self, observation: Any) -> bool:
        """As in SB3, whose DQN asks before it explores, but at any size that the policy allows."""
        self.planes.check_shape(np.shape(observation), self.abilities.any_size)
        return np.ndim(observation) == 4

    def checked(self, observations: Any) -> np.ndarray:
        """One observation or several as a batch, if they are what it reads."""
        return self.planes.checked(observations, self.abilities.any_size)

    def _act(self, batch: np.ndarray, deterministic: bool) -> np.ndarray:
        """The actions (B,) for checked observations."""
        raise NotImplementedError

    def describe_spaces(self) -> dict[str, Any]:
        """Its spaces as plain data, for a file."""
        shape, actions = [int(side) for side in self.planes.shape], count_actions(self.action_space)
        return {"shape": shape, "binary": self.planes.binary, "actions": actions}

    def copy_weights(self, source: GridPolicy) -> None:
        """Takes over what a policy of the same kind has learned."""
        copy_state(source, self, source.blueprint)

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        """The deterministic action in every state, (B, O, H, W), wherever the agent stands."""
        raise NotImplementedError

    def sure_actions(self, observations: np.ndarray) -> np.ndarray:
        """``greedy_actions``, if it is told that the floor does not slip."""
        return self.greedy_actions(observations)

    def move_costs(self, planes: np.ndarray) -> MoveCosts | None:
        """The costs that it plans by, if it has such, on a map (P, H, W) with no goal."""
        return None

    def beliefs(self) -> list[Belief] | None:
        """What it has learned that each action does in each pose, if it learns that."""
        return None

    def inspect(self, observation: np.ndarray) -> Insight | None:
        """What it has worked out for one observation's map, if it can say."""
        return None

    def forecast(self, observation: np.ndarray) -> np.ndarray | None:
        """If it foresees movers, the chances of their planes after each step, (T, P, H, W)."""
        return None


def notes_on(space: spaces.Space) -> dict[str, Any]:
    """What GridNav 0.1 and 0.2 wrote on an observation space, for SB3's zips to hold."""
    marked = {name: one for name, one in vars(space).items() if name.startswith("gridnav_")}
    return {name.removeprefix("gridnav_"): one for name, one in marked.items()}


def copy_state(source: nn.Module, target: nn.Module, options: dict[str, Any]) -> None:
    """``load_state_dict``, which leaves the target as it was if the source does not fit."""
    before = copy.deepcopy(target.state_dict())
    try:
        target.load_state_dict(source.state_dict())
    except RuntimeError as error:
        target.load_state_dict(before)
        raise ValueError(mismatch(options)) from error


def mismatch(options: dict[str, Any]) -> str:
    """Why a model cannot begin from an agent that has these options."""
    return (
        "the agent's weights do not fit this model; give its env the agent's moves, terrain "
        f"and movers, and build it with policy_kwargs={options}"
    )
