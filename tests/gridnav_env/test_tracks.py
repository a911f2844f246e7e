import numpy as np
import pytest

from gridnav_env.maps.tracks import read_tracks
from gridnav_env.maps.world import WorldFrame
from tests.gridnav_env.test_maps import HABITS, write
from tests.worlds import AWKWARD

FRAME = WorldFrame(0.1, 0, 0, 0, 20)
DRIVE = [(16.5, 2.5), (15.5, 9.5), (4.5, 19.5)]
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


def points(routes):
    (route,) = routes.values()
    return route[np.isfinite(route).all(axis=1)]


@pytest.mark.parametrize("path", sorted(AWKWARD.glob("robot/logs/*")), ids=lambda path: path.name)
def test_logs_as_tools_export_them(path):
    np.testing.assert_allclose(points(read_tracks(path, FRAME)), DRIVE)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("#timestamp, p_RS_R_x [m], p_RS_R_y [m], q_RS_x [], v_RS_R_x [m s^-1]", "{n},{x},{y},0,0"),
        ("# Time [s]    x [m]    y [m]    orientation [rad]", "{n} \t {x} \t {y} \t 0"),
        ("trackId,xVelocity,yVelocity,xCenter,yCenter", "7,0,0,{x},{y}"),
        ("id,X (mm),Y (mm)", "{n},{x}e3,{y}e3"),
        ("# The x and y of a robot\nt,x,y,goal_x", "{n},{x},{y},9"),
        ("cmd.x,cmd.y,translation.x,translation.y", "9,9,{x},{y}"),
    ],
)
def test_columns_are_known_by_their_words(tmp_path, header, row):
    drive = (0.3, 0.3), (1.0, 0.4), (2.0, 1.5)
    lines = [row.format(n=n, x=x, y=y) for n, (x, y) in enumerate(drive)]
    path = write(tmp_path / "a.csv", "\n".join([header, *lines, "3"]))  # It was cut short.
    np.testing.assert_allclose(points(read_tracks(path, FRAME)), DRIVE)


def test_columns_can_be_named(tmp_path):
    path = AWKWARD / "robot/no_header.txt"
    with pytest.raises(ValueError, match=r"4 columns with no names.*--columns"):
        read_tracks(path, FRAME)
    np.testing.assert_allclose(read_tracks(path, FRAME, ["-", "route", "x", "y"])["1"], DRIVE)
    path = write(tmp_path / "a.csv", "t,east,north,a.x,a.y,b.x,b.y\n0,0.3,0.3,0,0,0,0\n")
    with pytest.raises(ValueError, match=r"the columns are t, east, north, a.x.*--columns"):
        read_tracks(path, FRAME)
    np.testing.assert_allclose(points(read_tracks(path, FRAME, ["-", "x", "y"])), DRIVE[:1])


def test_a_header_with_a_word_too_many_is_not_misread(tmp_path):
    path = write(tmp_path / "a.txt", "# format: time tx ty tz\n0 0.3 0.3 0\n1 1.0 0.4 0\n")
    with pytest.raises(ValueError, match="line 2: expected format:, time, tx"):
        read_tracks(path, FRAME)
