"""Agents among movers and pits."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO

from agents import (
    REINFORCE,
    SARSA,
    Demonstrations,
    GridNavVecEnv,
    MaskableVINPolicy,
    ModelBased,
    ModelPolicy,
    QActorCritic,
    RecurrentPolicy,
    VINPolicy,
    VINQPolicy,
    evaluate,
    expert_demonstrations,
    export_onnx,
    load_agent,
    plan_route,
    pretrain,
    save_agent,
)
from agents.policies.cache import plan_at
from gridnav_env.wrappers import MinigridPlanes
from tests.gridnav_env.test_movers import meets, moved, movers_in
from tests.worlds import make, observations
from train.drawing.episodes import episode_frames

SMALL = {"size": 9, "movers": 4}


def true_future(observation, steps):
    movers, planes = movers_in(observation[3:7]), np.zeros((steps, 4, *observation.shape[1:]))
    for step in range(steps):
        movers = [moved(observation[0], mover) for mover in movers]
        planes[step][*np.transpose(movers)] = 1
    return planes


@pytest.fixture(scope="module")
def model():
    return ModelBased(ModelPolicy, GridNavVecEnv(16, size=12, movers=12), seed=0).learn(8000)


@pytest.mark.parametrize("name", ["vin", "model"])
def test_it_forecasts_the_movers_and_plans_through_time(name, model):
    agent = load_agent("vin-movers") if name == "vin" else model.policy
    for seen in observations(5, movers=20, split="test"):
        assert np.abs(agent.forecast(seen) - true_future(seen, 8)).max() < 0.1
    scores = evaluate("vin" if name == "vin" else model, size=16, movers=20, episodes=200)
    assert scores.success >= 0.99 and scores.excess_length < 0.02
    assert scores.replanner_excess_length > 0.08 and scores.replanner_return < scores.episode_return
    assert scores.teacher_return == scores.optimal_return >= scores.episode_return


@pytest.mark.parametrize("name", ["vin", "model"])
def test_it_waits_for_a_gap(name, model):
    """The only way crosses a mover's track, and is clear a step later."""
    seen = np.zeros((7, 7, 9), np.int8)
    seen[0] = 1
    seen[0, 3, 1:-1] = seen[0, 1:-1, 4] = 0
    seen[1, 3, 7] = seen[2, 3, 3] = seen[5, 2, 4] = 1
    agent = load_agent("vin-movers") if name == "vin" else model
    assert agent.predict(seen, deterministic=True)[0] == 8
    seen[5, 2, 4], seen[5, 3, 4] = 0, 1
    assert agent.predict(seen, deterministic=True)[0] == 2


def test_the_vin_acts_from_a_window_as_it_would_from_the_whole_map():
    network = load_agent("vin-movers").policy.network
    maps, states = network.planes.take_apart(observations(6, size=(38, 50), movers=200))
    for open_edges in (0, 3, 6):
        maps[:open_edges, 0, 0] = 0
        whole = plan_at(network.planner, maps, network.planes.flat(states, maps)).detach()
        assert network.cached_plans(maps, states) == pytest.approx(whole.numpy(), abs=1e-3)


def test_the_model_says_what_moves_and_keeps_that_in_its_file(model, tmp_path):
    assert "by itself, plane 4: it becomes plane 4 at (0, 1)" in model.rules().splitlines()
    assert "plane 4, wall at (0, 1): it becomes plane 6 at (0, 0)\n" in model.rules()
    assert not model.diagnosis()
    loaded, batch = load_agent(save_agent(model, tmp_path)), observations(30, size=40, movers=150)
    assert loaded.rules() == model.rules()
    # It acts from a window around the agent, and is inspected on the whole map.
    for seen, action in zip(batch, loaded.predict(batch)[0], strict=True):
        scores = model.policy.inspect(seen).scores[*np.argwhere(seen[2])[0]]
        assert scores[action] == pytest.approx(scores.max())


def test_the_model_learns_the_chances_of_wander():
    env = GridNavVecEnv(16, size=12, movers=8, wander=0.3, on_collision="stay")
    model = ModelBased(ModelPolicy, env, seed=0).learn(4000)
    seen = np.zeros((7, 9, 9), np.int8)
    seen[1, 0, 0] = seen[2, 8, 8] = seen[3, 4, 4] = 1
    first = model.policy.forecast(seen)[0]
    assert [first[0, 3, 4], first[1, 4, 5], first[3, 4, 3]] == pytest.approx(
        [0.7, 0.15, 0.15], abs=0.05
    )
    scores = evaluate(model, episodes=200)
    assert scores.success > 0.93 and scores.episode_return > scores.replanner_return + 0.1
    unknown = "shortest", "spl", "excess_length", "teacher_return", "optimal_return", "regret"
    assert all(getattr(scores, name) is None for name in unknown) and scores.collision is not None


def test_imitation_teaches_the_forecast_and_fine_tuning_leaves_it():
    model = PPO(VINPolicy, GridNavVecEnv(4, **SMALL, moves=4), n_steps=16, seed=0)
    pretrain(model, 500)
    (seen,) = observations(1, **SMALL, moves=4)
    before = model.policy.forecast(seen)
    assert ((before[0] > 0.5) == true_future(seen, 1)[0]).all()
    assert (model.learn(128).policy.forecast(seen) == before).all()


@pytest.mark.parametrize(
    ("algorithm", "policy", "rules", "options"),
    [
        (PPO, VINPolicy, {"moves": "drive", "slip": 0.1}, {"n_steps": 32}),
        (A2C, VINPolicy, {"moves": 4, "terrain": (3, "pit")}, {}),
        (A2C, VINPolicy, {}, {"policy_kwargs": {"planner": "gppn"}}),
        (DQN, VINQPolicy, {"wander": 0.2}, {"buffer_size": 100, "learning_starts": 30}),
        (SARSA, VINQPolicy, {"observation": "float"}, {}),
        (REINFORCE, VINPolicy, {"size": None, "map": np.zeros((6, 8))}, {}),
        (QActorCritic, VINPolicy, {"on_collision": "stay"}, {}),
        (MaskablePPO, MaskableVINPolicy, {}, {"n_steps": 32}),
        (RecurrentPPO, RecurrentPolicy, {"moves": "drive"}, {"n_steps": 32, "batch_size": 32}),
    ],
)
def test_every_algorithm_learns_is_stored_and_acts(algorithm, policy, rules, options, tmp_path):
    model = algorithm(policy, GridNavVecEnv(2, **SMALL | rules), seed=0, **options)
    pretrain(model, 2)
    before = torch.nn.utils.parameters_to_vector(model.policy.parameters()).clone()
    model.learn(64).save(tmp_path / "model.zip")
    assert (torch.nn.utils.parameters_to_vector(model.policy.parameters()) != before).any()
    batch = observations(20, **SMALL | rules)
    copies = load_agent(save_agent(model, tmp_path)), algorithm.load(tmp_path / "model.zip")
    for copy in copies:
        assert (
            copy.predict(batch, deterministic=True)[0]
            == model.predict(batch, deterministic=True)[0]
        ).all()
    assert evaluate(copies[0], episodes=3).replanner_success is not None


def test_from_nothing_the_rewards_train_the_forecast():
    model = A2C(VINPolicy, make(**SMALL), seed=0)
    (seen,) = observations(1, **SMALL)
    before = model.policy.forecast(seen)
    assert (model.learn(100).policy.forecast(seen) != before).any()


def test_demonstrations_keep_the_movers_and_the_pits(tmp_path):
    rules = SMALL | {"terrain": (2, "pit")}
    expert_demonstrations(10, 3, **rules).save(tmp_path / "routes.npz")
    data = Demonstrations.load(tmp_path / "routes.npz")
    assert not np.isnan(data.remaining()).any()
    assert (data.env_arguments()["movers"], data.env_arguments()["terrain"]) == (4, (1, "pit"))
    steps = np.setdiff1d(np.arange(len(data.actions)), np.cumsum(data.episode_length) - 1)
    for step, future in zip(steps, data.futures(steps, 1), strict=True):
        now, later = (list(map(tuple, data.movers[at].tolist())) for at in (step, step + 1))
        assert later == [moved(data.maps[data.step_map[step], 0], mover) for mover in now]
        assert movers_in(future[0]) == sorted(later)
        assert not meets(*map(tuple, data.positions[step : step + 2].tolist()), now, later)
    assert (data.futures(data.episode_length[:1] - 1, 2) == -1).all()
    report = pretrain(PPO(VINPolicy, make(**rules)), demonstrations=data, epochs=1)
    assert report.steps == 8 and report.held_out_error is not None
    with pytest.raises(ValueError, match="has no movers"):
        pretrain(PPO(VINPolicy, make(size=9, terrain=(2, "pit"))), demonstrations=data)
    with pytest.raises(ValueError, match="differ in their pits"):
        pretrain(PPO(VINPolicy, make(**SMALL, terrain=(2, 2))), demonstrations=data)
    firsts = np.cumsum(data.episode_length) - data.episode_length
    assert np.abs(data.movers[firsts, :, 1:] - data.positions[firsts, None]).max(axis=2).min() > 2
    risky = expert_demonstrations(10, 3, size=9, layout="maze", movers=3, wander=0.3)
    assert len(risky.episode_map) < 30 and not np.isnan(risky.remaining()).any()
    again = [expert_demonstrations(4, 2, **SMALL, wander=0.5).movers for _ in range(2)]
    assert np.array_equal(*again)


def test_given_tasks_keep_their_movers():
    drawn = evaluate("vin-movers", episodes=30)
    given = evaluate("vin-movers", observations(30, movers=20, split="test"))
    assert given.episode_return == drawn.episode_return
    assert given.optimal_return == drawn.optimal_return


def test_an_episode_is_drawn_beside_the_forecast(model):
    for agent in ("vin-movers", model):
        first, second, *_ = episode_frames(agent, size=16, movers=20)
        forecasts = [frame[40:552, 544:1056] for frame in (first, second)]
        assert (forecasts[0] != forecasts[1]).any(axis=2).mean() > 0.1


def test_the_vin_is_exported(tmp_path):
    import onnxruntime

    export_onnx("vin-movers", tmp_path / "vin.onnx", size=12)
    session, batch = (
        onnxruntime.InferenceSession(tmp_path / "vin.onnx"),
        observations(50, size=12, movers=9),
    )
    (logits,) = session.run(None, {session.get_inputs()[0].name: batch.astype(np.float32)})
    assert (logits.argmax(axis=1) == load_agent("vin-movers").predict(batch)[0]).mean() > 0.9


def test_refusals():
    with pytest.raises(ValueError, match="no known motion has 5 actions"):
        PPO(VINPolicy, MinigridPlanes(gym.make("minigrid:MiniGrid-DoorKey-5x5-v0")))
    for planner in ("converged", "hvin"):
        with pytest.raises(ValueError, match=f"the {planner} planner cannot plan among movers"):
            PPO(VINPolicy, make(**SMALL), policy_kwargs={"planner": planner})
    with pytest.raises(ValueError, match="stands still"):
        plan_route(np.zeros((9, 9)), (0, 0), (5, 5), "vin-movers")
    with pytest.raises(ValueError, match="learned with movers=20"):
        evaluate("vin-movers", movers=0)
    with pytest.raises(ValueError, match="learned with movers=0"):
        evaluate(load_agent("vin"), movers=20)


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_planners_learn_to_keep_out_of_pits(planner):
    env = GridNavVecEnv(2, size=10, terrain=("pit",))
    model = PPO(VINPolicy, env, policy_kwargs={"planner": planner}, seed=0)
    pretrain(model, 500)
    assert evaluate(model, episodes=300).success >= 0.98
    with pytest.raises(ValueError, match="mistake which"):
        evaluate(model, terrain=(3,))
