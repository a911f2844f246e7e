"""A policy together with the rules that it learned under."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from agents.vec_env import settings_of
from gridnav_env.settings import Settings


class Agent:
    """What ``load_agent`` returns.

    Attributes:
        policy: An SB3 policy, or anything else with SB3's ``predict``.
        settings: The env that it learned in.
    """

    def __init__(self, policy: Any, settings: Settings) -> None:
        self.policy, self.settings = policy, settings

    def predict(
        self,
        observation: np.ndarray,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        **masks: np.ndarray,
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation, or the actions for a batch, and any recurrent state."""
        return self.policy.predict(
            observation,
            state=state,
            episode_start=episode_start,
            deterministic=deterministic,
            **masks,
        )

    @property
    def knows_every_cell(self) -> bool:
        """Whether the policy can tell its action at every cell about as cheaply as at one."""
        return getattr(self.policy, "knows_every_cell", False)

    def world(self, **changes: Any) -> Settings:
        """The agent's own rules on the test split, with changes. Refuses any that cannot work."""
        defaults = {"split": "test", "shaping": False, "max_distance": None}
        settings = self.settings.replace(**defaults | changes)
        actions = getattr(getattr(self.policy, "action_space", None), "n", settings.moves)
        shape = getattr(getattr(self.policy, "observation_space", None), "shape", settings.shape)
        if actions != settings.moves:
            raise ValueError(
                f"the agent learned with moves={actions} and cannot act with "
                f"moves={settings.moves}; use moves={actions}, or train another agent"
            )
        if len(shape) == 3 and shape[0] != settings.shape[0]:
            raise ValueError(
                f"the agent learned with {shape[0] - 3} kinds of terrain and cannot see "
                f"{len(settings.terrain)}; keep its terrain, or train another agent"
            )
        if (
            len(shape) == 3
            and shape != settings.shape
            and not getattr(self.policy, "any_size", False)
        ):
            raise ValueError(
                f"the agent works only at the size that it learned, {shape[1:]}; got "
                f"{settings.size}; use that size, or an agent with the vin or converged planner"
            )
        if getattr(self.policy, "one_task", False):
            same_map = np.array_equal(settings.map, self.settings.map)
            if not same_map or settings.goal != self.settings.goal:
                raise ValueError("a Q-table knows only its own map and goal; keep them")
        return settings


def as_agent(source: Any) -> Agent:
    """Takes an ``Agent``, an SB3 model or policy, anything with ``predict``, a path or a name."""
    if isinstance(source, Agent):
        return source
    if not hasattr(source, "predict"):
        from agents.storage.agent_files import load_agent

        return load_agent(source)
    if isinstance(source, BaseAlgorithm):
        env = source.get_env()
        if env is not None and env.has_attr("settings"):
            return Agent(source.policy, settings_of(source))
        source = source.policy
    space = getattr(source, "observation_space", None)
    if space is not None and hasattr(space, "gridnav_settings"):
        return Agent(source, Settings.from_json(space.gridnav_settings))
    # It did not learn in GridNav, so its spaces are all there is to go by.
    shape: Any = getattr(space, "shape", None) or ()
    moves = int(getattr(getattr(source, "action_space", None), "n", 8))
    if len(shape) != 3:
        return Agent(source, Settings(moves=moves))
    return Agent(source, Settings(size=shape[1:], moves=moves, terrain=(1.0,) * (shape[0] - 3)))
