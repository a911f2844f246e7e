"""A policy together with the rules that it learned under."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from agents.costs.base import MoveCosts
from agents.policies.base import Abilities, GridPolicy, Insight, notes_on
from agents.training_env import TrainingEnv, describe, settings_like
from agents.world_model.beliefs import Belief
from gridnav_env.maps import GridMap, as_map
from gridnav_env.settings import Settings

_ANOTHER = "an agent that learned so: train one, or see the shipped agents in docs/agents.md"


class Agent:
    """What ``load_agent`` returns.

    Args:
        policy: An SB3 policy, or anything else with SB3's ``predict``.
        settings: The env that it learned in.

    Attributes:
        origin: Where it learned. ``settings`` is the main part of that.
    """

    def __init__(self, policy: Any, settings: Settings | TrainingEnv) -> None:
        # torch.compile wraps a module in another, which holds the same weights.
        self.policy = policy = getattr(policy, "_orig_mod", policy)
        self.origin = settings if isinstance(settings, TrainingEnv) else TrainingEnv(settings)
        self._is_ours = isinstance(policy, GridPolicy)

    @property
    def abilities(self) -> Abilities:
        """What it can do. One that is no SB3 policy is trusted with any size."""
        if self._is_ours:
            return self.policy.abilities
        return Abilities(any_size=not isinstance(self.policy, BasePolicy))

    @classmethod
    def of(cls, source: Any) -> Agent:
        """From an SB3 model or policy, or anything else with ``predict``."""
        is_model = isinstance(source, BaseAlgorithm)
        agent = cls(source.policy if is_model else source, TrainingEnv(None))
        if not isinstance(policy := agent.policy, BasePolicy):
            return agent
        notes = (
            policy.zip_notes
            if isinstance(policy, GridPolicy)
            else notes_on(policy.observation_space)
        )
        origin = stored = TrainingEnv.from_json({"settings": None} | notes)
        if is_model and (env := source.get_env()) is not None:
            origin = describe(env)
            # SB3 keeps the space of a model's first env, through set_env and through a zip.
            if source.observation_space is not env.observation_space:
                origin = origin.also([stored.settings])
        return cls(policy, origin.also(getattr(policy, "earlier_worlds", ())))

    @property
    def has_no_world(self) -> bool:
        """Whether it is an SB3 policy of which only the spaces are known."""
        unknown = self.origin.settings is None and not self.origin.foreign
        return unknown and isinstance(self.policy, BasePolicy)

    @property
    def settings(self) -> Settings:
        """The env that it learned in; the default one for what is no SB3 policy."""
        if self.origin.settings is None:
            self.require_world("this")
        return self.origin.settings or Settings()

    @property
    def env_id(self) -> str | None:
        """That of its own env, if that is not GridNav and the id alone makes it again."""
        return self.origin.env_id if self.abilities.any_env else None

    def require_world(self, user: str, is_told: bool = False) -> None:
        """Refuses a use on GridNav itself that would mislead, unless a world ``is_told``."""
        self.origin.require_plain(
            user,
            "play it through such an env: evaluate(agent, env=env), or --env ID if it has one",
        )
        if self.has_no_world and not is_told:
            raise no_world(user)

    def predict(
        self,
        observation: Any,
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

    def inspect(self, observation: np.ndarray) -> Insight | None:
        """What it has worked out for one observation's map, if it can say."""
        return self.policy.inspect(observation) if self._is_ours else None

    def forecast(self, observation: np.ndarray) -> np.ndarray | None:
        """If it foresees movers, the chances of their planes after each step, (T, P, H, W)."""
        return self.policy.forecast(observation) if self._is_ours else None

    def read_map(self, source: Any) -> GridMap:
        """A user's map. It sees only the walls."""
        return as_map(source)

    def move_costs(self, planes: np.ndarray, grid: GridMap) -> MoveCosts | None:
        """The costs that it plans by on a map, if it has such."""
        return self.policy.move_costs(planes) if self._is_ours else None

    def rules(self) -> str:
        """What a model has learned, a rule to a line."""
        if not self.abilities.any_env:
            raise ValueError("only an agent from ModelBased learns rules")
        return str(self.policy.rules())

    def beliefs(self) -> list[Belief] | None:
        """What it has learned that each action does, if it learns that."""
        return self.policy.beliefs() if self._is_ours else None

    def world(self, **changes: Any) -> Settings:
        """The agent's own rules on the test split, with changes. Refuses any that cannot work."""
        own, policy = self.origin.settings, self.policy
        if own is None and isinstance(policy, BasePolicy):
            own = settings_like(policy.observation_space, policy.action_space, changes)
        testing = {"split": "test", "shaping": False, "max_distance": None}
        settings = (own or Settings()).replace(**testing | changes)
        if own is None:
            return settings
        if settings.moves != own.moves:
            raise ValueError(
                f"the agent learned with moves={own.moves} and cannot act with "
                f"moves={settings.moves}; use moves={own.moves}, or {_ANOTHER}"
            )
        if len(settings.terrain) != len(own.terrain):
            raise ValueError(
                f"the agent learned with {len(own.terrain)} kinds of terrain and cannot see "
                f"{len(settings.terrain)}; keep its terrain, or train another agent"
            )
        if settings.has_fog != own.has_fog:
            raise ValueError(
                f"the agent learned with view_radius={own.view_radius} and cannot act with "
                f"view_radius={settings.view_radius}; use view_radius={own.view_radius}, or "
                f"{_ANOTHER}"
            )
        if bool(settings.movers) != bool(own.movers):
            raise ValueError(
                f"the agent learned with movers={own.movers} and cannot act with "
                f"movers={settings.movers}, since only movers bring their planes and a wait; use "
                f"movers={own.movers}, or {_ANOTHER}"
            )
        if (settings.pits != own.pits).any():
            raise ValueError(
                f"the agent learned with terrain={own.terrain}, and would mistake which of "
                f"{settings.terrain} are pits; keep them in that order, or train another agent"
            )
        if settings.hide_goal and not own.hide_goal:
            raise ValueError(
                "the agent learned with its goal in view and cannot search for one; drop "
                "hide_goal, or train an agent with it"
            )
        same_task = np.array_equal(settings.map, own.map) and settings.goal == own.goal
        if self.abilities.one_task and own.has_one_map and not same_task:
            raise ValueError("a Q-table knows only its own map and goal; keep them")
        if settings.size != own.size and not self.abilities.any_size:
            raise ValueError(
                f"the agent works only at the size that it learned, {own.size}; got "
                f"{settings.size}; use that size, or an agent with the vin or converged planner"
            )
        return settings

    def plain_world(self, user: str, **changes: Any) -> Settings:
        """``world``, for a use that would mislead if the agent had learned in another env."""
        self.require_world(user, is_told=bool(changes))
        return self.world(**changes)


def no_world(user: str) -> ValueError:
    """The refusal of a policy whose env is not known."""
    return ValueError(
        f"{user} needs the agent's world, which is its env, and this one has none that can be "
        "asked; load it with one, as in PPO.load(path, env), or pass env= or the env's arguments"
    )
