import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

from agents import Demonstrations, VINPolicy, evaluate, load_agent, save_agent
from agents.planners import PLANNERS
from agents.storage.agent_files import read_tensors, write_tensors
from tests.worlds import ROOM, make, observations
from train.config import RunConfig
from train.folder import read_config
from train.recipes import build_model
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
    ],
)
def test_an_agent_comes_back_whole(tmp_path, planner, algo):
    model = build_model(RunConfig(planner, algo, env=WORLD)).learn(64)
    save_agent(model, tmp_path / "agent")
    agent, seen = load_agent(tmp_path / "agent"), observations(20, **WORLD)
    torch.testing.assert_close(agent.policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)
    assert (agent.predict(seen)[0] == model.predict(seen, deterministic=True)[0]).all()
    assert agent.settings.to_json() == model.get_env().settings.to_json()


def test_the_rules_survive_sb3s_own_save(tmp_path):
    env, options = make(size=6, corner_cutting=True, slip=0.2), {"iterations": np.int64(5)}
    PPO(VINPolicy, env, policy_kwargs=options).save(tmp_path / "model")
    agent = load_agent(save_agent(PPO.load(tmp_path / "model"), tmp_path))
    assert agent.settings.to_json() == env.unwrapped.settings.to_json()
    with pytest.raises(ValueError, match=r"use PPO\.load"):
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
    with pytest.raises(OSError, match="No space"):
        save_agent("converged", path)
    assert load_agent(path).policy.blueprint["planner"] == "vin"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "agent format 2.*upgrade gridnav"),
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


def test_run_format_1_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "run-1", tmp_path / "run")
    assert train(read_config(folder), folder, resume=True).scores.success > 0.95
    assert (
        (folder / "metrics.csv")
        .read_text()
        .startswith((FIXTURES / "run-1/metrics.csv").read_text())
    )
