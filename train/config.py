"""What a run is asked to do."""

import dataclasses
import os
from typing import Any, Self

import numpy as np

from agents import Demonstrations
from agents.other_envs import imported_id, stored_id
from agents.planners import planner_options
from agents.storage.agent_files import as_agent
from gridnav_env import checks
from gridnav_env.grid import PIT
from gridnav_env.settings import Settings
from gridnav_env.tabular import require_fixed_goal
from train.recipes import RECIPES

_DEVICES = "auto", "cpu", "cuda"


def _plain(value: Any) -> Any:
    """numpy's numbers and paths as the plain data that JSON holds."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _other_env(given: str) -> str | None:
    return None if (name := imported_id(given)) == "GridNav-v0" else name


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """The choices of ``gridnav train``. None stands for the tuned default.

    Attributes:
        planner: A name in ``PLANNERS``; ``"vin"`` for every algorithm that has a planner.
        algo: A name in ``RECIPES``.
        pretrain: Whether to imitate first. A Q-table and a model never do.
        baseline: Whether REINFORCE subtracts a learned state value.
        options: The planner's options, such as ``init`` and ``iterations``.
        demos: A file of demonstrations to imitate, in place of the expert.
        epochs: Passes over those demonstrations.
        imitation_steps: Gradient steps of imitation.
        imitation_seconds: The length of imitation by the clock, instead.
        steps: Env steps of reinforcement learning.
        learning_rate: The peak rate of reinforcement learning, or of imitation if there is none.
        seed: The same seed gives the same weights on one machine.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        env: The env's arguments.
        initial: An agent to begin from. It imitates only if demonstrations or a length are given.
        env_id: Another env to learn in, by its Gymnasium id or ``module:id``. Only a model can.
        gamma: The discount.
        epsilon: The share of random actions throughout, for an algorithm that explores by those.
    """

    planner: str | None = None
    algo: str = "ppo"
    pretrain: bool = True
    baseline: bool = True
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    demos: str | None = None
    epochs: int | None = None
    imitation_steps: int | None = None
    imitation_seconds: float | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    device: str = "auto"
    env: dict[str, Any] = dataclasses.field(default_factory=dict)
    initial: str | None = None
    env_id: str | None = None
    gamma: float | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        for name in vars(self).keys() - {"env"}:
            object.__setattr__(self, name, _plain(getattr(self, name)))
        recipe = RECIPES[checks.one_of("algo", self.algo, RECIPES)]
        checks.one_of("device", self.device, _DEVICES)
        checks.whole("seed", self.seed, 0, 2**31 - 1)
        for name in ("pretrain", "baseline"):
            checks.one_of(name, getattr(self, name), (False, True))
        for name in ("epochs", "imitation_steps", "steps"):
            if getattr(self, name) is not None:
                checks.whole(name, getattr(self, name), 1, 10**12)
        for name in ("imitation_seconds", "learning_rate"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), 1e-12)
        for name in ("gamma", "epsilon"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), 0, 1)
        if recipe.plans:
            object.__setattr__(self, "planner", self.planner or "vin")
            planner_options(str(self.planner))
        elif self.planner or (self.options and not self.initial):
            raise ValueError(f"algo {self.algo} has no planner; drop the planner and its options")
        if not recipe.imitates or (self.initial and not self._asks_for_imitation):
            object.__setattr__(self, "pretrain", False)
        self._refuse_unused()

        settings = Settings.of(**self.env)
        if self.env_id is not None:
            object.__setattr__(self, "env_id", _other_env(self.env_id))
        if self.env_id and self.algo != "model":
            raise ValueError(f"only algo model learns in another env, such as {self.env_id}")
        if self.env_id and not settings.equals(Settings()):
            raise ValueError(f"{self.env_id} takes none of GridNav's arguments; drop them")
        if settings.split != "train":
            raise ValueError(f"a run learns on the train split, not {settings.split!r}; drop split")
        if recipe.tabular:
            require_fixed_goal(settings, f"algo {self.algo}")
        if settings.hide_goal and not recipe.imitates:
            raise ValueError(f"algo {self.algo} plans towards a goal that it sees; drop hide_goal")
        if settings.shaping and not (recipe.imitates or recipe.tabular):
            raise ValueError(
                f"algo {self.algo} plans ahead, and shaping only misleads it; drop that"
            )
        # A run keeps its map itself, so that it does not depend on the map's file.
        object.__setattr__(self, "env", settings.arguments())

    @property
    def _asks_for_imitation(self) -> bool:
        return bool(self.demos or self.imitation_steps or self.imitation_seconds)

    def _refuse_unused(self) -> None:
        if self.imitation_steps and self.imitation_seconds:
            raise ValueError("give the length of imitation in steps or in seconds, not both")
        if self.algo == "none" and not self.pretrain:
            raise ValueError("algo none without pretraining would learn nothing; drop one of them")
        if self.algo == "none" and self.steps:
            raise ValueError("algo none takes no env steps; use imitation_steps")
        if self.algo != "reinforce" and not self.baseline:
            raise ValueError(f"only reinforce has a baseline to turn off, not {self.algo}")
        if self._asks_for_imitation and not self.pretrain:
            raise ValueError(
                "demonstrations and the length of imitation need pretraining, which this run lacks"
            )
        if self.epochs and not self.demos:
            raise ValueError("epochs count passes over demonstrations; give demos too")
        if self.epsilon is not None and not RECIPES[self.algo].epsilons:
            raise ValueError(f"algo {self.algo} does not explore by random actions; drop epsilon")
        if self.learning_rate and RECIPES[self.algo].rate is None:
            raise ValueError(f"algo {self.algo} has no learning rate; drop it")

    @classmethod
    def inheriting(cls, **choices: Any) -> Self:
        """As the constructor, but the initial agent and the demonstrations supply the defaults."""
        settings = Settings()
        if choices.get("env_id"):
            choices["env_id"] = _other_env(choices["env_id"])
        if choices.get("initial"):
            agent = as_agent(choices["initial"])
            choices = {"env_id": agent.env_id} | choices
            if choices["env_id"] is None:
                settings = agent.plain_world("a run", split="train")
            policy, options = type(agent.policy), agent.policy.blueprint
            fitting = (name for name, one in RECIPES.items() if issubclass(policy, one.policy))
            defaults = {"algo": next(fitting), "planner": options.pop("planner", None)}
            choices = defaults | choices | {"options": options | choices.get("options", {})}
        if choices.get("env_id"):
            choices = {"algo": "model"} | choices
        if choices.get("demos"):
            shown = Demonstrations.load(choices["demos"]).env_arguments()
            if [kind == PIT for kind in shown["terrain"]] == settings.pits.tolist():
                del shown["terrain"]
            settings = settings.replace(**shown)
        env = settings.replace(**choices.pop("env", {})).arguments()
        return cls(**choices, env=env)

    @property
    def from_scratch(self) -> bool:
        """Whether reinforcement learning begins with a policy that knows nothing."""
        return not self.pretrain and not self.initial

    @property
    def settings(self) -> Settings:
        """The env that it trains on."""
        return Settings(**self.env)

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file."""
        data = vars(self) | {"env": self.settings.to_json()}
        # A comparison knows its finished runs by a hash of this, which must not change for nothing.
        later = "env_id", "gamma", "epsilon"
        return {name: one for name, one in data.items() if one is not None or name not in later}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The inverse of ``to_json``."""
        data = data | {"env": Settings.from_json(data["env"]).arguments()}
        data["env_id"] = data.get("env_id") and stored_id(data["env_id"])
        return cls(**data)
