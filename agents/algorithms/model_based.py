"""Model-based learning that explores by optimism, as R-max does (Brafman and Tennenholtz, 2002)."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from agents.algorithms.base import Step, StepwiseAlgorithm
from agents.policies.cache import PlanCache
from agents.policies.model import ModelPolicy
from agents.world_model.model import events_of
from agents.world_model.novelty import Novelty
from gridnav_env import checks
from gridnav_env.grid import AGENT

_REFIT_GROWTH = 1.1
"""The model is fitted again whenever experience has grown by this factor."""


class ModelBased(StepwiseAlgorithm):
    """Learns what each action does from its own steps, and plans in what it has learned.

    It is told no move, reward or rule. To explore, it plans as if each action that ``Novelty``
    wants tried would end the episode with the best of rewards, and so seeks those out.

    Args:
        policy: ``ModelPolicy``.
        env: The env, or a ``VecEnv``.
        epsilon: The share of random actions while it learns.
        gamma: The discount. By default there is none if every step costs something.
        **options: SB3's ``policy_kwargs``, ``seed``, ``verbose`` and ``tensorboard_log``.
    """

    policy: ModelPolicy
    policy_aliases: ClassVar[dict[str, Any]] = {"ModelPolicy": ModelPolicy}

    def __init__(
        self,
        policy: Any,
        env: Any,
        epsilon: float = 0.1,
        gamma: float | None = None,
        **options: Any,
    ) -> None:
        if policy not in (ModelPolicy, "ModelPolicy"):
            raise ValueError(f"ModelBased needs ModelPolicy; got {policy!r}")
        self.epsilon = checks.number("epsilon", epsilon, 0, 1)
        if gamma is not None:
            options["policy_kwargs"] = {"gamma": gamma} | (options.get("policy_kwargs") or {})
        options["device"] = "cpu"
        super().__init__(policy, env, learning_rate=0.0, **options)

    def _setup_model(self) -> None:
        if self.env is not None and self.env.has_attr("poses"):
            told = {"poses": self.env.get_attr("poses", [0])[0]}
            self.policy_kwargs = told | self.policy_kwargs
        super()._setup_model()

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy"], []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_plans", "_novelty"]

    def _begin(self, mid_episode: bool) -> None:
        """Counts the tries in the policy's experience, which may have been loaded into it."""
        model = self.policy.model
        features, events, moments = model.experience.read()
        self._novelty = Novelty(model.poses * model.actions, model.features)
        self._novelty.count(features, model.choice(events), moments[:, 0])
        self._fitted, self._plans = self._novelty.steps, PlanCache()

    def _act(self, observations: np.ndarray) -> np.ndarray:
        policy = self.policy
        maps, states = policy.take_apart(policy.planes.checked(observations))
        plan = partial(policy.plan, find_untried=self._novelty.wanted)
        scores = self._plans.read(plan, maps, policy.planes.flat(states, maps))[:, :-1]
        # SB3 seeds numpy's global generator, and its own algorithms draw from it.
        at_random = np.random.random((len(scores), 1)) < self.epsilon
        candidates = (scores == scores.max(axis=1, keepdims=True)) | at_random
        return (candidates + np.random.random(scores.shape)).argmax(axis=1)

    def _take_in(self, step: Step) -> bool:
        """It learns first, so that the next action is not one that has just been tried."""
        updated = self._learn(step)
        assert isinstance(self._last_obs, np.ndarray)
        self._next_actions = self._act(self._last_obs)
        return updated

    def _learn(self, step: Step) -> bool:
        model = self.policy.model
        maps, before = self.policy.take_apart(step.observations)
        _, after = self.policy.take_apart(step.next_observations)
        vanished = ~step.next_observations[:, AGENT].any(axis=(1, 2))  # As some envs end.
        after[vanished] = before[vanished]
        patches, kinds = model.describe(maps)
        features = patches[kinds[np.arange(len(maps)), before[:, 1], before[:, 2]]]
        events = events_of(before, step.actions, after, step.terminated)
        model.experience.add(features, events, step.rewards)

        wants_changed = self._novelty.count(features, model.choice(events), np.ones(len(events)))
        due = self._novelty.steps >= _REFIT_GROWTH * self._fitted
        if due:
            self._fit()
        elif wants_changed:
            self._plans.clear()
        return due

    def _fit(self) -> None:
        model = self.policy.model
        model.fit()
        self._fitted = self._novelty.steps
        self._plans.clear()
        self.logger.record("train/outcomes", len(model.outcomes))
        self.logger.record("train/tree_nodes", len(model.links))

    def _end(self) -> None:
        self._fit()
