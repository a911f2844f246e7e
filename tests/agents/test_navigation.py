import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from agents import Navigator, NoRouteError, plan_route
from benchmarks.real_maps import nearest_wall, spare_room
from gridnav_env.maps import read_map
from tests.gridnav_env.test_maps import YAML, write
from tests.worlds import AWKWARD, ROOM, observations, reference_distances

ROBOT = AWKWARD / "robot"
OFFICE = Path(__file__).parents[2] / "docs/examples/office.txt"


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
    assert layout == "maze" or navigator._journeys.guide._field._landmarks.shape[1] > 0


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
    with pytest.raises(NoRouteError, match=r"goal .* within the radius"):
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
    assert (pixels[15, 7], pixels[15, 15]) == (0, 100) and 0 < pixels[15, 13] < 99
    assert pixels[pixels < 100].max() == 98
    prices = (navigator.costs / navigator.costs[15, 7]).clip(max=1 + 98 / 25)
    again = Navigator(ros_hall, costs=tmp_path / "costs.yaml")
    assert (again.blocked == navigator.blocked).all()
    free = ~again.blocked
    np.testing.assert_allclose((again.costs / again.costs[15, 7])[free], prices[free], atol=0.03)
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


def ros_map(path, pixels, resolution=0.05, origin=(-1.0, 2.0, 0), more=""):
    Image.fromarray(np.uint8(pixels)).save(path.with_suffix(".png"))
    text = YAML.replace("room", path.stem).replace("0.05", str(resolution))
    return write(path, text.replace("[-1.0, 2.0, 0]", str(list(origin))) + more)


def test_the_check_of_legs_measures_a_corner():
    walls = np.zeros((9, 9), bool)
    walls[4, 4] = True
    assert nearest_wall(walls, np.array([2, 4]), np.array([4, 2]), 3) == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    ("radius", "rules"),
    [(0.2, {}), (0.45, {}), (0.45, {"corner_cutting": True}), (0.45, {"moves": "drive"})],
)
def test_every_leg_clears_a_small_radius(radius, rules):
    assert min(spare_room(Navigator(OFFICE, radius=radius, **rules), radius, 20)) > 0


@pytest.mark.parametrize("radius", [0, 0.7, 1.6, 2.5])
def test_every_leg_clears_the_radius_from_any_point(radius, tmp_path):
    walls = np.random.default_rng(0).random((50, 60)) < 0.012
    path = ros_map(tmp_path / "a.yaml", 254 * ~walls)
    assert min(spare_room(Navigator(path, radius=radius / 20, world=True), radius, 30)) > 0


def test_waypoints_pass_through_the_points_that_were_asked_for():
    navigator = Navigator(ROBOT / "room.yaml", radius=0.12, world=True)
    route = navigator.route((0.33, 0.31, 2.0), (2.02, 0.37, -1.0), via=[(1.01, 1.52)])
    first, second, last = route.waypoints
    assert first == (0.33, 0.31, pytest.approx(math.atan2(1.21, 0.68)))
    assert (second[:2], last) == ((1.01, 1.52), (2.02, 0.37, -1.0))
    assert (1.05, 1.55) in route.world_path and route.world_length == route.length * 0.1
    assert np.abs(np.diff(route.cells, axis=0)).max(axis=1).tolist() == [1] * (len(route.path) - 1)
    assert navigator.route((0.11, 1), (1, 0.11, 3)).waypoints[-1] == (1.05, 0.15, 3)
    assert [one[:2] for one in navigator.route((1.01, 1.01), (1.04, 1.02)).waypoints] == [
        (1.01, 1.01),
        (1.04, 1.02),
    ]
    values = navigator.values((2.02, 0.37))
    assert values[16, 20] == values[~navigator.blocked].max()


def test_a_goal_moves_within_the_tolerance():
    walls = np.zeros((12, 20), bool)
    walls[3:10, 10:17] = True
    walls[6, 12] = False
    for goal in ((6, 11), (6, 12)):  # In a wall, and walled in.
        assert plan_route(walls, (0, 0), goal, tolerance=3).path[-1] == (6, 9)
        with pytest.raises(NoRouteError, match="no route exists"):
            plan_route(walls, (0, 0), goal, tolerance=1.9)
    assert plan_route(walls, (0, 0), (13, 4), tolerance=2).path[-1] == (11, 4)
    route = plan_route(ROBOT / "room.yaml", (1, 1), (2.72, 1.04, 0.5), world=True, tolerance=0.2)
    assert route.waypoints[-1] == (2.55, 1.05, 0.5)


@pytest.mark.parametrize("factor", [0.01, 1])
def test_costs_multiply_each_cells(factor):
    walls = observations(1, size=21, layout="scatter", start=(1, 1), goal=(19, 19))[0, 0]
    costs = factor * np.random.default_rng(0).uniform(1, 9, walls.shape)
    cells = plan_route(walls, (1, 1), (19, 19), costs=costs).cells
    spent = np.hypot(*np.diff(cells, axis=0).T) @ costs[*cells[1:].T]
    assert spent == pytest.approx(reference_distances(walls, (19, 19), ground=costs)[1, 1], 1e-3)
    with pytest.raises(ValueError, match="numbers above 0"):
        Navigator(walls, costs=0 * costs)


@pytest.mark.parametrize("mask", ["zone.yaml", "zone_cropped.yaml"])
def test_a_mask_blocks_where_its_frame_puts_it_and_a_robot_drives_out(mask):
    navigator, expected = Navigator(ROBOT / "room.yaml", keepout=ROBOT / mask), np.zeros((20, 30))
    expected[6:14, 12:16] = expected[:, 26:] = 1
    assert (navigator.blocked == expected).all()
    assert navigator.route((9, 12), (9, 22)).path[:2] == [(9, 12), (9, 11)]


def test_a_mask_in_utm_with_colours_and_grades(tmp_path):
    room = ros_map(tmp_path / "a.yaml", np.full((9, 30), 254), 1, (500000, 5400000, 0))
    # Blue is dark by its luma and green is not, though their means are the same.
    pixels = [[(0, 0, 255), (0, 255, 0), (147, 147, 147), (255, 255, 255)]]
    mask = ros_map(tmp_path / "b.yaml", pixels, 2, (500010, 5400000, 0), "mode: scale")
    costs = Navigator(room, keepout=mask).costs
    assert costs[8, 9:18:2] / costs[0, 0] == pytest.approx([1, np.inf, 2.92, 3, 1], 1e-2)
    assert np.isinf(costs).sum() == 4
    with pytest.warns(UserWarning, match="wholly outside"):
        Navigator(ROBOT / "room.yaml", keepout=mask)


def test_a_robot_leaves_a_mask_on_the_goals_side_but_squeezes_through_no_gap():
    stripe = np.indices((9, 30))[1] // 10 == 1
    navigator = Navigator(np.zeros((9, 30)), keepout=stripe, radius=1)
    assert navigator.route((4, 11), (4, 27)).length == 16
    with pytest.raises(NoRouteError, match="keep-out mask is in the way"):
        navigator.route((4, 9), (4, 27))
    walls = hall()
    walls[17:28, 15] = True
    assert plan_route(walls, (12, 14), (20, 5), radius=2).path[2] == (12, 12)
    with pytest.raises(NoRouteError, match="too narrow for the radius 2"):
        plan_route(walls, (12, 14), (8, 24), radius=2)


def test_update_takes_a_new_origin_and_keeps_the_legend_and_the_mask(tmp_path):
    pixels = np.full((20, 30), 254)
    pixels[:, 20], pixels[:15, 10] = 205, 0
    path = ros_map(tmp_path / "a.yaml", pixels, 0.1, (0, 0, 0))
    navigator = Navigator(read_map(path, unknown="free"), world=True, keepout=ROBOT / "zone.yaml")
    before = navigator.route((0.5, 1.5), (2.5, 1.5))
    grown = np.pad(pixels, ((3, 0), (7, 0)))
    navigator.update(ros_map(path, grown, 0.1, (-0.7, 0, 1.0)))  # Nav2 ignores the yaw.
    assert navigator.route((0.5, 1.5), (2.5, 1.5)).waypoints == before.waypoints


@pytest.mark.parametrize(
    ("goal", "options", "message"),
    [
        ((2.8, 1), {}, r"goal \(2.8, 1\) m is in unexplored space"),
        ((2.5, 1), {"radius": 0.2}, "within the radius 0.2 m of unexplored space"),
        ((1, 0.1), {"radius": 0.2}, "within the radius 0.2 m of the map's edge"),
        ((1.3, 1), {"keepout": ROBOT / "zone.yaml"}, "is in the keep-out mask"),
        ((4, 1), {}, "outside the map; x runs from 0 to 3 m and y from 0 to 2 m"),
        (
            (2.1, 1),
            {"keepout": ROBOT / "zone.yaml", "radius": 0.35},
            r"from \(0.5, 1\) m to \(2.1, 1\) m: the keep-out mask is in the way, or the gaps",
        ),
    ],
)
def test_a_message_names_what_blocks(goal, options, message):
    with pytest.raises(NoRouteError, match=message):
        plan_route(ROBOT / "room.yaml", (0.5, 1), goal, world=True, **options)


def test_a_message_tells_unexplored_space_from_walls(tmp_path):
    path = ros_map(tmp_path / "a.yaml", [[254, 205, 254, 0, 254]])
    for goal, cause in (((0, 2), "unexplored space is in the way"), ((0, 4), "walls are in")):
        with pytest.raises(NoRouteError, match=cause):
            plan_route(path, (0, 0), goal)


def test_plan_takes_stops_a_yaw_a_tolerance_and_costs(gridnav):
    room = ROBOT / "room.yaml"
    assert gridnav("plan", room, "--clearance", 3, "--save-costs", "costs.yaml")[0] == 0
    question = "plan", room, "--world", "--start", 1, 1, "--goal", 2.7, 1.05, "--json"
    assert gridnav(*question, "--out", "none.png")[0] == 1
    more = "--via", 1, 1.5, "--via", 2, 1.5, "--yaw", 2, "--tolerance", 0.2, "--out", "a.png"
    points = json.loads(gridnav(*question, *more, "--costs", "costs.yaml")[1])["waypoints"]
    assert [one[:2] for one in points[1:3]] == [[1, 1.5], [2, 1.5]]
    assert points[-1] == [2.55, 1.05, 2]
