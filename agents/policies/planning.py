"""Stable-Baselines3 policies that plan."""

import math
import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor

from agents.costs.base import MoveCosts
from agents.layers.operators import has_tangent, is_traced
from agents.planners.encoders import ExtractorEncoder
from agents.policies.base import Abilities, GridPolicy, Insight, copy_state, mismatch
from agents.policies.cache import best_actions, plan_everywhere
from agents.policies.network import Network, QNetwork
from agents.policies.pacing import USUAL_SLOW_PACE, pace_steps, set_slow_pace
from agents.policies.planes import Planes, known_motion
from gridnav_env.dynamics.motion import find_motion
from gridnav_env.grid import MOVER_PLANES

DEFAULT_EPSILON = 1e-5
"""The optimiser's epsilon that SB3 gives PPO and A2C."""
_A2C_OPTIMISER = {"alpha": 0.99, "eps": DEFAULT_EPSILON, "weight_decay": 0}
"""What A2C passes when its user has set nothing."""
_STATES_AT_ONCE = 2**15
"""The plans of so many stay in the cache, and need no new memory from the system."""


class PlanningPolicy(GridPolicy):
    """What ``VINPolicy`` and ``VINQPolicy`` share.

    Args:
        observation_space: Binary or float planes (P, H, W): walls, goal, agent, then any others.
        action_space: ``Discrete(8)`` or ``Discrete(4)``, clockwise from north; or ``Discrete(3)``
            to drive, with four headings as the last planes. One more action waits, among movers.
        lr_schedule: From SB3. None builds no optimiser, for an agent that only acts.
        use_sde: From SB3. It must be False.
        optimizer_class: As in SB3.
        optimizer_kwargs: As in SB3.
        features_extractor_class: An encoder of your own, from observations to planes
            (B, ``features_dim``, H, W).
        features_extractor_kwargs: Its arguments, after the observation space.
        poses: How many planes show the pose. By default as many as the actions imply.
        **options: ``planner``, a name in ``PLANNERS``, and that planner's options, such as
            ``iterations`` and ``init``.

    Attributes:
        epsilon_is_given: Whether the user chose the optimiser's epsilon.
    """

    network: Network
    samples: bool
    """Whether the policy draws its action from the logits, unless told to be deterministic."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None,
        use_sde: bool = False,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        poses: int | None = None,
        **options: Any,
    ) -> None:
        Planes.of(observation_space, 0)  # An env that is no grid is told that first.
        self._motion = known_motion(action_space, poses)
        self.planes = Planes.of(observation_space, poses or self._motion.pose_planes)
        if use_sde:
            raise ValueError("use_sde needs continuous actions; leave it False")
        given = self._given_optimizer_kwargs = optimizer_kwargs or {}
        self.epsilon_is_given = "eps" in given and given != _A2C_OPTIMISER
        if optimizer_class is torch.optim.Adam and not given.get("foreach"):
            optimizer_kwargs = {"eps": DEFAULT_EPSILON, "fused": True} | given
        self._options = options
        self._extractor = features_extractor_class, features_extractor_kwargs or {}
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    def _make_network(self, kind: type[Network], **extra: Any) -> Any:
        (extractor, arguments), encoder = self._extractor, None
        if extractor is not None:
            built = extractor(self.observation_space, **arguments)
            encoder = ExtractorEncoder(
                built, self.planes.pose_planes + MOVER_PLANES * self._motion.waits
            )
        return kind(self.planes, self._motion, encoder, **extra, **self._options)

    def _make_optimizer(self, lr_schedule: Schedule | None) -> None:
        if lr_schedule is not None:
            arguments = {"lr": lr_schedule(1), **self.optimizer_kwargs}
            self.optimizer = self.optimizer_class(self.network.parameter_groups(), **arguments)
            pace_steps(self.optimizer, self.network.planner)
            set_slow_pace(self.optimizer, USUAL_SLOW_PACE)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.optimizer is not None:  # A copy of an optimiser has no hooks.
            pace_steps(self.optimizer, self.network.planner)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        """Weights from elsewhere all learn freely, unless their optimiser is loaded after them."""
        if self.optimizer is not None:
            set_slow_pace(self.optimizer, None)
        super()._load_from_state_dict(*arguments)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "optimizer_class": self.optimizer_class,
            "optimizer_kwargs": self._given_optimizer_kwargs,
            "features_extractor_class": self._extractor[0],
        }

    @cached_property
    def abilities(self) -> Abilities:
        planner = self.network.planner
        return Abilities(planner.any_size, planner.plans_whole_map, imitates="states")

    @property
    def blueprint(self) -> dict[str, Any]:
        """A user's encoder stands here by its name alone."""
        blueprint, (extractor, arguments) = self.network.blueprint, self._extractor
        if extractor is not None:
            blueprint["features_extractor_class"] = extractor.__name__
            blueprint["features_extractor_kwargs"] = arguments
        if self.planes.pose_planes != find_motion(self._motion.actions).pose_planes:
            blueprint["poses"] = self.planes.pose_planes
        return blueprint

    def to(self, *arguments: Any, **options: Any) -> Self:
        """As for any module."""
        super().to(*arguments, **options)
        if self.device.type != "cpu" and self.network.planner.has_cpu_kernel:
            warnings.warn(
                "this planner's CPU kernel is faster than a GPU, except on large batches of large "
                "maps; pass device='cpu' to use it",
                stacklevel=1,
            )
        return self

    def set_options(self, options: dict[str, Any]) -> None:
        """Changes options that the planner keeps as attributes, such as ``iterations``."""
        self.network.planner.set_options(options)

    def copy_planner(self, source: PlanningPolicy) -> None:
        """Takes over another policy's planner, which must have been built in the same way."""
        theirs = source.network.planner
        # These change no shape and no meaning of a weight.
        free = {"features_extractor_kwargs", *theirs.adjustable_options()}
        wanted = {name: one for name, one in source.blueprint.items() if name not in free}
        if any(self.blueprint.get(name) not in (one, None) for name, one in wanted.items()):
            raise ValueError(mismatch(wanted))
        ours, given = self.network.planner.adjustable_options(), theirs.adjustable_options()
        self.set_options({name: ours[name] or given[name] for name in ours})
        copy_state(theirs, self.network.planner, wanted)

    def sync_target(self) -> None:
        """Copies the network to any target network."""

    def _act(self, batch: np.ndarray, deterministic: bool) -> np.ndarray:
        network = self.network
        plans = network.cached_plans(*self.planes.take_apart(batch))
        if deterministic or not self.samples:
            return plans[:, :-1].argmax(axis=1)
        with torch.no_grad():
            return _sample(network.planner.logits(network.planner.floats(plans))).cpu().numpy()

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        logits = self.network.planner.logits(self.network.plan(observation)[0])
        return logits.argmax(dim=1) if deterministic or not self.samples else _sample(logits)

    def _maps(self, observations: np.ndarray) -> np.ndarray:
        self.set_training_mode(False)
        batch = self.planes.as_batch(observations, self.network.planner.any_size)
        return self.planes.take_apart(batch)[0]

    @torch.inference_mode()
    def move_costs(self, planes: np.ndarray) -> MoveCosts | None:
        self.set_training_mode(False)
        planner = self.network.planner
        found = planner.move_costs(planner.on_device(planes[None]))
        if found is None:
            return None
        costs, is_open, kinds = found
        bits = (is_open @ (1 << np.arange(is_open.shape[1]))).astype(np.uint16)
        return MoveCosts(self._motion, costs, kinds[0], bits.take(kinds[0]))

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        maps, planner = self._maps(observations), self.network.planner
        at_once = max(torch.get_num_threads(), _STATES_AT_ONCE // (planner.poses * maps[0, 0].size))
        parts = np.split(maps, range(at_once, len(maps), at_once))
        return np.concatenate([best_actions(plan_everywhere(planner, part)) for part in parts])

    @torch.no_grad()
    def inspect(self, observation: np.ndarray) -> Insight:
        """The learned reward map, the value map and the actions' scores, for one observation."""
        maps, planner = self._maps(observation)[:1], self.network.planner
        reward = planner.reward_map(planner.on_device(maps))
        shown = None if reward is None else reward[0].float().numpy(force=True)
        (table,) = plan_everywhere(planner, maps)
        return Insight.of(shown, table[..., -1], table[..., :-1])

    @torch.no_grad()
    def forecast(self, observation: np.ndarray) -> np.ndarray | None:
        planner = self.network.planner
        chances = planner.forecast(planner.on_device(self._maps(observation)[:1]))
        return None if chances is None else chances[0].float().numpy(force=True)


def _sample(logits: Tensor) -> Tensor:
    """The winner of an exponential race, as in ``torch.multinomial``, whose checks take longer."""
    chances = logits.softmax(dim=1)
    speeds, actions = (chances / torch.empty_like(chances).exponential_()).max(dim=1)
    if not is_traced() and math.isnan(sum(speeds.tolist())):
        raise FloatingPointError("the policy has diverged; lower the learning rate")
    return actions


class ActorCritic(PlanningPolicy):
    """What the actor-critic policies share. ``masks`` are for those that have them."""

    samples = True
    action_dist: Any
    _critic_per_action = False

    def _build(self, lr_schedule: Schedule | None) -> None:
        self.network = self._make_network(Network, each_action=self._critic_per_action)
        self._make_optimizer(lr_schedule)

    def _masked(self, logits: Tensor, masks: Any) -> Tensor:
        return logits

    def _log_probs_and_values(self, observations: Any, masks: Any = None) -> tuple[Tensor, Tensor]:
        """Of every action (B, A), and of the states (B, 1)."""
        logits, values = self.network(observations)
        log_probs = self._masked(logits, masks).log_softmax(dim=1)
        if self._critic_per_action:
            values = (log_probs.detach().exp() * values).sum(dim=1, keepdim=True)
        return log_probs, values

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As in SB3: the actions, the values, and the actions' log probabilities."""
        if not (torch.is_grad_enabled() or is_traced() or has_tangent(obs)):  # As in a rollout.
            obs = self.checked(obs)
        log_probs, values = self._log_probs_and_values(obs, action_masks)
        actions = log_probs.argmax(dim=1) if deterministic else _sample(log_probs)
        return actions, values, log_probs.gather(1, actions[:, None]).view(-1)

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As in SB3: the values, the actions' log probabilities, and the entropies."""
        log_probs, values = self._log_probs_and_values(obs, action_masks)
        entropy = -(log_probs.exp() * log_probs).sum(dim=1)
        return values, log_probs.gather(1, actions.long().view(-1, 1)).view(-1), entropy

    def get_distribution(self, obs: Any, action_masks: Any = None) -> Any:
        """As in SB3."""
        logits = self.network.planner.logits(self.network.plan(obs)[0])
        return self.action_dist.proba_distribution(self._masked(logits, action_masks))

    def predict_values(self, obs: Any) -> Tensor:
        """As in SB3."""
        return self._log_probs_and_values(obs)[1]


class VINPolicy(ActorCritic, ActorCriticPolicy):
    """An actor-critic policy for PPO, A2C, TRPO and ``REINFORCE``.

    ``policy_kwargs={"planner": NAME}`` chooses the planner; ``PlanningPolicy`` has the arguments.
    """


class QCriticPolicy(VINPolicy):
    """``VINPolicy`` with a critic of Q(s, a), for ``QActorCritic``."""

    _critic_per_action = True

    def logits_and_q(self, observations: Any) -> tuple[Tensor, Tensor]:
        """Both (B, A)."""
        return self.network(observations)


class VINQPolicy(PlanningPolicy, DQNPolicy):
    """A Q-value policy for DQN and ``SARSA``, with the arguments of ``PlanningPolicy``."""

    samples = False
    q_net_target: Any

    @property
    def network(self) -> Any:  # type: ignore[override]
        """The online network."""
        return self.q_net

    def _build(self, lr_schedule: Schedule | None) -> None:
        self.q_net, self.q_net_target = self._make_network(QNetwork), self._make_network(QNetwork)
        self.sync_target()
        self._make_optimizer(lr_schedule)

    def train(self, mode: bool = True) -> Self:
        """The target network is never in training mode."""
        self.training = mode
        self.q_net.train(mode)
        return self

    def set_options(self, options: dict[str, Any]) -> None:
        super().set_options(options)
        self.q_net_target.planner.set_options(options)

    def sync_target(self) -> None:
        self.q_net_target.load_state_dict(self.q_net.state_dict())
        self.q_net_target.eval()
