import json

import numpy as np
import pytest
from PIL import Image
from stable_baselines3 import PPO

from agents import (
    Navigator,
    VINPolicy,
    evaluate,
    learn_costs,
    load_agent,
    plan_route,
    pretrain,
    save_agent,
    warm_start,
)
from agents.costs import learning
from agents.costs.folders import read_folder
from agents.costs.places import clean
from agents.costs.route_loss import route_distance
from benchmarks.tastes import TASTES, demonstrate, excess
from gridnav_env.maps.tracks import read_tracks
from gridnav_env.maps.world import WorldFrame
from tests.gridnav_env.test_maps import HABITS, YAML, write
from tests.worlds import make, observations


def test_a_taste_is_learned_kept_and_loses_no_route(gridnav):
    demonstrate(TASTES["right"], 400, size=12).save("demos.npz")
    flags = "--planner", "converged", "--demos", "demos.npz", "--imitation-steps", 600
    code, out, _ = gridnav("train", *flags, "--steps", 2000, "--out", "run")
    assert code == 0 and "Learned the demonstrator's taste" in out
    walls = observations(1, size=60, layout="rooms", density=0.2)[0, 0] != 0
    assert (
        excess("run", TASTES["right"], walls) < 0.03 < 0.08 < excess(None, TASTES["right"], walls)
    )
    assert evaluate("run", layout="mixed", size=31, episodes=50).success == 1
    model = PPO(
        VINPolicy,
        make(size=12),
        policy_kwargs={"planner": "converged"},
        learning_rate=0.1,
        n_steps=64,
    )
    warm_start(model, "run")
    model.learn(256).save("model")
    assert (Navigator(walls, PPO.load("model")).costs == Navigator(walls, "run").costs).all()


def test_a_whim_is_said_not_to_be_learned():
    rng = np.random.default_rng(0)
    data = demonstrate(lambda planes: rng.uniform(1, 9, (8, *planes.shape[1:])), 150, size=12)
    model = PPO(VINPolicy, make(size=12), policy_kwargs={"planner": "converged"}, seed=0)
    following = pretrain(model, 300, demonstrations=data).following
    assert not following.learned and "Has NOT learned" in str(following)


def lawn(rng):
    """A grey path that arches over green, and noisy walks along it, with pauses."""
    cols = np.arange(60)
    middle = 32 - rng.uniform(14, 24) * np.sin(np.pi * cols / 59)
    path = np.abs(np.arange(40)[:, None] - middle) < 3
    photo = np.where(path[..., None], (170, 165, 160), (60, 130, 50)) + rng.normal(
        0, 8, (40, 60, 3)
    )
    samples = [np.sort([0, *rng.integers(60, size=40), 59]) for _ in range(4)]
    walks = [np.c_[middle[at], at] + rng.normal(0, 0.6, (42, 2)) for at in samples]
    return photo.astype(np.uint8), walks


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(learning, "_NET_STEPS", 120)
    monkeypatch.setattr(learning, "_MEMORY_STEPS", 8)


def test_costs_from_photos_carry_over_to_a_new_one(quickly, gridnav, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "walks"
    folder.mkdir()
    for name in "abc":
        photo, walks = lawn(rng)
        Image.fromarray(photo).save(folder / f"{name}.png")
        lines = [f"{n},{row},{col}" for n, walk in enumerate(walks) for row, col in walk]
        write(
            folder / f"{name}.csv", "\n".join(["route,row,col", *lines, "far,900,1", "far,900,9"])
        )
    with pytest.warns(UserWarning, match=r"\.csv: route far is off its map"):
        code, out, _ = gridnav("learn", folder, "--out", "costs.safetensors")
    assert (
        code == 0 and "12 routes on 3 pictures" in out and (tmp_path / "costs-costs.png").exists()
    )
    photo, (walk, *_) = lawn(rng)
    Image.fromarray(photo).save("new.png")
    question = "new.png", "--agent", "costs.safetensors", "--start", 32, 0, "--goal", 32, 59
    path = np.array(json.loads(gridnav("plan", *question, "--json", "--out", "a.png")[1])["path"])
    assert route_distance(path, walk) < 2.5 and np.abs(np.diff(path, axis=0)).max() == 1
    assert np.array_equal(plan_route(photo, (32, 0), (32, 59), "costs.safetensors").cells, path)
    assert "no episodes" in gridnav("eval", "costs.safetensors")[2]


def test_a_place_is_remembered_and_its_walls_stay_walls(quickly, tmp_path):
    walls = np.zeros((40, 60), bool)
    walls[:34, 45] = True
    Image.fromarray(np.uint8(254) * ~walls).save(tmp_path / "room.png")
    ros = write(tmp_path / "room.yaml", YAML)
    habit = np.array([(20, 3), (8, 20), (20, 38), (33.4, 45), (36, 47), (20, 55)])
    agent = load_agent(save_agent(learn_costs([ros], [[habit] * 3]), tmp_path / "agent"))
    route = plan_route(ros, (20, 3), (20, 55), agent)
    assert not walls[*route.cells.T].any() and route.cells[route.cells[:, 1] == 20, 0].min() < 13


TRACKS = "route,row,col\n7,1.5,2\n8,3,4\n7,5,6\n"


@pytest.mark.parametrize(
    "text",
    [
        *(habit(TRACKS) for habit in HABITS.values()),
        "Col;ROUTE;Time; Row\n2;7;0;1,5\n4;8;1;3\n6;7;2;5\n;;;\n",
        'Walks, Tuesday\n\n"route"\t"row"\t"col"\n7\t1.5\t2\n8\t3\t4\n7\t5\t6\n',
        TRACKS.replace(",", "  "),
    ],
)
def test_tracks_as_people_save_them(tmp_path, text):
    found = read_tracks(write(tmp_path / "a.csv", text), None)
    assert {name: one.tolist() for name, one in found.items()} == {
        "7": [[1.5, 2], [5, 6]],
        "8": [[3, 4]],
    }


def test_tracks_in_metres(tmp_path):
    path = write(tmp_path / "a.csv", "route,x,y\n0,-0.975,2.025\n")
    np.testing.assert_allclose(
        read_tracks(path, WorldFrame(0.05, -1, 2, 0, 10))["0"], [[9, 0]], atol=1e-9
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("route,x,y\n0,1,1\n", "need a ROS map"),
        ("0,1,1\n", "no header names"),
        ("route,row,col\n0,1,5,2\n", "line 2: expected route, row, col"),
        ("route,row,col\n0,one,2\n", "line 2: expected a number"),
        ("route,row,col\n0,99,99\n0,99,90\n", "no route is left"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*off its map")
def test_bad_tracks_name_their_cause(tmp_path, text, message):
    Image.new("RGB", (9, 9), "green").save(tmp_path / "a.png")
    write(tmp_path / "a.csv", text)
    with pytest.raises(ValueError, match=message):
        clean(read_folder(tmp_path))
