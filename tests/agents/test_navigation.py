import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from agents import Navigator, NoRouteError, plan_route
from gridnav_env.maps import read_map
from tests.gridnav_env.test_maps import YAML, write
from tests.worlds import ROOM, observations, reference_distances


def touched(first, second):
    """The cells whose closed squares meet a segment between two centres."""
    (r0, c0), (r1, c1) = first, second
    cells = itertools.product(
        range(min(r0, r1), max(r0, r1) + 1), range(min(c0, c1), max(c0, c1) + 1)
    )
    reach = abs(r1 - r0) + abs(c1 - c0)
    return [
        (r, c) for r, c in cells if 2 * abs((r - r0) * (c1 - c0) - (c - c0) * (r1 - r0)) <= reach
    ]


@given(seed=st.integers(0, 10**6), layout=st.sampled_from(["obstacles", "rooms", "scatter"]))
def test_waypoints_are_clear_and_none_can_be_dropped(seed, layout):
    walls, goal, start = observations(1, seed, size=(20, 27), layout=layout)[0]
    route = plan_route(walls, *(tuple(np.argwhere(one)[0]) for one in (start, goal)))
    points = route.waypoints
    assert (points[0], points[-1]) == (route.path[0], route.path[-1])
    assert not any(walls[cell] for leg in itertools.pairwise(points) for cell in touched(*leg))
    assert all(
        any(walls[cell] for cell in touched(*leg)) for leg in zip(points, points[2:], strict=False)
    )


@pytest.mark.parametrize("layout", ["maze", "rooms", "scatter"])
@pytest.mark.parametrize("moves", [4, 8])
def test_every_query_is_a_shortest_path_however_many_came_before(layout, moves):
    walls = observations(1, size=41, layout=layout)[0, 0]
    navigator, rng = Navigator(walls, moves=moves), np.random.default_rng(0)
    for goal in map(tuple, rng.choice(np.argwhere(walls == 0), 6).tolist()):
        distance = reference_distances(walls, goal, moves)
        for start in map(tuple, rng.choice(np.argwhere(walls == 0), 25).tolist()):
            if np.isinf(distance[start]):
                with pytest.raises(NoRouteError, match="no route exists"):
                    navigator.route(start, goal)
            else:
                assert navigator.route(start, goal).length == pytest.approx(distance[start])
    assert layout == "maze" or navigator._guide._field._landmarks.shape[1] > 0


def hall():
    """A wall with a narrow door straight ahead, and a wide one to the side."""
    walls = np.zeros((30, 31), bool)
    walls[:, 15] = True
    walls[7:10, 15] = walls[17:28, 15] = False
    return walls


def test_clearance_is_kept_where_there_is_room_and_crossed_where_not():
    ends = (8, 6), (8, 24)
    assert (8, 15) in plan_route(hall(), *ends).path
    careful = Navigator(hall(), radius=1, clearance=3)
    route = careful.route(*ends)
    assert careful.costs[*route.cells.T].max() == pytest.approx(careful.costs[8, 6], rel=1e-3)
    assert all(
        careful.costs[round(r), round(c)] < 3 * careful.costs[8, 6]
        for leg in itertools.pairwise(route.waypoints)
        for r, c in np.linspace(*leg, 50)
    )
    shut = np.zeros((30, 31), bool)
    shut[17:28, 15] = True
    assert (8, 15) in plan_route(hall(), *ends, radius=1, clearance=3, keepout=shut).path
    with pytest.raises(NoRouteError, match="no route exists"):
        plan_route(hall(), *ends, radius=2, keepout=shut)
    with pytest.raises(ValueError, match="need an agent that has a cost"):
        Navigator(hall(), "vin", clearance=2)


def test_a_robot_drives_out_of_a_new_obstacles_margin():
    walls = np.zeros((21, 31), bool)
    navigator = Navigator(walls, radius=3)
    assert len(navigator.route((10, 8), (10, 25)).waypoints) == 2
    walls[8:13, 10] = True
    navigator.update(walls)
    cells = navigator.route((10, 8), (10, 25)).cells
    inside = navigator.blocked[*cells.T]
    assert inside[0] and not inside[inside.argmin() :].any() and inside.sum() <= 3
    assert (cells[inside, 1] <= 8).all()
    with pytest.raises(ValueError, match=r"goal .* within the radius"):
        navigator.route((10, 25), (10, 8))
    with pytest.raises(ValueError, match="make a new Navigator"):
        navigator.update(ROOM)


@pytest.fixture
def ros_hall(tmp_path):
    Image.fromarray(np.uint8(254) * ~hall()).save(tmp_path / "room.png")
    return write(tmp_path / "hall.yaml", YAML)


@pytest.mark.parametrize("layout", ["maze", "rooms", "scatter"])
def test_each_leg_of_a_long_route_reaches_as_far_as_any_can(layout):
    walls = observations(1, size=61, layout=layout, start=(1, 1), goal=(59, 59))[0, 0]
    route = plan_route(walls, (1, 1), (59, 59))
    for first, last in itertools.pairwise(route.waypoints):
        beyond = route.path[route.path.index(last) + 1 :]
        assert all(any(walls[cell] for cell in touched(first, other)) for other in beyond[:40])


def test_waypoints_in_metres_have_a_yaw(ros_hall):
    route = plan_route(ros_hall, (-0.875, 2.125), (-0.875, 2.625), world=True, radius=0.06)
    assert route.waypoints == [(-0.875, 2.125, math.pi / 2), (-0.875, 2.625, math.pi / 2)]
    assert route.path[0] == (27, 2)


def test_costs_are_saved_as_a_ros_map(ros_hall, tmp_path):
    navigator = Navigator(ros_hall, world=True, radius=0.03, clearance=0.1)
    navigator.save_costs(tmp_path / "costs.yaml")
    saved, pixels = read_map(tmp_path / "costs.yaml"), np.array(Image.open(tmp_path / "costs.pgm"))
    assert saved.frame == navigator.grid.frame and (saved.walls == np.isinf(navigator.costs)).all()
    assert (pixels[15, 7], pixels[15, 15]) == (0, 100) and 0 < pixels[15, 13] < 100
    with pytest.raises(FileExistsError, match="is no cost map"):
        navigator.save_costs(ros_hall)


def test_plan_has_the_same_options_and_draws_a_missed_route(gridnav, ros_hall, tmp_path):
    Image.fromarray(np.uint8(255) * (np.indices((30, 31))[0] != 20)).save(tmp_path / "mask.png")
    question = "plan", ros_hall, "--start", 8, 6, "--goal", 8, 24
    assert json.loads(gridnav(*question, "--json")[1])["waypoints"] == [[8, 6], [8, 24]]
    assert (
        len(gridnav(*question, "--clearance", 3, "--waypoints", "--out", "a.png")[1].split("\n"))
        > 4
    )
    code, _, err = gridnav(*question, "--radius", 2, "--keepout", "mask.png", "--out", "b.png")
    assert code == 1 and "no route" in err
    assert all(min(Image.open(tmp_path / name).size) > 400 for name in ("a.png", "b.png"))
