import json
import sys

import gymnasium as gym
import pytest
from PIL import Image

from agents import load_agent
from train import runs
from train.cli import main
from train.config import RunConfig

TASK = "MiniGrid-DoorKey-5x5-v0"
MODULE = """
import gymnasium
gymnasium.register("Mine-v0", "benchmarks.changing_worlds:Ice")
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_world.py").write_text(MODULE)
    yield tmp_path
    forget_mine()


@pytest.fixture
def one_episode(monkeypatch):
    """A run is scored on one episode, since an agent that knows nothing plays each to its limit."""
    score = runs.Run._score
    monkeypatch.setattr(
        runs.Run, "_score", lambda run, agent, split, _: score(run, agent, split, 5)
    )


def forget_mine():
    gym.registry.pop("Mine-v0", None)
    sys.modules.pop("my_world", None)


def gridnav(line):
    return main(line.split())


def test_a_run_is_stopped_resumed_scored_and_drawn(here, capsys, monkeypatch):
    def stop_midway(self, phase):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(runs.Run, "_enter", stop_midway)
        assert gridnav(f"train --algo model --env {TASK} --steps 1500 --out run") == 130
    assert gridnav("train --resume --out run") == 0
    printed = capsys.readouterr().out
    assert "left: it turns left" in printed and "Warning" not in printed
    assert (here / "run/rules.txt").read_text().strip() == load_agent("run").rules()
    assert json.loads((here / "run/scores.json").read_text())["success"] == 1

    for other in ("", "--env MiniGrid-DoorKey-8x8-v0"):
        assert gridnav(f"eval run --episodes 5 --json {other}") == 0
        scores = json.loads(capsys.readouterr().out)
        assert scores["success"] == 1 and (other or TASK).split()[-1] in scores["scored"]
    assert gridnav("render run --out run.gif") == 0 and Image.open("run.gif").n_frames > 5

    assert gridnav("train --from run --steps 100 --out further") == 0
    further = load_agent("further")
    assert further.env_id == TASK and further.policy.model.rules.counts.sum() > 1000


def test_a_module_is_imported_only_when_the_user_names_it(here, one_episode, capsys):
    assert gridnav("train --env my_world:Mine-v0 --steps 5 --out run") == 0
    record = json.loads((here / "run/run.json").read_text())
    assert record["config"]["env_id"] == "Mine-v0"
    record["config"]["env_id"] = "my_world:Mine-v0"
    (here / "run/run.json").write_text(json.dumps(record))
    for line in ("eval run --episodes 1", "render run --out a.png", "train --resume --out run"):
        forget_mine()
        assert gridnav(line) == 2 and "--env MODULE:Mine-v0" in capsys.readouterr().err
        assert gridnav(f"{line} --env my_world:Mine-v0") == 0


def test_a_run_that_learned_nothing_says_so(here, one_episode, capsys):
    line = "train --env MiniGrid-KeyCorridorS3R1-v0 --steps 3 --out run"
    assert gridnav(line) == 0 and "never been rewarded" in capsys.readouterr().out
    assert "never been rewarded" in (here / "run/scores.json").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"--env {TASK} --algo ppo", "only algo model"),
        (f"--env {TASK} --size 9", "none of GridNav's arguments"),
        ("--env CartPole-v1", "image (V, V, 3) and direction"),
        ("--env MiniGrid-Nothing-v0", "cannot make the env"),
        ("--env no_such_module:Mine-v0", "importing no_such_module failed"),
    ],
)
def test_what_cannot_work_is_refused_before_a_file_is_written(here, capsys, flags, message):
    assert gridnav(f"train {flags} --out run") == 2
    assert message in capsys.readouterr().err and not (here / "run").exists()


def test_an_experiment_takes_an_env_and_its_module(here):
    (here / "mine.toml").write_text(
        'seeds = 1\n[common]\nalgo = "model"\nsteps = 1500\ntest = { episodes = 10 }\n'
        '[variants]\nice = { env_id = "my_world:Mine-v0" }\n'
    )
    assert gridnav("compare mine.toml --out result") == 0
    assert "| ice | 100.00 (1 seed) |" in (here / "result/table.md").read_text()


def test_gridnavs_own_id_is_no_other_env():
    config = RunConfig.inheriting(initial="converged-4", env_id="GridNav-v0")
    assert (config.env_id, config.algo, config.settings.moves) == (None, "ppo", 4)
