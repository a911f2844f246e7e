"""The loop that this package's algorithms share: act in every env, then learn."""

import copy
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from torch import Tensor

from gridnav_env import checks

_LOG_STEPS = 2048


class Step(NamedTuple):
    """One step of every env: (s, a, r, s′, a′), each with the batch first.

    Where an episode has ended, s′ is its last observation and not the next episode's first.
    Otherwise a′ is the action really taken next.
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Any
    terminated: np.ndarray
    done: np.ndarray
    next_actions: np.ndarray = np.empty(0)

    @classmethod
    def join(cls, steps: list[Step]) -> Step:
        """Several steps as one batch."""
        return cls(*(np.concatenate(parts) for parts in zip(*steps, strict=True)))


def td_target(rewards: Any, next_values: Any, terminated: Any, gamma: float) -> Any:
    """r + γ Q′. Nothing follows an episode that has ended; one that was cut short goes on."""
    return rewards + gamma * next_values * ~terminated


def _put(batch: Any, index: int, observation: Any) -> None:
    if isinstance(batch, dict):
        for name, part in batch.items():
            part[index] = observation[name]
    else:
        batch[index] = observation


class StepwiseAlgorithm(BaseAlgorithm):
    """An SB3 algorithm that is told each ``Step``. A subclass implements ``_act`` and ``_learn``.

    Args:
        policy: The policy's class.
        env: The env, or a ``VecEnv``.
        learning_rate: A number or a schedule.
        gamma: The discount.
        max_grad_norm: Where gradients are clipped.
        device: As in SB3.
        **options: SB3's ``policy_kwargs``, ``seed``, ``verbose`` and ``tensorboard_log``.
    """

    takes_dictionaries = False

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: float | Schedule,
        gamma: float = 0.99,
        max_grad_norm: float = 0.5,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            policy,
            env,
            learning_rate,
            device=device,
            support_multi_env=True,
            supported_action_spaces=(spaces.Discrete,),
            **options,
        )
        self._logged_at = 0
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.max_grad_norm = checks.number("max_grad_norm", max_grad_norm, 0)
        if not self.takes_dictionaries and isinstance(
            self.env and self.observation_space, spaces.Dict
        ):
            raise ValueError("observations must be one array; use gymnasium's FlattenObservation")
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        self._next_actions: np.ndarray | None = None
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        arguments = self.observation_space, self.action_space, self.lr_schedule
        self.policy = self.policy_class(*arguments, **self.policy_kwargs)
        self.policy.to(self.device)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_next_actions", "_steps"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    def _act(self, observations: Any) -> np.ndarray:
        """The actions to take while learning."""
        return self.policy.predict(observations, deterministic=False)[0]

    def _begin(self, mid_episode: bool) -> None:
        """Forgets the steps gathered, since the next will not follow on from them."""

    def _end(self) -> None:
        """Called as ``learn`` returns."""

    @abstractmethod
    def _learn(self, step: Step) -> bool:
        """Takes in a step, and says whether it updated the policy."""

    def loss(self, batch: Any) -> Tensor:
        """What an update descends."""
        raise NotImplementedError

    def _descend(self, batch: Any) -> None:
        self.policy.set_training_mode(True)
        loss = self.loss(batch)
        self._update_learning_rate(self.policy.optimizer)
        self.policy.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
        self.policy.optimizer.step()
        self.logger.record("train/loss", loss.item())

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def dump_logs(self) -> None:
        """Writes the same figures as PPO and A2C do."""
        OnPolicyAlgorithm.dump_logs(self)  # type: ignore[arg-type]

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """SB3's ``learn``. A rollout lasts until an update.

        ``log_interval`` counts updates. By default it logs as PPO does, every 2,048 steps.

        With ``reset_num_timesteps=False`` it goes on from the steps that the last call gathered.
        """
        name = tb_log_name or type(self).__name__
        fresh = reset_num_timesteps or self._last_obs is None
        total, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, name, progress_bar
        )
        assert self.env is not None
        if reset_num_timesteps:
            self._logged_at = 0
        callback.on_training_start(locals(), globals())
        callback.on_rollout_start()
        if fresh or self._next_actions is None:
            self._begin(mid_episode=not fresh)
            self._next_actions = self._act(self._last_obs)
        # A call that starts anew drops what the last one gathered, so it must reach an update.
        least_updates = self._n_updates + (reset_num_timesteps and total > 0)
        while self.num_timesteps < total or self._n_updates < least_updates:
            observations, actions, self._next_actions = self._last_obs, self._next_actions, None
            assert actions is not None
            new_obs, rewards, dones, infos = self.env.step(actions)
            self.num_timesteps += self.n_envs
            self._last_obs = new_obs  # type: ignore[assignment]
            callback.update_locals(locals())
            if not callback.on_step():
                break
            self._update_info_buffer(infos, dones)
            self._update_current_progress_remaining(min(self.num_timesteps, total), total)

            reached, terminated = copy.deepcopy(new_obs), dones.copy()
            for index in np.flatnonzero(dones).tolist():
                _put(reached, index, infos[index]["terminal_observation"])
                terminated[index] = not infos[index].get("TimeLimit.truncated", False)
            if self._take_in(Step(observations, actions, rewards, reached, terminated, dones)):
                self._n_updates += 1
                if self._log_is_due(log_interval):
                    self._logged_at = self.num_timesteps
                    self.dump_logs()
                callback.on_rollout_end()
                callback.on_rollout_start()
        self._end()
        callback.on_training_end()
        return self

    def _log_is_due(self, log_interval: int | None) -> bool:
        if log_interval is None:
            return self.num_timesteps // _LOG_STEPS > self._logged_at // _LOG_STEPS
        return log_interval > 0 and self._n_updates % log_interval == 0

    def _take_in(self, step: Step) -> bool:
        """Chooses the next actions, and then learns from the step, which holds them as a′."""
        assert isinstance(self._last_obs, np.ndarray)
        self._next_actions = self._act(self._last_obs)
        next_actions = self._next_actions.copy()
        if (cut_short := step.done & ~step.terminated).any():
            next_actions[cut_short] = self._act(step.next_observations[cut_short])
        return self._learn(step._replace(next_actions=next_actions))


class BatchedAlgorithm(StepwiseAlgorithm):
    """Descends its ``loss`` once for every ``n_steps`` steps of the envs."""

    def __init__(self, policy: Any, env: Any, n_steps: int, **options: Any) -> None:
        self.n_steps = checks.whole("n_steps", n_steps, 1)
        super().__init__(policy, env, **options)

    def _begin(self, mid_episode: bool) -> None:
        self._steps: list[Step] = []

    def _learn(self, step: Step) -> bool:
        self._steps.append(step)
        if len(self._steps) < self.n_steps:
            return False
        self._descend(Step.join(self._steps))
        self._steps = []
        return True

    def _chosen(self, values: Tensor, actions: np.ndarray) -> Tensor:
        """Each row's entry for its action: (B, A) to (B,)."""
        return values.gather(1, self._tensor(actions).view(-1, 1)).view(-1)
