import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from agents import (
    Agent,
    Demonstrations,
    GridNavVecEnv,
    ModelBased,
    QActorCritic,
    TabularQLearning,
    VINPolicy,
    evaluate,
    export_onnx,
    load_agent,
    plan_route,
    pretrain,
    save_agent,
    warm_start,
)
from agents.planners import PLANNERS
from agents.storage.agent_files import read_tensors, write_tensors
from tests.worlds import ROOM, make, observations
from train.config import RunConfig
from train.folder import read_config
from train.models import build_model
from train.runs import train

FIXTURES = Path(__file__).parents[1] / "formats"
WORLD = {"map": ROOM, "goal": (2, 4), "moves": 4, "slip": 0.1}


@pytest.mark.parametrize(
    ("planner", "algo"),
    [
        *((name, "ppo") for name in PLANNERS),
        ("vin", "dqn"),
        ("vin", "qac"),
        (None, "recurrent"),
        (None, "tabular-q"),
        (None, "model"),
    ],
)
def test_an_agent_comes_back_whole(tmp_path, planner, algo):
    model = build_model(RunConfig(planner, algo, env=WORLD)).learn(64)
    save_agent(model, tmp_path / "agent")
    agent, seen = load_agent(tmp_path / "agent"), observations(20, **WORLD)
    torch.testing.assert_close(agent.policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)
    assert (agent.predict(seen)[0] == model.predict(seen, deterministic=True)[0]).all()
    assert agent.settings.to_json() == model.get_env().settings.to_json()


def test_a_zip_becomes_an_agent_with_its_env(tmp_path):
    env, options = make(size=6, corner_cutting=True, slip=0.2), {"iterations": np.int64(5)}
    PPO(VINPolicy, env, policy_kwargs=options).save(tmp_path / "model")
    agent = load_agent(save_agent(PPO.load(tmp_path / "model", env), tmp_path))
    assert agent.settings.to_json() == env.unwrapped.settings.to_json()
    with pytest.raises(ValueError, match=r"as in PPO\.load"):
        load_agent(tmp_path / "model.zip")


def test_a_run_named_like_a_shipped_agent_is_not_mistaken_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_agent("converged", "vin")
    assert load_agent("vin").policy.blueprint["planner"] == "converged"


def test_loading_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    load_agent("vin")
    assert torch.equal(state, torch.get_rng_state())


def test_a_full_disk_leaves_the_last_file_whole(tmp_path, monkeypatch):
    path = save_agent("vin", tmp_path / "a.safetensors")

    def full(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\.safetensors"):
        save_agent("converged", path)
    assert load_agent(path).policy.blueprint["planner"] == "vin"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "agent format 4.*upgrade gridnav"),
        ({"policy": "os.system"}, "policy must be one of"),
        ({"options": {"hidden": 10**9}}, "hidden must be"),
        ({"options": {"hidden": 3}}, "size mismatch"),
    ],
)
def test_a_bad_agent_is_refused_by_name(tmp_path, change, message):
    path = save_agent("vin", tmp_path / "a.safetensors")
    weights, header = read_tensors(path)
    write_tensors(path, weights, header | change)
    with pytest.raises(ValueError, match=message):
        load_agent(path)


def test_a_pickle_is_not_an_agent(tmp_path):
    torch.save({}, tmp_path / "a.pt")
    with pytest.raises(ValueError, match="not readable as a file of save_agent"):
        load_agent(tmp_path / "a.pt")


# The files in formats/ were written by the release that brought each format. They never change.
@pytest.mark.parametrize("name", ["vin", "converged"])
def test_agent_format_1(name):
    agent = load_agent(FIXTURES / f"agent-1-{name}.safetensors")
    assert agent.settings.size == (16, 16) and evaluate(agent, episodes=100).shortest == 1


def test_demonstrations_format_1():
    data = Demonstrations.load(FIXTURES / "demonstrations-1.npz")
    assert (data.maps.shape, len(data.episode_map), data.held_out.sum()) == ((5, 2, 8, 8), 35, 1)
    assert (data.remaining() >= 1 - 1e-9).all()


@pytest.mark.parametrize(
    ("name", "expected"), [("model", 0.941), ("fog", 0.7948), ("taste", 0.947)]
)
def test_agent_format_2(name, expected):
    scores = evaluate(FIXTURES / f"agent-2-{name}.safetensors", episodes=20)
    assert scores.episode_return == pytest.approx(expected, abs=2e-3)


def test_a_model_of_format_2_keeps_its_experience(tmp_path):
    model = ModelBased.load(FIXTURES / "sb3-model.zip", GridNavVecEnv(4, size=8))
    assert evaluate(model, episodes=50).episode_return == pytest.approx(0.9608779653889467)
    model.learn(100, reset_num_timesteps=False)
    assert model.policy.model.rules.counts.sum() == 3100
    assert evaluate(model, episodes=50).shortest > 0.95


def test_agent_format_3():
    agent = load_agent(FIXTURES / "agent-3-minigrid.safetensors")
    assert agent.env_id == "MiniGrid-DoorKey-5x5-v0" and "facing door" in agent.rules()
    assert evaluate(agent, episodes=10).success == 1


def test_picture_costs_format_2():
    lawn = np.full((16, 16, 3), (40, 160, 40), np.uint8)
    lawn[:, :3] = lawn[-3:] = 150
    route = plan_route(lawn, (0, 1), (14, 15), FIXTURES / "agent-2-pictures.safetensors")
    assert route.waypoints == [(0, 1), (14, 1), (14, 15)]


def test_demonstrations_format_2():
    data = Demonstrations.load(FIXTURES / "demonstrations-2.npz")
    assert (data.moves, data.view_radius, data.hide_goal) == ("drive", 2, True)
    assert data.maps.shape == (5, 2, 7, 7) and set(data.poses) == {0, 1, 2, 3}


def test_demonstrations_format_3():
    data = Demonstrations.load(FIXTURES / "demonstrations-3.npz")
    shown = data.env_arguments()
    assert (shown["movers"], shown["wander"], shown["terrain"]) == (3, 0.25, (1, "pit"))
    assert data.movers.shape == (len(data.actions), 3, 3) and data.motion.actions == 5


@pytest.mark.parametrize("name", ["run-1", "run-2", "run-2-model", "run-3"])
def test_a_stored_run_resumes(tmp_path, name):
    folder = shutil.copytree(FIXTURES / name, tmp_path / "run")
    assert train(read_config(folder), folder, resume=True).scores.success > 0.95
    before, after = (
        (one / "metrics.csv").read_text().splitlines() for one in (FIXTURES / name, folder)
    )
    assert len(after) > len(before) and all(map(str.startswith, after, before, strict=False))


@pytest.mark.parametrize(
    ("name", "algorithm", "expected"),
    [
        ("sb3-ppo.zip", PPO, 0.8241519769259645),
        ("sb3-dqn.zip", DQN, 0.2744),
        ("sb3-qac.zip", QActorCritic, 0.9669389826944734),
        ("sb3-recurrent.zip", RecurrentPPO, 0.6624715728752537),
        ("sb3-table.zip", TabularQLearning, 0.97656913421349),
        ("agent-1-stay.safetensors", None, 0.8241519769259645),
        ("agent-1-gppn.safetensors", None, 0.8390975613382361),
        ("agent-1-fcn.safetensors", None, 0.6394531962568465),
        ("agent-1-cnn.safetensors", None, 0.6604561399819988),
    ],
)
def test_what_the_first_release_stored_scores_as_it_did(name, algorithm, expected):
    """The PPO and the "stay" agent learned when a bump still cost 1."""
    stored = algorithm.load(FIXTURES / name) if algorithm else load_agent(FIXTURES / name)
    assert evaluate(stored, episodes=100).episode_return == pytest.approx(expected, abs=2e-3)
    if algorithm:
        env = make(**Agent.of(stored).settings.arguments())
        assert algorithm.load(FIXTURES / name, env).learn(64).num_timesteps >= 64


def test_a_stored_bump_goes_with_its_rule():
    agent = load_agent(FIXTURES / "agent-1-stay.safetensors")
    assert agent.world().rules["collision_reward"] == -1
    assert load_agent("vin").world(on_collision="stay").rules["collision_reward"] == 0


def test_damaged_weights_are_refused(tmp_path):
    path = save_agent("vin", tmp_path)
    content = path.read_bytes()
    path.write_bytes(content[:-1000] + bytes(1000))
    with pytest.raises(ValueError, match=r"agent\.safetensors: it is damaged"):
        load_agent(path)


def test_a_compiled_policy_is_saved(tmp_path):
    model = PPO(VINPolicy, make(size=8))
    warm_start(model, "vin")
    model.policy.network.value_net = torch.compile(model.policy.network.value_net)
    model.policy = torch.compile(model.policy)
    assert evaluate(save_agent(model, tmp_path), episodes=20).shortest == 1


def test_an_export_holds_the_normalisation_or_is_refused(tmp_path):
    env = VecNormalize(GridNavVecEnv(8, size=6, observation="float"))
    model = PPO(VINPolicy, env, n_steps=32, n_epochs=1, seed=0).learn(256)
    export_onnx(model, tmp_path / "a.onnx")
    seen = observations(20, size=6, observation="float")
    (logits,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"observations": seen})
    theirs = model.policy.network(env.normalize_obs(seen))[0].detach()
    np.testing.assert_allclose(logits, theirs, rtol=1e-3, atol=1e-3)
    with pytest.raises(ValueError, match="would leave out VecNormalize"):
        export_onnx(save_agent(model, tmp_path), tmp_path / "b.onnx")


def test_an_agent_opens_under_any_name_and_spares_a_zip(tmp_path):
    assert load_agent(save_agent("vin", tmp_path / "a.zip")).policy.blueprint["planner"] == "vin"
    PPO(VINPolicy, make()).save(tmp_path / "a.zip")
    with pytest.raises(FileExistsError, match="zip file"):
        save_agent("vin", tmp_path / "a.zip")


def test_a_changed_k_is_saved(tmp_path):
    agent = load_agent("vin")
    agent.policy.network.planner.iterations = 3
    assert load_agent(save_agent(agent, tmp_path)).policy.network.planner.iterations == 3


@pytest.mark.parametrize(("moves", "size"), [(8, 11), ("drive", (6, 7))])
def test_onnx_makes_the_same_moves(gridnav, tmp_path, moves, size):
    source = "vin"
    if moves == "drive":
        model = PPO(VINPolicy, make(size=7, moves=moves), seed=0)
        pretrain(model, 100)
        source = save_agent(model, tmp_path / "mine")
    assert gridnav("export", source, "--size", *np.ravel(size), "--out", "a.onnx")[0] == 0
    assert str(Path(__file__).parents[2]).encode() not in (tmp_path / "a.onnx").read_bytes()
    steps = [node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node]
    assert steps.count("Loop") == steps.count("Conv") == 2  # With a border added, and without.
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    seen = observations(50, size=size, moves=moves)
    seen[::2, 0, 0] = 0  # Half of the maps have no border.
    for batch in (seen, seen[:1]):
        (logits,) = session.run(None, {"observations": batch.astype(np.float32)})
        theirs = load_agent(source).policy.network(batch)[0].detach().numpy()
        np.testing.assert_allclose(logits, theirs, rtol=1e-3, atol=1e-3)
        best = theirs[np.arange(len(batch)), logits.argmax(axis=1)]
        np.testing.assert_allclose(best, theirs.max(axis=1), atol=1e-4)  # Equal moves may swap.
    assert "only a VIN" in gridnav("export", "converged", "--out", "b.onnx")[2]
