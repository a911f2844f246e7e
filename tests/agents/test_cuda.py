import pytest
import torch
from stable_baselines3 import PPO

from agents import VINPolicy, evaluate, load_agent, plan_route, pretrain, save_agent
from agents.layers import ValueIteration, distance, distance_map, value_iteration
from agents.planners import PLANNERS
from benchmarks.tastes import TASTES, demonstrate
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
        noise = torch.Generator().manual_seed(0)  # An untrained VIN takes no notice of the goal.
        for weight in policy.parameters():
            weight.data += 0.02 * torch.randn(weight.shape, generator=noise).to(device)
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
    imitation = 200 if RECIPES[algo].imitates else None
    config = RunConfig(algo=algo, imitation_steps=imitation, steps=2000, device="cuda", env=world)
    result = train(config, tmp_path)
    assert result.scores.success > 0.6


@needs_gpu
def test_an_agent_moves_between_devices(tmp_path):
    agent = load_agent("converged", device="cuda")
    assert evaluate(agent, size=40, episodes=20).shortest == 1
    assert evaluate(save_agent(agent, tmp_path), episodes=20).shortest == 1


@needs_gpu
@pytest.mark.parametrize("seconds", [1e-12, 1e3], ids=["definition", "kernel"])
def test_layers_agree_by_either_way(seconds, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(distance, "_GPU_SECONDS_A_SWEEP", seconds)
    monkeypatch.setattr(value_iteration, "_GPU_SECONDS_A_STEP", seconds)
    costs, layer, results = torch.rand(3, 9, 12) + 0.1, ValueIteration(iterations=6), []
    for device in ("cpu", "cuda"):
        given, goal = costs.to(device).detach().requires_grad_(), (costs > 1.08).to(device)
        goal[:, 0, 0] = True
        outputs = distance_map(given, goal), layer.to(device)(given[:, None])
        assert all(one.device.type == device for one in outputs)
        slopes = [torch.autograd.grad(one.sum(), given)[0] for one in outputs]
        results.append([one.cpu() for one in (*outputs, *slopes)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@needs_gpu
@pytest.mark.parametrize("world", [{}, {"view_radius": 3}, {"view_radius": 2, "hide_goal": True}])
def test_contexts_learn_on_cuda(world):
    options = {"policy_kwargs": {"planner": "converged"}, "seed": 0, "device": "cuda"}
    model = PPO(VINPolicy, make(size=12, **world), **options)
    shown = None if world else demonstrate(TASTES["right"], 200, size=12)
    pretrain(model, 400, demonstrations=shown)
    assert evaluate(model, episodes=30).success > 0.9
    assert world or plan_route(["S..", "##.", "G.."], agent=model).path[-1] == (2, 0)
