"""Learning from rewards alone."""

import copy

import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO

from agents import GridNavVecEnv, VINPolicy, VINQPolicy, evaluate, pretrain
from tests.worlds import AWKWARD, make, observations
from train.callbacks import Curriculum
from train.config import RunConfig
from train.models import build_model, env_steps


def learned(steps, **choices):
    model = build_model(RunConfig(pretrain=False, **choices))
    return model.learn(steps, Curriculum(model.get_env().settings, steps))


STEPS = {"ppo": 8000, "a2c": 10_000, "reinforce": 20_000, "qac": 5000, "dqn": 3000, "sarsa": 6000}


@pytest.mark.parametrize("algo", STEPS)
def test_each_algorithm_finds_shortest_paths(algo):
    scores = evaluate(learned(STEPS[algo], algo=algo), episodes=300)
    assert scores.success > 0.97 and scores.shortest > 0.9


@pytest.mark.parametrize(("algo", "steps"), [("a2c", 40_000), ("sarsa", 60_000), ("dqn", 20_000)])
def test_a_long_maze_is_learned_from_its_start(algo, steps):
    world = {"map": AWKWARD / "maze21.txt"}
    assert evaluate(learned(steps, algo=algo, env=world), start=(1, 1)).shortest == 1


@pytest.mark.parametrize(
    ("algo", "planner", "steps"),
    [("qac", "converged", 60_000), ("dqn", "converged", 20_000), ("recurrent", None, 30_000)],
)
def test_other_networks_learn_too(algo, planner, steps):
    model = learned(steps, algo=algo, planner=planner, env={"size": 7, "density": 0.2})
    assert evaluate(model, episodes=200).success > 0.8


def test_stock_a2c_keeps_its_diagonals():
    scores = evaluate(A2C(VINPolicy, make(), seed=0).learn(6000), episodes=300)
    assert scores.success > 0.95 and scores.shortest > 0.8


def test_it_learns_to_cut_corners_where_it_may():
    model = learned(40_000, algo="ppo", env={"corner_cutting": True, "size": 10})
    assert evaluate(model, episodes=300).shortest > 0.85


def test_no_seed_begins_with_the_answer():
    for seed in range(8):
        assert evaluate(A2C(VINPolicy, make(), seed=seed), episodes=100).success < 0.5


def kernels_move(model):
    weights = model.policy.network.planner.module.on_value.free
    before = weights.clone()
    model.learn(64)
    return not torch.equal(before, weights)


@pytest.mark.parametrize("taught", [False, True])
def test_only_a_teacher_frees_the_kernels_and_a_zip_keeps_that(taught, tmp_path):
    env = GridNavVecEnv(4, size=6)
    model = PPO(VINPolicy, env, n_steps=16, learning_rate=0.01, seed=0)
    if taught:
        pretrain(model, 2)
    model.save(tmp_path / "model")
    assert kernels_move(model) == kernels_move(PPO.load(tmp_path / "model", env)) == taught


def test_a_copy_is_held_too_and_loaded_weights_are_free():
    model = PPO(VINPolicy, GridNavVecEnv(4, size=6), n_steps=16, learning_rate=0.01, seed=0)
    model.policy = copy.deepcopy(model.policy)
    assert not kernels_move(model)
    model.policy.load_state_dict(model.policy.state_dict())
    assert kernels_move(model)


@pytest.mark.parametrize(
    ("choices", "is_held"),
    [
        ({}, True),
        ({"options": {"init": "random"}}, False),
        ({"options": {"hidden": 8}}, False),
        ({"env": {"slip": 0.1}}, False),
    ],
)
def test_only_a_planner_that_is_held_gets_the_short_run(choices, is_held):
    config = RunConfig(algo="a2c", pretrain=False, **choices)
    model = build_model(config)
    assert env_steps(config, model) == (100_000 if is_held else 500_000)
    assert kernels_move(model) != is_held


def test_a_run_that_an_earlier_release_began_keeps_its_length():
    config = RunConfig(pretrain=False)
    optimizer = (model := build_model(config)).policy.optimizer
    stored = optimizer.state_dict()
    del stored["param_groups"][0]["slow_pace"]
    optimizer.load_state_dict(stored)
    assert env_steps(config, model) == 900_000


def test_every_crash_has_the_same_q_but_a_stored_network_keeps_its_own():
    network = DQN(VINQPolicy, make(), buffer_size=1).policy.q_net
    inputs = network.plan(observations(1))[1]
    plans = torch.tensor([[0.0, -100, -1000, 0, 0, 0, 0, 0, 0]])
    assert network.values(plans, inputs)[0, :3].tolist() == pytest.approx([0, -1, -1])
    stored = {name: one for name, one in network.state_dict().items() if name != "levels_off"}
    network.load_state_dict(stored)
    assert torch.equal(network.values(plans, inputs), network.planner.logits(plans))
