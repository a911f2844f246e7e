import csv
import json
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np
import pytest
import torch

from agents import evaluate, load_agent
from gridnav_env.settings import Settings
from tests.worlds import AWKWARD, CLIFF
from train.callbacks import BetweenUpdates, Curriculum
from train.config import RunConfig
from train.folder import RUN_FILE, Checkpoint, claim, new_folder
from train.models import build_model, discount
from train.recipes import RECIPES
from train.reports import remarks_on
from train.runs import Run, train

QUICK = {"imitation_steps": 60, "steps": 3000, "env": {"size": 8}}


def weights(folder):
    return Checkpoint.load(folder).weights


def test_a_run_leaves_its_folder_and_is_repeatable(tmp_path):
    for name, seed in (("a", 1), ("b", np.int64(1)), ("c", 2)):
        train(RunConfig(**QUICK, seed=seed), tmp_path / name)
    names = {path.name for path in (tmp_path / "a").iterdir()}
    assert names >= {"run.json", "metrics.csv", "agent.safetensors", "curve.png", "scores.json"}
    assert list((tmp_path / "a/tensorboard").glob("events.*"))
    record = json.loads((tmp_path / "a/run.json").read_text())
    assert record["config"]["seed"] == 1
    assert record["versions"]["torch"] == metadata.version("torch")
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), rtol=0, atol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "c"))


def stop_at_save(monkeypatch, count):
    save, calls = Run._save, []

    def stopping(run):
        save(run)
        calls.append(1)
        if len(calls) == count:
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "_save", stopping)


def test_resumed_imitation_ends_with_the_same_weights(tmp_path, monkeypatch):
    config = RunConfig(algo="none", imitation_steps=60, env={"size": 8})
    train(config, tmp_path / "whole")
    stop_at_save(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "parts")
    train(config, tmp_path / "parts", resume=True)
    torch.testing.assert_close(
        weights(tmp_path / "parts"), weights(tmp_path / "whole"), rtol=0, atol=0
    )


@pytest.mark.parametrize("algo", [name for name in RECIPES if name != "none"])
def test_every_algorithm_resumes(tmp_path, monkeypatch, algo):
    tabular, imitates = RECIPES[algo].tabular, RECIPES[algo].imitates
    config = RunConfig(algo=algo, steps=4000, imitation_steps=10 if imitates else None, env=CLIFF)
    stop_at_save(monkeypatch, 9 if imitates else 2)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path)
    stopped = Checkpoint.load(tmp_path).notes
    assert stopped["phase"] == "reinforcement" and stopped["step"] > 0
    train(config, tmp_path, resume=True)
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    steps = [int(row["step"]) for row in rows if row["phase"] == "reinforcement"]
    assert steps == sorted(steps) and steps.count(0) == 1 and 4000 <= steps[-1] < 6000
    assert (tmp_path / "table.png").exists() == tabular
    assert (tmp_path / "beliefs.png").exists() == (algo == "model")


def test_a_killed_run_goes_on(tmp_path, gridnav):
    command = "-m", "train", "train", "--size", "8", "--imitation-steps", "600", "--steps", "2000"
    with subprocess.Popen(
        [sys.executable, *command, "--out", "run"], stderr=subprocess.DEVNULL
    ) as process:
        while not (tmp_path / "run/checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert load_agent("run").settings.size == (8, 8)
    assert gridnav("train", "--resume", "--out", "run", "--size", "9")[0] == 2
    code, out, _ = gridnav("train", "--resume", "--out", "run")
    assert (
        code == 0
        and "success" in out
        and Checkpoint.load(tmp_path / "run").notes["phase"] == "done"
    )


def test_a_stopped_run_says_how_to_go_on(gridnav, monkeypatch):
    stop_at_save(monkeypatch, 2)
    code, _, err = gridnav("train", "--imitation-steps", 20, "--steps", 64, "--out", "my run")
    advice = err.splitlines()[-1].removeprefix("gridnav: stopped; to go on: gridnav ")
    assert code == 130 and gridnav(*shlex.split(advice))[0] == 0


def test_no_run_overwrites_or_shares_a_folder(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not empty"):
        train(RunConfig(**QUICK), tmp_path, resume=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    with (
        claim(tmp_path / "run", RUN_FILE, False),
        pytest.raises(FileExistsError, match="another run"),
    ):
        train(RunConfig(**QUICK), tmp_path / "run")


@pytest.mark.parametrize("algo", ["ppo", "dqn", "recurrent"])
def test_a_diverged_run_keeps_its_last_good_agent(tmp_path, algo):
    with pytest.raises(FloatingPointError, match=r"(?s)diverged.*last good agent"):
        train(RunConfig(**QUICK, algo=algo, learning_rate=1e30), tmp_path)
    torch.testing.assert_close(
        *(
            load_agent(tmp_path / f"{name}.safetensors").policy.state_dict()
            for name in ("agent", "imitated")
        )
    )


def test_a_newer_run_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 4}')
    with pytest.raises(ValueError, match="run format 4"):
        train(RunConfig(**QUICK), tmp_path, resume=True)


def test_the_curriculum_lets_goals_recede():
    model, distances = build_model(RunConfig(algo="a2c", pretrain=False, env={"size": 8})), []
    env = model.get_env()
    watch = BetweenUpdates(lambda: distances.append(env.settings.max_distance))
    model.learn(5000, [Curriculum(env.settings, 5000), watch])
    assert distances[:5] == [2, 2, 4, 6, None]


def test_with_no_teacher_a_fixed_start_is_left_for_the_curriculum():
    world = {"map": ["S..G"], "moves": 4}
    assert build_model(RunConfig(pretrain=False, env=world)).get_env().settings.start is None
    assert build_model(RunConfig(env=world)).get_env().settings.start == (0, 0)


def test_recipes_scale_gamma_and_pass_it_to_shaping():
    model = build_model(RunConfig(env={"size": 64, "shaping": True}))
    assert model.gamma == model.get_env().settings.shaping_gamma == 1 - 1 / 400
    assert discount(RECIPES["ppo"].horizon, Settings()) == 0.99


def test_a_run_keeps_its_best_agent_and_not_its_last(tmp_path, monkeypatch):
    review = Run._review

    def spoiling(run, losses):
        if run.notes["phase"] == "reinforcement" and run.notes["share"] > 0.5:
            run.model.policy.network.planner.read_out.free.data.zero_()
        review(run, losses)

    monkeypatch.setattr(Run, "_review", spoiling)
    assert train(RunConfig(**QUICK), tmp_path).scores.success > 0.8
    assert Checkpoint.load(tmp_path).notes["metrics"][-1]["success"] < 0.3


@pytest.mark.parametrize(
    "choices",
    [
        {"algo": "tabular-q"},
        {"algo": "tabular-sarsa"},
        {"algo": "model"},
        {"algo": "none", "imitation_steps": 600},
        {"pretrain": False, "steps": 100_000},
    ],
    ids=lambda choices: choices.get("algo", "no-pretrain"),
)
def test_recipes_learn_a_long_maze_from_its_start(tmp_path, choices):
    scores = train(RunConfig(**choices, env={"map": AWKWARD / "maze21.txt"}), tmp_path).scores
    assert (scores.success, scores.episodes, scores.unseen) == (1, 1, False)


def test_runs_that_start_together_get_folders_of_their_own(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: new_folder(tmp_path / "runs", "a"), range(16)))
    assert len(folders) == 16


def test_a_run_that_learned_nothing_says_so_and_has_early_points(gridnav, tmp_path):
    rules = "--layout", "maze", "--size", 11, "--moves", 4, "--learning-rate", 1e-9
    code, out, _ = gridnav(
        "train", "--algo", "sarsa", "--no-pretrain", "--steps", 26_000, *rules, "--out", "run"
    )
    assert (
        code == 0
        and "Warning: the agent reaches the goal in only" in out
        and "--no-pretrain" in out
    )
    rows = csv.DictReader((tmp_path / "run/metrics.csv").read_text().splitlines())
    assert sum(int(row["step"]) < 2600 for row in rows) == 4


def test_gamma_holds_for_a_model_that_begins_from_another(tmp_path):
    train(RunConfig(algo="model", steps=200, env={"size": 6}), tmp_path)
    config = RunConfig.inheriting(initial=tmp_path, gamma=0.5)
    assert Run(config, progress=False).model.policy.blueprint["gamma"] == 0.5


def test_a_useless_run_first_suspects_what_its_user_changed():
    scores = evaluate(np.zeros(6), map=["S..", ".#G"], moves=4)
    (own,), (converged,) = (
        remarks_on(scores, RunConfig(**choices))
        for choices in ({"algo": "dqn", "gamma": 0}, {"planner": "converged"})
    )
    assert "; try the default --gamma, or " in own and "--epsilon" not in own
    assert "--planner converged" in own and converged.endswith("give it more --imitation-steps")


def test_gamma_and_epsilon_reach_the_algorithm():
    env = {"map": ["S..G"]}
    sarsa = build_model(RunConfig(algo="tabular-sarsa", gamma=0.5, epsilon=0.3, env=env))
    assert (sarsa.gamma, sarsa.exploration[:2]) == (0.5, (0.3, 0.3))
    assert build_model(RunConfig(algo="dqn", epsilon=0, env=env)).exploration_final_eps == 0
    model = build_model(RunConfig(algo="model", gamma=0.9, epsilon=0.2))
    assert (model.policy.blueprint["gamma"], model.epsilon) == (0.9, 0.2)
    with pytest.raises(ValueError, match="drop epsilon"):
        RunConfig(epsilon=0.1)
