"""Each engine once, briefly."""

import subprocess
import sys
from pathlib import Path

from stable_baselines3 import PPO

from agents import ModelBased, ModelPolicy, VINPolicy, evaluate, plan_route, save_agent
from tests.worlds import make


def test_a_run_learns_and_is_drawn(gridnav, tmp_path):
    flags = "--size", 8, "--imitation-steps", 300, "--steps", 2000
    assert gridnav("train", *flags, "--out", "run")[0] == 0
    assert evaluate("run", episodes=100).success > 0.95
    assert gridnav("render", "run", "--episodes", 1, "--out", "a.gif")[0] == 0
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")


def test_a_model_learns_and_is_stored(tmp_path):
    model = ModelBased(ModelPolicy, make(size=8), seed=0).learn(3000)
    assert evaluate(save_agent(model, tmp_path), episodes=100).success == 1


def test_shipped_agents_plan():
    assert plan_route(["S..", "##.", "G.."]).length == 6
    assert evaluate("converged", view_radius=4, episodes=20).success == 1


def test_a_released_agent_opens():
    stored = Path(__file__).parent / "formats/agent-1-vin.safetensors"
    assert evaluate(stored, episodes=50).shortest == 1


def test_stock_ppo_saves_and_loads(tmp_path):
    PPO(VINPolicy, make(size=8), n_steps=64).learn(64).save(tmp_path / "model")
    assert isinstance(PPO.load(tmp_path / "model").policy, VINPolicy)


def test_tensorboard_starts():
    command = sys.executable, "-m", "tensorboard.main", "--help"
    assert b"--logdir" in subprocess.run(command, capture_output=True).stdout
