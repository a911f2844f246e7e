"""Model-based learning that explores by optimism, as R-max does (Brafman and Tennenholtz, 2002)."""

import warnings
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from agents.algorithms.base import Step, StepwiseAlgorithm
from agents.policies.model import ModelPolicy
from agents.training_env import describe
from agents.world_model.novelty import Novelty
from agents.world_model.pilot import Memory
from agents.world_model.sense import Played
from agents.world_model.surprise import Surprise
from agents.world_model.wording import plane_name
from gridnav_env import checks
from gridnav_env.wrappers import ViewOnly, view_side

_REFIT_GROWTH, _GROWTH_IF_SURPRISED = 1.1, 1.02
"""The model is fitted again whenever experience has grown by this factor."""
_STEPS_A_TRY = 5000
"""With every so many steps, each action earns one more try in each kind of situation."""
_OFTEN, _JUDGED_TOGETHER = 0.05, 64
_WHOLE_GRIDS = {"FullyObsWrapper", "SymbolicObsWrapper"}
"""Minigrid's wrappers whose observations may have the shape of a view, and are none."""


class LearnedLittleWarning(UserWarning):
    """``learn`` has ended with a model that is unlikely to be of use."""


class ModelBased(StepwiseAlgorithm):
    """Learns what each action does from its own steps, and plans in what it has learned.

    It is told no move, reward or rule. To explore, it plans as if each action that it has seldom
    tried in such a situation would end the episode with the best reward, and so seeks those out.

    Args:
        policy: ``ModelPolicy``.
        env: The env, or a ``VecEnv``. ``ModelPolicy`` says what its observations must be.
        epsilon: The share of random actions while it learns.
        gamma: The discount on a static map. By default there is none if every step costs something.
        **options: SB3's ``policy_kwargs``, ``seed``, ``verbose`` and ``tensorboard_log``.
    """

    policy: ModelPolicy
    policy_aliases: ClassVar[dict[str, Any]] = {"ModelPolicy": ModelPolicy}
    takes_dictionaries = True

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
            options["policy_kwargs"] = (options.get("policy_kwargs") or {}) | {"gamma": gamma}
        options["device"] = "cpu"
        self._surprise = Surprise()
        super().__init__(policy, env, learning_rate=0.0, **options)

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        """SB3 would refuse Minigrid's mission, and transpose its view as if it were a photo."""
        if isinstance(env, gym.Env):
            # The policy refuses what it cannot read more clearly than a vector env would.
            ModelPolicy(env.observation_space, env.action_space)
        if not view_side(env.observation_space):
            return StepwiseAlgorithm._wrap_env(env, verbose, monitor_wrapper)
        return env if isinstance(env, VecEnv) else DummyVecEnv([lambda: Monitor(ViewOnly(env))])

    def _setup_model(self) -> None:
        if self.env is not None and view_side(self.observation_space):
            origin = describe(self.env)
            for name in _WHOLE_GRIDS.intersection(origin.foreign):
                raise ValueError(f"the model needs the view ahead of the agent; remove {name}")
            names = "minigrid" if origin.is_stock_minigrid else None
            self.policy_kwargs = {"names": names} | self.policy_kwargs
        elif self.env is not None and self.env.has_attr("poses"):
            self.policy_kwargs = {"poses": self.env.get_attr("poses", [0])[0]} | self.policy_kwargs
        super()._setup_model()

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy"], []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_novelty", "_memories", "_surprise"]

    def rules(self) -> str:
        """What it has learned, a rule to a line."""
        return self.policy.rules()

    @property
    def surprise(self) -> float:
        """The share of its recent steps that went against the model."""
        return self._surprise.share

    def diagnosis(self) -> list[str]:
        """Why the model may be of little use. ``learn`` ends with a warning for each."""
        model, remarks = self.policy.model, []
        payoffs, steps = model.rules.payoffs, int(model.rules.counts.sum())
        has_only_costs = payoffs.steps[-1] < 0 and payoffs.steps[0] <= payoffs.prize < 0
        if payoffs.best <= 0 and not has_only_costs:
            remarks.append(
                f"the model has never been rewarded in {steps:,} steps, so it has nothing to plan "
                "towards; give it more steps, or a smaller task of the same kind first"
            )
        if self.surprise > _OFTEN:
            remarks.append(
                f"the model is still surprised by {self.surprise:.0%} of its steps; either it "
                "needs more, or what happens depends on something that it cannot see, such as a "
                "mission's text or a distant cell"
            )
        unforeseen = model.sense.restless() & ~(model.sense.drifting() & model.is_static)
        if not model.sense.is_view and (planes := np.flatnonzero(unforeseen)).size:
            names = ", ".join(map(plane_name, planes.tolist()))
            remarks.append(
                f"the model is surprised by changes out of its reach, in: {names}; "
                "it plans as if those cells stayed as they are"
            )
        return remarks

    @property
    def _quota(self) -> int:
        return 1 + self._steps_seen // _STEPS_A_TRY

    def _begin(self, mid_episode: bool) -> None:
        """Counts the tries in the policy's experience, which may have been loaded into it."""
        model = self.policy.model
        situations, events, moments = model.experience.read()
        self._steps_seen = self._fitted = int(moments[:, 0].sum())
        self._novelty = Novelty(model.rules.poses * model.rules.actions, model.sense.channels)
        self._memories: list[Memory] | None = None
        if model.is_static:
            self._novelty.count(situations, model.rules.choice(events), moments[:, 0], self._quota)

    def _act(self, observations: Any, starts: np.ndarray | None = None) -> np.ndarray:
        # SB3 seeds numpy's global generator, and its own algorithms draw from it.
        policy, at_random = self.policy, np.random.random(self.n_envs) < self.epsilon
        if policy.model.is_static:
            scores = policy.scores(policy.checked(observations), self._novelty.wants)
            self._memories = None
            candidates = (scores == scores.max(axis=1, keepdims=True)) | at_random[:, None]
            return (candidates + np.random.random(scores.shape)).argmax(axis=1)
        planned = policy.think(observations, self._memories, starts, self._quota)
        self._memories = [
            memory.doing(np.random.randint(policy.model.rules.actions)) if is_random else memory
            for memory, is_random in zip(planned, at_random, strict=True)
        ]
        return np.array([memory.plan[0].action for memory in self._memories])

    def _take_in(self, step: Step) -> bool:
        """It learns first, so that the next action is not one that has just been tried."""
        updated = self._learn(step)
        self._next_actions = self._act(self._last_obs, step.done)
        return updated

    def _learn(self, step: Step) -> bool:
        model, before, after = self.policy.model, step.observations, step.next_observations
        if not model.sense.is_view:
            before, after = self.policy.binary(before), self.policy.binary(after)
        played = Played(before, step.actions, step.rewards, after, step.terminated)
        transitions = model.note(played, [memory.board for memory in self._memories or ()])
        seen = before["image"] if model.sense.is_view else before
        keys = [hash((seen[env].tobytes(), act)) for env, act in enumerate(step.actions.tolist())]
        self._surprise.note(transitions, keys)
        # On a static map no surprise hastens a fit, so steps are judged in batches.
        is_judged = not model.is_static or self._surprise.waiting >= _JUDGED_TOGETHER
        is_surprised = is_judged and self._surprise.judge(model.rules)
        self._steps_seen += self.n_envs
        if model.is_static:
            situations, events, _ = transitions
            choices = model.rules.choice(events)
            self._novelty.count(situations, choices, np.ones(len(events)), self._quota)
        growth = _GROWTH_IF_SURPRISED if is_surprised and not model.is_static else _REFIT_GROWTH
        if is_due := self._steps_seen >= growth * self._fitted:
            self._fit(is_last=False)
        return is_due

    def _fit(self, is_last: bool) -> None:
        self._surprise.judge(self.policy.model.rules)
        self.policy.model.fit(is_last)
        self._fitted, rules = self._steps_seen, self.policy.model.rules
        self.logger.record("train/outcomes", len(rules.outcomes))
        self.logger.record("train/tree_nodes", len(rules.links))
        self.logger.record("train/surprise", self.surprise)

    def _end(self) -> None:
        self._fit(is_last=True)
        for remark in self.diagnosis():
            warnings.warn(remark, LearnedLittleWarning, stacklevel=3)
