"""What a run is asked to do."""

import dataclasses
import os
from typing import Any, Self

import numpy as np

from agents.planners import planner_options
from gridnav_env import checks
from gridnav_env.settings import Settings
from gridnav_env.tabular import require_one_task
from train.recipes import RECIPES

_DEVICES = "auto", "cpu", "cuda"


def _plain(value: Any) -> Any:
    """numpy's numbers and paths as the plain data that JSON holds."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """The choices of ``gridnav train``. None stands for the tuned default.

    Attributes:
        planner: A name in ``PLANNERS``; ``"vin"`` for every algorithm that has a planner.
        algo: A name in ``RECIPES``.
        pretrain: Whether to imitate first. A Q-table never does.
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
        if recipe.plans:
            object.__setattr__(self, "planner", self.planner or "vin")
            planner_options(str(self.planner))
        elif self.planner or self.options:
            raise ValueError(f"algo {self.algo} has no planner; drop the planner and its options")
        if recipe.tabular:
            object.__setattr__(self, "pretrain", False)
        self._refuse_unused()

        settings = Settings.of(**self.env)
        if settings.split != "train":
            raise ValueError(f"a run learns on the train split, not {settings.split!r}; drop split")
        if recipe.tabular:
            require_one_task(settings, f"algo {self.algo}")
        # A run keeps its map itself, so that it does not depend on the map's file.
        object.__setattr__(self, "env", settings.arguments())

    def _refuse_unused(self) -> None:
        imitation = self.demos, self.imitation_steps, self.imitation_seconds
        conflicts = {
            "give the length of imitation in steps or in seconds, not both": all(imitation[1:]),
            "algo none without pretraining would learn nothing; drop one of the two": (
                self.algo == "none" and not self.pretrain
            ),
            f"only reinforce has a baseline to turn off, not {self.algo}": (
                self.algo != "reinforce" and not self.baseline
            ),
            "demonstrations and the length of imitation need pretraining, which this run lacks": (
                not self.pretrain and any(imitation)
            ),
            "epochs count passes over demonstrations; give demos too": self.epochs
            and not self.demos,
            "algo none takes no env steps; use imitation_steps": self.algo == "none" and self.steps,
        }
        for message, conflict in conflicts.items():
            if conflict:
                raise ValueError(message)

    @property
    def settings(self) -> Settings:
        """The env that it trains on."""
        return Settings(**self.env)

    def to_json(self) -> dict[str, Any]:
        """Plain data for a file."""
        return vars(self) | {"env": self.settings.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The inverse of ``to_json``."""
        data = data | {"env": Settings.from_json(data["env"]).arguments()}
        return cls(**data)
