import pytest
import torch
from stable_baselines3 import PPO

from agents import VINPolicy, evaluate, load_agent, save_agent
from agents.planners import PLANNERS
from tests.worlds import make, observations
from train.config import RunConfig
from train.models import build_model
from train.recipes import RECIPES
from train.runs import train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("algo", ["ppo", "a2c", "reinforce", "qac", "dqn", "sarsa"])
def test_a_recipes_auto_stays_with_the_cpu_kernels(algo, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert build_model(RunConfig(algo=algo, env={"size": 6})).device.type == "cpu"


@needs_gpu
@pytest.mark.parametrize("planner", PLANNERS)
def test_cuda_agrees_with_the_cpu(planner, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    seen, results = torch.tensor(observations(8, size=(9, 12))), []
    for device in ("cpu", "cuda"):
        options = {"policy_kwargs": {"planner": planner}, "seed": 0, "device": device}
        policy = PPO(VINPolicy, make(size=(9, 12)), **options).policy
        assert policy.device.type == device
        _, log_probs, _ = policy.evaluate_actions(seen.to(device), torch.arange(8, device=device))
        log_probs.sum().backward()
        results.append([log_probs.cpu(), policy.network.planner.log_sharpness.grad.cpu()])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@needs_gpu
@pytest.mark.parametrize(
    "algo", [name for name, recipe in RECIPES.items() if recipe.steps and not recipe.tabular]
)
def test_a_run_on_cuda(tmp_path, algo):
    world = {"size": 6, "slip": 0.1}
    result = train(
        RunConfig(algo=algo, imitation_steps=200, steps=2000, device="cuda", env=world), tmp_path
    )
    assert result.scores.success > 0.6


@needs_gpu
def test_an_agent_moves_between_devices(tmp_path):
    agent = load_agent("converged", device="cuda")
    assert evaluate(agent, size=40, episodes=20).shortest == 1
    assert evaluate(save_agent(agent, tmp_path), episodes=20).shortest == 1
