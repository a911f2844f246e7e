"""Stock tools, unchanged."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import TRPO, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize, VecVideoRecorder

from agents import GridNavVecEnv, VINPolicy, VINQPolicy, evaluate, load_agent, pretrain
from tests.worlds import ROOM, make, observations


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_subprocess_workers(method):
    load_agent("vin").predict(observations(64))  # Threads have run before the fork.
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": method}}
    env = make_vec_env("gridnav_env:GridNav-v0", 2, seed=4, **options)
    assert (env.reset() == observations(2, seed=4)).all()
    model = A2C(VINPolicy, env)
    pretrain(model, 2)
    assert model.learn(40).num_timesteps == 40
    env.close()


def test_gymnasiums_async_env_and_statistics():
    returns = []
    for mode in ("async", "vector_entry_point"):
        env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("GridNav-v0", 2, mode))
        env.reset(seed=0)
        for _ in range(40):
            env.step(np.array([0, 3]))
        returns.append(list(env.return_queue))
        env.close()
    assert returns[0] == returns[1] and len(returns[0]) > 4


def test_callbacks_and_reward_normalisation(tmp_path):
    env, held_out = (
        VecNormalize(GridNavVecEnv(4, size=8, split=split), norm_obs=False)
        for split in ("train", "validation")
    )
    model = PPO(VINPolicy, env, n_steps=32, n_epochs=1, seed=0)
    pretrain(model, 200)
    scoring = EvalCallback(held_out, eval_freq=32, n_eval_episodes=20, log_path=tmp_path, verbose=0)
    model.learn(256, [scoring, CheckpointCallback(64, str(tmp_path))])
    assert np.load(tmp_path / "evaluations.npz")["successes"].mean() > 0.9
    assert (
        evaluate_policy(
            PPO.load(tmp_path / "rl_model_256_steps.zip"), GridNavVecEnv(4, size=8), 40
        )[0]
        > 0.8
    )


@pytest.mark.parametrize(
    ("algorithm", "policy", "options"),
    [(PPO, VINPolicy, {}), (DQN, VINQPolicy, {"buffer_size": 10})],
)
def test_sb3s_save_and_load_in_a_new_process(tmp_path, algorithm, policy, options):
    model, seen = (
        algorithm(policy, make(), policy_kwargs={"iterations": 7}, **options),
        observations(20),
    )
    pretrain(model, 200)
    model.save(tmp_path / "model")
    np.save(tmp_path / "seen.npy", seen)
    code = (
        f"import numpy; from stable_baselines3 import {algorithm.__name__} as A;"
        "model = A.load('model');"
        "print(model.predict(numpy.load('seen.npy'), deterministic=True)[0].tolist());"
        "print(model.policy.optimizer.param_groups[0]['eps'])"
    )
    (tmp_path / "train.py").write_text("raise SystemExit('agents must not import train')")
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    epsilon = model.policy.optimizer.param_groups[0]["eps"]
    assert out == f"{model.predict(seen, deterministic=True)[0].tolist()}\n{epsilon}\n"
    assert epsilon > 1e-4
    model.policy.save(tmp_path / "policy")
    assert policy.load(tmp_path / "policy").blueprint["iterations"] == 7


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_trpo_moves_the_planner(planner):
    model = TRPO(
        VINPolicy, GridNavVecEnv(16, size=7), n_steps=16, policy_kwargs={"planner": planner}, seed=0
    )
    weights = list(model.policy.network.planner.parameters())
    before = [weight.detach().clone() for weight in weights]
    model.learn(1024)
    assert (
        sum(not torch.equal(*pair) for pair in zip(before, weights, strict=True))
        >= len(weights) - 1
    )


@pytest.mark.parametrize("build", [make, lambda: GridNavVecEnv(4)])
def test_maskable_ppo_never_collides(build):
    model = MaskablePPO("MlpPolicy", build(), n_steps=128, n_epochs=1, seed=0).learn(128)
    assert model.rollout_buffer.rewards.min() > -1
    assert evaluate(model, episodes=20).collision == 0


def test_an_mlp_learns_one_map():
    model = PPO(
        "MlpPolicy",
        GridNavVecEnv(16, map=ROOM, goal=(2, 4)),
        n_steps=32,
        learning_rate=0.003,
        seed=0,
    )
    assert evaluate(model.learn(20_000), episodes=50).success > 0.9


def test_video_recorders(tmp_path):
    env = gym.wrappers.RecordVideo(make(size=8, render_mode="rgb_array"), str(tmp_path / "gym"))
    env.reset(seed=0), env.step(0), env.close()
    batch = GridNavVecEnv(2, size=8, render_mode="rgb_array")
    recorder = VecVideoRecorder(
        batch, str(tmp_path / "sb3"), lambda step: step == 0, video_length=3
    )
    recorder.reset(), recorder.step(np.array([0, 1])), recorder.close()
    assert [path.stat().st_size > 1000 for path in tmp_path.glob("*/*.mp4")] == [True, True]
