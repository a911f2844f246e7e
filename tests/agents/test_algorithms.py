import itertools
import math

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import tensor

from agents import (
    REINFORCE,
    SARSA,
    GridNavVecEnv,
    QActorCritic,
    TablePolicy,
    TabularQLearning,
    TabularSARSA,
    VINPolicy,
    VINQPolicy,
    plan_route,
)
from agents.algorithms.base import Step
from agents.algorithms.q_actor_critic import actor_loss
from agents.algorithms.reinforce import policy_loss, returns_to_go
from agents.algorithms.sarsa import sarsa_loss
from tests.worlds import CLIFF, ROOM, make, observations
from train.config import RunConfig
from train.models import build_model


def test_sarsa_update():
    q, next_q = tensor([0.5, 0.5], requires_grad=True), tensor([2.0, 2.0], requires_grad=True)
    loss = sarsa_loss(q, tensor([1.0, 1.0]), next_q, tensor([True, False]), gamma=0.5)
    loss.backward()
    # The episode that ended has the target 1, and the other 1 + 0.5 × 2.
    assert loss.item() == (0.5 * 0.5**2 + 0.5 * 1.5**2) / 2
    assert q.grad.tolist() == [-0.25, -0.75] and next_q.grad is None


def test_actor_follows_the_critic():
    logits, q = (
        tensor([[0.0, math.log(3)]], requires_grad=True),
        tensor([[4.0, 0.0]], requires_grad=True),
    )
    actor_loss(logits, q).backward()
    # π = (¼, ¾) and V = 1, so the slope is −π (Q − V).
    assert logits.grad[0].tolist() == pytest.approx([-0.75, 0.75]) and q.grad is None


def test_returns_stop_at_an_episodes_end():
    rewards, done = np.array([[1.0], [2], [4], [8]]), np.array([[False], [True], [False], [True]])
    assert returns_to_go(rewards, done, 0.5)[:, 0].tolist() == [2, 2, 8, 8]


def test_reinforce_update():
    log_probs, baseline = (
        tensor([-1.0, -2.0], requires_grad=True),
        tensor([1.0, 3.0], requires_grad=True),
    )
    policy_loss(log_probs, tensor([2.0, 1.0]), baseline).backward()
    assert log_probs.grad.tolist() == [-1, 2] and baseline.grad is None


@pytest.mark.parametrize(
    ("algorithm", "terminated", "expected"),
    [
        (TabularQLearning, False, 2.5),
        (TabularSARSA, False, 1.5),
        (TabularQLearning, True, 0.5),
        (TabularSARSA, True, 0.5),
    ],
)
def test_tabular_update(algorithm, terminated, expected):
    world = {"map": [[0, 0, 0]], "goal": (0, 2), "moves": 4}
    model = algorithm(TablePolicy, make(**world), learning_rate=0.5, gamma=0.5)
    model.policy.table[:] = [[0, 0, 0, 0], [8, 4, 0, 0], [0, 0, 0, 0]]
    here, there = (observations(1, start=(0, col), **world) for col in (0, 1))
    east = np.array([1])
    model._learn(
        Step(here, east, np.array([1.0]), there, np.array([terminated]), np.array([True]), east)
    )
    assert model.policy.table[0].tolist() == [0, expected, 0, 0]


def test_steps_tell_an_end_from_a_cut_and_hold_the_action_taken_next():
    model = SARSA(
        VINQPolicy, make(size=6, density=0, max_steps=2), seed=0, exploration_final_eps=0.5
    )
    steps = []
    model._learn = lambda step: steps.append(step) or True
    model.learn(300)
    kinds = set()
    for step, following in itertools.pairwise(steps):
        kinds.add((step.done[0], step.terminated[0]))
        assert step.terminated[0] == (abs(step.rewards[0]) > 0.9)
        assert (step.next_observations[0, :2] == step.observations[0, :2]).all()
        if not step.done[0]:
            assert step.next_actions[0] == following.actions[0]
    assert kinds == {(False, False), (True, True), (True, False)}


def test_reinforce_takes_whole_episodes_and_never_bootstraps():
    world = {"size": 9, "density": 0, "start": (4, 4), "goal": (1, 1), "max_steps": 2}
    model, batches = (
        REINFORCE(VINPolicy, GridNavVecEnv(3, **world), n_episodes=2, gamma=1, seed=0),
        [],
    )
    model.policy.network.value_net[-1].bias.data += 5
    loss = model.loss
    model.loss = lambda batch: batches.append(batch) or loss(batch)
    model.learn(24)
    assert [len(batch.returns) for batch in batches] == [12, 12]
    assert all(-0.03 < value < 0 for batch in batches for value in batch.returns)


def test_reinforce_does_not_favour_short_episodes():
    model, batches = (
        REINFORCE(
            VINPolicy,
            GridNavVecEnv(8, map=ROOM, start=(2, 2), goal=(0, 0), max_steps=999),
            n_episodes=1,
            gamma=0,
            seed=0,
        ),
        [],
    )
    loss = model.loss
    model.loss = lambda batch: batches.append(batch) or loss(batch)
    model.learn(2000)
    assert len(batches) > 3
    for batch in batches:
        assert (np.abs(batch.returns) > 0.9).sum() == 8  # One end from each env.
        assert batch.observations[:, 2, 2, 2].sum() >= 8  # And each one's start.


def test_the_baseline_lowers_the_gradients_variance():
    from benchmarks.baseline import gradient_variances

    with_baseline, without = gradient_variances(seed=0, batches=30, imitation_steps=200)
    assert with_baseline < 0.8 * without


def test_q_learning_reaches_the_optimum_and_sarsa_keeps_off_the_cliff():
    routes = {}
    for algo in ("tabular-q", "tabular-sarsa"):
        model = build_model(RunConfig(algo=algo, env=CLIFF)).learn(150_000)
        routes[algo] = plan_route(CLIFF["map"], CLIFF["start"], CLIFF["goal"], model).path
        if algo == "tabular-q":
            assert model.policy.q[4, 0].max().item() == pytest.approx(1 - 0.09)
    assert len(routes["tabular-q"]) == 10
    assert all(row < 3 for row, col in routes["tabular-sarsa"] if 2 <= col <= 5)


class Stop(BaseCallback):
    def _on_step(self):
        return self.num_timesteps < 50


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [
        (REINFORCE, VINPolicy),
        (QActorCritic, VINPolicy),
        (SARSA, VINQPolicy),
        (TabularSARSA, TablePolicy),
    ],
)
def test_callbacks_save_and_load(algorithm, policy, tmp_path):
    env = make(map=ROOM, goal=(2, 4))
    model = algorithm(policy, env, seed=0, gamma=0.9).learn(1000, callback=Stop())
    assert model.num_timesteps == 50
    model.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model", env)
    assert loaded.gamma == 0.9
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict())
    assert loaded.learn(40, reset_num_timesteps=False).num_timesteps == 90


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [(REINFORCE, VINQPolicy), (QActorCritic, VINQPolicy), (SARSA, VINPolicy)],
)
def test_the_wrong_policy_is_refused(algorithm, policy):
    with pytest.raises(ValueError, match="VIN"):
        algorithm(policy, make())


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(("algorithm", "policy"), [(SARSA, VINQPolicy), (REINFORCE, VINPolicy)])
def test_short_calls_of_learn_still_update(algorithm, policy, fresh):
    model = algorithm(policy, GridNavVecEnv(64, size=6), seed=0)
    before = torch.nn.utils.parameters_to_vector(model.policy.parameters())
    for _ in range(1 if fresh else 10):
        model.learn(500, reset_num_timesteps=fresh)
    assert not torch.equal(before, torch.nn.utils.parameters_to_vector(model.policy.parameters()))
    assert fresh or model.num_timesteps == 5120


def test_learning_in_parts_is_learning_at_once():
    weights = []
    for calls in (1, 8):
        model = REINFORCE(VINPolicy, GridNavVecEnv(8, size=6), n_episodes=2, seed=0)
        for _ in range(calls):
            model.learn(640 // calls, reset_num_timesteps=False)
        weights.append(model.policy.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)
