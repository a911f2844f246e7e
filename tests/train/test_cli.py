import gc
import json
import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

from agents import Demonstrations, load_agent
from agents.planners import PLANNERS
from gridnav_env.layouts import LAYOUTS
from gridnav_env.options import Options
from tests.gridnav_env.test_maps import TEXT, YAML, write
from tests.worlds import AWKWARD
from train.cli import parser as cli
from train.recipes import RECIPES


@pytest.mark.parametrize(
    ("command", "shown", "heavy"),
    [([], "compare", ("torch", "numba", "numpy")), (["train"], "--slip", ("torch", "numba"))],
)
def test_help_loads_nothing_heavy(command, shown, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "train", *command, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert shown in done.stdout and "argparse" in done.stderr
    assert not any(f" {name}\n" in done.stderr for name in heavy)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (cli._PLANNERS, PLANNERS),
        (cli._ALGORITHMS, RECIPES),
        (Options.__dataclass_fields__["layout"].metadata["help"], LAYOUTS),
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
    assert out.startswith("Imitated the demonstrated moves.")
    assert load_agent("runs/vin-ppo-1").settings.layout == "scatter"
    code, out, _ = gridnav("eval", "runs/vin-ppo-1", "--json", "--episodes", 50)
    scores = json.loads(out)
    assert scores["episodes"] == 50 and 0.8 < scores["intervals"]["success"][0] < scores["success"]
    assert gridnav("render", "runs/vin-ppo-1", "--out", "a.gif")[0] == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames > 4 and gif.width > 3 * 500
    assert gridnav("train", "--out", "runs/vin-ppo-1")[0] == 2


def test_main_leaves_its_process_as_it_was(gridnav):
    def state():
        handlers = warnings.formatwarning, signal.getsignal(signal.SIGTERM)
        return dict(os.environ), gc.get_threshold(), handlers, torch.get_num_threads()

    before = state()
    assert gridnav("eval", "vin", "--episodes", 100)[0] == 0 and state() == before
    assert gc.get_threshold()[0] < 100_000 and "GOMP_SPINCOUNT" not in os.environ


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
    assert json.loads(out) == {
        "path": path,
        "length": pytest.approx(2 + 2 * 2**0.5),
        "waypoints": [[0, 0], [0, 2], [2, 4]],
    }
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
        ("plan a.txt --world", "need a ROS map"),
        ("plan a.txt --radius -1", "radius must be"),
        ("plan a.txt --moves 4 --agent vin", "learned with moves=8"),
        ("plan a.txt --out a.jpg", "'.gif', '.png'"),
        ("eval nobody", "one of converged, converged-4"),
        ("eval a.txt", "not readable"),
        ("eval vin --episodes 0", "episodes must be"),
        ("eval vin --size 8 8 8", "size must be"),
        ("eval vin --slip lots", "invalid float value"),
        ("train --algo sac", "algo must be one of 'ppo'"),
        ("train --algo model --shaping", "shaping only misleads it"),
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


def test_a_run_begins_from_an_agent(gridnav):
    code, out, err = gridnav("train", "--from", "converged-4", "--size", 9, "--steps", 1000)
    assert code == 0 and "100.00%" in out and "imitating" not in err
    agent = load_agent("runs/converged-ppo-1")
    assert (agent.settings.moves, agent.settings.size) == (4, (9, 9))
    assert "policy_kwargs" in gridnav("train", "--from", "vin", "--no-symmetry")[2]


def test_demonstrations_from_a_fixed_map_are_scored_on_it(gridnav, tmp_path):
    write(tmp_path / "a.txt", TEXT.replace("S", ".").replace("G", "."))
    gridnav("dataset", "--map", "a.txt", "--maps", 30)
    out = gridnav("train", "--demos", "demonstrations.npz", "--algo", "none", "--epochs", 1)[1]
    assert "a fixed map of 4x5, goals of the test split; the map was trained on" in out


@pytest.mark.parametrize("name", ["unknown_025.yaml", "unknown.pgm", "grey128_wall.png"])
def test_grey_is_no_way_through_unless_it_is_said_to_be(gridnav, name):
    question = "plan", AWKWARD / name, "--start", 1, 0, "--goal", 1, 4, "--json"
    assert "no route exists" in gridnav(*question)[2]
    assert json.loads(gridnav(*question, "--unknown", "free")[1])["length"] == 4


@pytest.mark.parametrize(
    "command",
    [
        "plan a.txt --keepout k.png --out k.png",
        "plan a.txt --keepout k.yaml --out link.png",
        "plan a.txt --zones k.png --out k.png",
        "plan a.txt --agent k.png --out k.png",
        "plan costs.yaml --save-costs costs.yaml",
        "plan a.txt --keepout costs.pgm --save-costs costs.yaml",
        "render vin --map a.txt --terrain 2 --zones k.png --out k.png",
        "render vin --map . --out k.png",
    ],
)
def test_no_command_writes_over_its_input(gridnav, tmp_path, command):
    write(tmp_path / "a.txt", TEXT), write(tmp_path / "k.yaml", YAML.replace("room.png", "k.png"))
    Image.new("L", (5, 4), 255).save("k.png"), (tmp_path / "link.png").symlink_to("k.png")
    assert gridnav("plan", "a.txt", "--save-costs", "costs.yaml")[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, err = gridnav(*command.split())
    assert code == 2 and "; choose another --" in err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_plan_picks_the_agent_for_its_rules(gridnav, tmp_path):
    write(tmp_path / "a.txt", "...\nS#G")
    for flags, length in (([], 4), (["--corner-cutting"], 8**0.5), (["--moves", 4], 4)):
        assert json.loads(gridnav("plan", "a.txt", "--json", *flags)[1])["length"] == length
