"""Stable-Baselines3 policies that plan."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor

from agents.policies.cache import best_moves, plan_everywhere, without_agent
from agents.policies.devices import settle_auto_device
from agents.policies.network import Network, QNetwork, check_spaces

DEFAULT_EPSILON = 1e-5
"""The optimiser's epsilon that SB3 gives PPO and A2C."""


class Insight(NamedTuple):
    """What a planner has worked out for one map.

    Attributes:
        reward: The learned reward (H, W), or None if the planner has none.
        value: Each cell's value (H, W), in the planner's own units.
        scores: Each move's score (H, W, A). The policy favours the highest.
    """

    reward: np.ndarray | None
    value: np.ndarray
    scores: np.ndarray


class PlanningPolicy(BasePolicy):
    """What ``VINPolicy`` and ``VINQPolicy`` share.

    Args:
        observation_space: Binary planes (P, H, W): walls, goal, agent, then any others.
        action_space: ``Discrete(8)`` or ``Discrete(4)``, clockwise from north.
        lr_schedule: From SB3. None builds no optimiser, for an agent that only acts.
        use_sde: From SB3. It must be False.
        optimizer_class: As in SB3.
        optimizer_kwargs: As in SB3.
        **options: ``planner``, a name in ``PLANNERS``, and that planner's options, such as
            ``iterations`` and ``init``.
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
        **options: Any,
    ) -> None:
        check_spaces(observation_space, action_space)
        if use_sde:
            raise ValueError("use_sde needs continuous actions; leave it False")
        if optimizer_class is torch.optim.Adam and not (optimizer_kwargs or {}).get("foreach"):
            optimizer_kwargs = {"eps": DEFAULT_EPSILON, "fused": True} | (optimizer_kwargs or {})
        self._options = options
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        if self.network.planner.has_cpu_kernel:
            settle_auto_device()

    def _make_network(self, kind: type[Network], **extra: Any) -> Any:
        assert isinstance(self.action_space, spaces.Discrete) and self.observation_space.shape
        shape, moves = self.observation_space.shape, int(self.action_space.n)
        return kind(shape, moves, **extra, **self._options)

    def _make_optimizer(self, lr_schedule: Schedule | None) -> None:
        if lr_schedule is not None:
            arguments = {"lr": lr_schedule(1), **self.optimizer_kwargs}
            self.optimizer = self.optimizer_class(self.network.parameter_groups(), **arguments)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = "observation_space", "action_space", "optimizer_class", "optimizer_kwargs"
        shared = {name: getattr(self, name) for name in names}
        return shared | self.blueprint | {"lr_schedule": self._dummy_schedule}

    @property
    def blueprint(self) -> dict[str, Any]:
        """The options that build this policy again, as plain data."""
        return self.network.blueprint

    @property
    def any_size(self) -> bool:
        """Whether it acts on maps of other sizes than it learned on."""
        return self.network.planner.any_size

    @property
    def knows_every_cell(self) -> bool:
        """Whether ``greedy_actions`` costs little more than one action."""
        return self.network.planner.plans_whole_map

    def set_training_mode(self, mode: bool) -> None:
        """No layer depends on the mode, so this skips the walk over the modules."""
        self.training = mode

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        actions, _ = self.predict(self.network.as_batch(observation), deterministic=deterministic)
        return torch.from_numpy(actions).to(self.device)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """SB3's ``predict``, for one observation or a batch, at any size the planner allows."""
        plans = self.network.memory(self.network.as_batch(observation))
        if deterministic or not self.samples:
            actions = plans[:, :-1].argmax(axis=1)
        else:
            planner = self.network.planner
            with torch.no_grad():
                actions = _sample(planner.logits(planner.tensor(plans))).cpu().numpy()
        return actions if np.ndim(observation) == 4 else actions.reshape(()), state

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        """The deterministic action at every cell, (B, H, W), wherever the agent stands."""
        maps = without_agent(self.network.as_batch(observations))
        return best_moves(plan_everywhere(self.network.planner, maps))

    @torch.no_grad()
    def inspect(self, observation: np.ndarray) -> Insight:
        """The learned reward map, the value map and the moves' scores, for one observation."""
        maps = without_agent(self.network.as_batch(observation)[:1])
        (table,) = plan_everywhere(self.network.planner, maps)
        reward = self.network.planner.reward_map(maps)
        shown = None if reward is None else reward[0].cpu().numpy()
        return Insight(shown, table[..., -1], table[..., :-1])


def _sample(logits: Tensor) -> Tensor:
    try:
        return torch.multinomial(logits.softmax(dim=1), 1).view(-1)
    except RuntimeError as error:
        raise FloatingPointError("the policy has diverged; lower the learning rate") from error


class VINPolicy(PlanningPolicy, ActorCriticPolicy):
    """An actor-critic policy for PPO, A2C, TRPO and ``REINFORCE``.

    ``policy_kwargs={"planner": NAME}`` chooses the planner; ``PlanningPolicy`` has the arguments.
    """

    samples = True
    _critic_per_action = False

    def _build(self, lr_schedule: Schedule | None) -> None:
        self.network = self._make_network(Network, each_action=self._critic_per_action)
        self._make_optimizer(lr_schedule)

    def _judge(self, observations: Any) -> tuple[Tensor, Tensor]:
        """Log probabilities (B, A), and state values (B, 1)."""
        logits, values = self.network(observations)
        log_chances = logits.log_softmax(dim=1)
        if self._critic_per_action:
            values = (log_chances.detach().exp() * values).sum(dim=1, keepdim=True)
        return log_chances, values

    def forward(self, obs: Tensor, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self._judge(obs)
        actions = log_chances.argmax(dim=1) if deterministic else _sample(log_chances)
        return actions, values, log_chances.gather(1, actions[:, None]).view(-1)

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self._judge(obs)
        entropy = -(log_chances.exp() * log_chances).sum(dim=1)
        return values, log_chances.gather(1, actions.long().view(-1, 1)).view(-1), entropy

    def get_distribution(self, obs: Any) -> Distribution:
        logits = self.network.planner.logits(self.network.plan(self.network.as_batch(obs)))
        return self.action_dist.proba_distribution(action_logits=logits)

    def predict_values(self, obs: Any) -> Tensor:
        return self._judge(obs)[1]


class QCriticPolicy(VINPolicy):
    """``VINPolicy`` with a critic of Q(s, a), for ``QActorCritic``."""

    _critic_per_action = True


class VINQPolicy(PlanningPolicy, DQNPolicy):
    """A Q-value policy for DQN and ``SARSA``, with the arguments of ``PlanningPolicy``."""

    samples = False

    @property
    def network(self) -> Any:  # type: ignore[override]
        """The online network."""
        return self.q_net

    def _build(self, lr_schedule: Schedule | None) -> None:
        self.q_net, self.q_net_target = self._make_network(QNetwork), self._make_network(QNetwork)
        self.sync_target()
        self._make_optimizer(lr_schedule)

    def sync_target(self) -> None:
        """Copies the online network to the target."""
        self.q_net_target.load_state_dict(self.q_net.state_dict())
