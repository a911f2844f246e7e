import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from agents import Demonstrations, load_agent
from agents.planners import PLANNERS
from gridnav_env.layouts import LAYOUTS
from tests.gridnav_env.test_maps import TEXT, YAML, write
from train.cli import parser as cli
from train.experiments.files import NAMED
from train.recipes import RECIPES


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "train", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--planner" in done.stdout and "argparse" in done.stderr
    assert not any(name in done.stderr for name in ("torch", "numba", "numpy"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (cli._PLANNERS, PLANNERS),
        (cli._ALGORITHMS, RECIPES),
        (cli._LAYOUTS, LAYOUTS),
        (cli._EXPERIMENTS, NAMED),
    ],
)
def test_help_lists_every_name(text, names):
    assert set(text.replace(" (default)", "").split(", ")) == set(names)


def test_the_main_job(gridnav, tmp_path):
    rules = "--size", 7, 9, "--moves", 4, "--layout", "scatter"
    assert gridnav("dataset", "--maps", 100, *rules)[0] == 0
    assert Demonstrations.load("demonstrations.npz").maps.shape == (100, 2, 7, 9)
    assert gridnav("dataset", "--maps", 5)[0] == 2
    code, out, err = gridnav("train", "--demos", "demonstrations.npz", "--steps", 1000)
    assert code == 0 and "held-out action error" in out and "imitating" in err
    assert load_agent("runs/vin-ppo-1").settings.layout == "scatter"
    code, out, _ = gridnav("eval", "runs/vin-ppo-1", "--json", "--episodes", 50)
    scores = json.loads(out)
    assert scores["episodes"] == 50 and 0.8 < scores["intervals"]["success"][0] < scores["success"]
    assert gridnav("render", "runs/vin-ppo-1", "--out", "a.gif")[0] == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames > 4 and gif.width > 3 * 500
    assert gridnav("train", "--out", "runs/vin-ppo-1")[0] == 2


def test_test_maps_are_never_imitated(gridnav):
    gridnav("dataset", "--maps", 5, "--split", "test")
    assert "held out" in gridnav("train", "--demos", "demonstrations.npz")[2]


def test_scores_from_the_train_split_say_so(gridnav, tmp_path):
    write(tmp_path / "a.txt", "S.")
    code, out, _ = gridnav("train", "--map", "a.txt", "--algo", "none", "--imitation-steps", 2)
    assert code == 0 and "these scores are on train tasks" in out


def test_plan(gridnav, tmp_path):
    write(tmp_path / "a.txt", TEXT)
    code, out, _ = gridnav("plan", "a.txt", "--json", "--out", "route.png")
    assert code == 0 and (tmp_path / "route.png").exists()
    path = [[0, 0], [0, 1], [0, 2], [1, 3], [2, 4]]
    assert json.loads(out) == {"path": path, "length": pytest.approx(2 + 2 * 2**0.5)}
    assert (
        gridnav("plan", "a.txt", "--goal", 0, 2)[1]
        == "# 2 moves, 2.000 cells; row col\n0 0\n0 1\n0 2\n"
    )
    write(tmp_path / "b.txt", "S.#G")
    assert gridnav("plan", "b.txt") == (1, "", "gridnav: no route exists from (0, 0) to (0, 3)\n")


def test_plan_in_metres_with_a_radius(gridnav, tmp_path):
    pixels = np.full((20, 30), 254, np.uint8)
    pixels[:, 15] = 0
    pixels[9:12, 15] = 254  # A door 0.15 m wide.
    Image.fromarray(pixels).save(tmp_path / "room.png")
    write(tmp_path / "a.yaml", YAML)
    question = "plan", "a.yaml", "--world", "--start", -0.78, 2.22, "--goal", 0.28, 2.22, "--json"
    answer = json.loads(gridnav(*question, "--radius", 0.06)[1])
    assert answer["path"][0] == [15, 4] and [10, 15] in answer["path"]
    assert answer["world_path"][-1] == [0.275, 2.225]
    assert answer["world_length"] == pytest.approx(0.05 * answer["length"])
    assert gridnav(*question, "--radius", 0.08)[0] == 1
    assert "within the radius" in gridnav(*question, "--radius", 0.3)[2]
    assert "is the map itself" in gridnav(*question, "--out", "room.png")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plan missing.txt", "missing.txt: No such file"),
        ("plan a.txt --start 1 1", "start (1, 1) is on a wall"),
        ("plan a.txt --goal 9 0", "goal (9, 0) is outside the map"),
        ("plan a.txt --goal 0.5 0", "add --world"),
        ("plan a.txt --goal nan 0", "goal must be a number"),
        ("plan a.txt --world", "needs a ROS map"),
        ("plan a.txt --radius -1", "radius must be"),
        ("plan a.txt --moves 4", "learned with moves=8"),
        ("plan a.txt --out a.svg", "'.gif', '.png'"),
        ("eval nobody", "one of converged, vin"),
        ("eval a.txt", "not readable"),
        ("eval vin --episodes 0", "episodes must be"),
        ("eval vin --size 8 8 8", "size must be"),
        ("eval vin --slip lots", "invalid float value"),
        ("train --algo sac", "algo must be one of 'ppo'"),
        ("train --algo recurrent --planner vin", "recurrent has no planner"),
        ("train --algo tabular-q", "needs a fixed map and a fixed goal"),
        ("train --algo none --no-pretrain", "would learn nothing"),
        ("train --no-baseline", "only reinforce"),
        ("train --planner cnn --iterations 4", "cnn planner has no option 'iterations'"),
        ("train --split test", "learns on the train split"),
        ("train --resume", "no run to resume"),
        ("compare nothing", "give a TOML file or one of"),
        ("compare paper", "--data"),
    ],
)
def test_bad_input_gets_exit_2_and_one_line(gridnav, tmp_path, command, message):
    write(tmp_path / "a.txt", TEXT)
    code, out, err = gridnav(*command.split())
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]
