import math
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.io import savemat

from gridnav_env.maps import read_map
from gridnav_env.maps.task_files import read_tasks
from gridnav_env.maps.world import WorldFrame, wall_gaps
from tests.worlds import AWKWARD, ROOM, cell_of, drawn, make, reference_distances

TEXT = "S....\n.#...\n....G\n...#.\n"
MOVINGAI = "type octile\nheight 4\nwidth 5\nmap\n.G...\n.@.S.\n.....\n...T."
YAML = (
    "image: room.png\nresolution: 0.05\norigin: [-1.0, 2.0, 0]\nnegate: 0\n"
    "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
)
SCENARIO = "version 1\n0\tmaps/x/room.map\t5\t4\t0\t0\t4\t2\t4.82842712\n"
GREY = np.where(ROOM, 0, 254).astype(np.uint8)
HABITS = {
    "clean": lambda text: text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n") + "\n\n",
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
}


def write(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_files_as_people_save_them(tmp_path, habit):
    folder = tmp_path / "mes cartes é"
    folder.mkdir()
    Image.fromarray(GREY).save(folder / "room.png")
    for name, text in {"a.TXT": TEXT, "room.map": MOVINGAI, "a.Yaml": YAML}.items():
        assert (read_map(write(folder / name, habit(text))).walls == ROOM).all()
    (task,) = read_tasks(write(folder / "a.SCEN", habit(SCENARIO))).tasks
    assert task[1:4] == ((0, 0), (2, 4), 4.82842712) and (task.walls == ROOM).all()


def test_a_text_map_supplies_start_and_goal(tmp_path):
    path = write(tmp_path / "a.txt", TEXT)
    assert [cell_of(plane) for plane in make(map=path).reset()[0][1:]] == [(2, 4), (0, 0)]
    assert cell_of(make(map=str(path), goal=(3, 0)).reset()[0][1]) == (3, 0)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *[
            ("a.png", Image.fromarray(GREY).convert(mode))
            for mode in ("L", "P", "RGB", "RGBA", "LA")
        ],
        ("a.png", Image.fromarray(~ROOM)),
        ("a.png", Image.fromarray(np.where(ROOM, 9000, 60000).astype(np.uint16))),
        ("a.pgm", Image.fromarray(np.where(ROOM, 9000, 60000).astype(np.uint16))),
        ("a.png", Image.fromarray(np.dstack([np.zeros_like(GREY)] * 3 + [255 - GREY]))),
        ("a.BMP", Image.fromarray(GREY)),
        ("a.gif", Image.fromarray(GREY)),
    ],
)
def test_images(tmp_path, name, image):
    image.save(tmp_path / name)
    assert (read_map(tmp_path / name).walls == ROOM).all()


@pytest.mark.parametrize("array", [ROOM, ROOM * 7.5, np.asfortranarray(ROOM * -1)])
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert (read_map(tmp_path / "a.npy").walls == ROOM).all()


@pytest.mark.parametrize(
    ("edit", "walls"),
    [
        (("", ""), [1, 1, 1, 0, 1]),
        (("0.196", "0.25"), [1, 1, 1, 0, 1]),
        (("0.196", "0.62"), [1, 0, 1, 0, 1]),
        (("negate: 0", "negate: true"), [0, 1, 1, 1, 1]),
        (("negate: 0", "negate: 0\nmode: scale"), [1, 1, 1, 0, 1]),
        (("negate: 0", "negate: 0\nmode: raw"), [0, 1, 1, 1, 1]),
        (("0.05", "5e-2"), [1, 1, 1, 0, 1]),
    ],
)
def test_ros_occupancy(tmp_path, edit, walls):
    pixels = np.array([[[0, 255], [100, 255], [205, 255], [254, 255], [254, 200]]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "room.png")
    found = read_map(write(tmp_path / "a.yaml", YAML.replace(*edit)))
    assert found.walls[0].tolist() == walls
    assert found.frame == (0.05, -1, 2, 0, 1)


def test_world_frame():
    frame = WorldFrame(0.05, -1, 2, 0, rows=10)
    assert frame.cell_at(-1, 2) == (9, 0) and frame.cell_at(-0.85, 2.49) == (0, 3)
    assert frame.centre_of(9, 0) == (-0.975, 2.025)
    turned = WorldFrame(1, 0, 0, math.pi / 2, rows=10)
    assert turned.centre_of(9, 2) == (2.5, 0.5) and turned.cell_at(2.5, 0.5) == (9, 2)  # As Nav2.


@pytest.mark.parametrize("radius", [0.4, 0.5, 0.8, 1.6, 3.2])
def test_inflation_keeps_a_disc_clear_of_every_wall(radius):
    walls = np.random.default_rng(0).random((300, 12)) < 0.01
    solid = np.argwhere(np.pad(walls, 1, constant_values=True)) - 1
    gaps = np.abs(np.argwhere(np.ones_like(walls))[:, None] - solid).clip(0.5) - 0.5
    touching = np.hypot(*gaps.T).min(axis=0).reshape(walls.shape) <= radius
    assert ((wall_gaps(walls, radius) <= radius) == touching).all()


def png_that_claims(side):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "...\n\n..\n", "line 3 has 2 cells; every row must have 3"),
        ("a.txt", "...\n.x.\n", "line 2, column 2: unknown character 'x'"),
        ("a.csv", "x,y\n0,1\n", "line 1, column 1: unknown character 'x'"),
        ("a.csv", "map 1,\n0,1\n", "line 1, cell 1: .*remove any title"),
        ("a.txt", "", "is empty"),
        ("a.txt", "\n \n", "no rows"),
        ("a.txt", "." * 9000, "past the limits"),
        ("a.txt", TEXT.encode("utf-16"), "save it as UTF-8"),
        ("a.map", MOVINGAI.replace("octile", "octile-corner"), "'octile-corner'"),
        ("a.map", MOVINGAI.replace("height 4", "height 5"), "height 5, but the map has 4 rows"),
        ("a.map", MOVINGAI.replace("height 4", "height 999999999"), "past the limits"),
        ("a.map", MOVINGAI.replace("width 5", "width five"), "width must be a whole number"),
        ("a.map", TEXT, "belongs in a .txt"),
        ("a.yaml", YAML.replace("resolution: 0.05\n", ""), "resolution is missing"),
        ("a.yaml", YAML.replace("0.05", "0,05"), "resolution must be a number"),
        ("a.yaml", YAML.replace("0.05", "nan"), "resolution must be a number"),
        ("a.yaml", YAML, "room.png does not exist"),
        ("a.yaml", YAML.replace("room.png", "!!python/object/apply:os.getcwd []"), "single value"),
        ("a.yaml", "[" * 5000, "not readable as YAML"),
        ("a.png", "no picture", "not readable as an image"),
        ("a.png", png_that_claims(9000), "past the limits"),
        ("a.png", png_that_claims(10**6), "exceeds limit"),
        ("a.npy", "no array", "not readable as a .npy"),
        ("a.doc", TEXT, "use .map, .txt"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_broken_map_names_its_file_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read_map(tmp_path / name)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]], object))
    with pytest.raises(ValueError, match="not readable"):
        read_map(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("version 1", "version 2"), "line 1: expected 'version 1'"),
        (("\t4.82842712", ""), "line 2: expected bucket"),
        (("0\t0\t4", "1\t1\t4"), "no task; 1 lines stand on a wall"),
        (("5\t4", "6\t4"), "line 2: the task is for a 4x6 map"),
        (("room", "hall"), "hall.map is not beside it"),
    ],
)
def test_a_broken_scenario_names_its_line(tmp_path, edit, message):
    write(tmp_path / "room.map", MOVINGAI)
    with pytest.raises(ValueError, match=message):
        read_tasks(write(tmp_path / "a.scen", SCENARIO.replace(*edit)))


def write_paper_file(path, walls, route, compress=True):
    routes = np.empty((1, 1), object)
    routes[0, 0] = np.array(route, np.uint8) + 1
    images = (~walls).T.reshape(1, -1).astype(np.uint8)
    savemat(path, {"all_im_data": images, "all_states_xy": routes}, do_compression=compress)
    return path


def test_the_papers_files(tmp_path):
    walls = np.zeros((4, 4), bool)
    walls[0, 1] = True
    tasks, rules, _ = read_tasks(
        write_paper_file(tmp_path / "a.mat", walls, [(0, 0), (1, 1), (1, 2)])
    )
    assert (tasks[0].walls == walls).all() and rules["corner_cutting"]
    assert tasks[0][1:] == ((0, 0), (1, 2), pytest.approx(1 + math.sqrt(2)), 4)


def test_no_damaged_byte_of_a_matlab_file_crashes_the_reader(tmp_path):
    """Fuzzing found that an unknown type code makes scipy's reader fault."""
    path = write_paper_file(tmp_path / "a.mat", np.zeros((3, 3), bool), [(0, 0), (1, 1)], False)
    clean, refusals = path.read_bytes(), 0
    for at in range(124, len(clean)):
        path.write_bytes(clean[:at] + b"\xc8" + clean[at + 1 :])
        try:
            assert read_tasks(path).tasks[0].walls.shape == (3, 3)
        except ValueError:
            refusals += 1
    assert refusals > 50


@given(walls=arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_any_text_map_reads_back(tmp_path_factory, walls):
    text = "\n".join("".join(row) for row in np.where(walls, "#", "."))
    assert np.array_equal(
        read_map(write(tmp_path_factory.mktemp("m") / "a.txt", text)).walls, walls
    )


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", TEXT), ("a.map", MOVINGAI), ("a.yaml", YAML), ("a.scen", SCENARIO)]
)
@given(at=st.integers(0, 100), cut=st.integers(0, 3), noise=st.binary(max_size=4))
def test_damage_gives_a_result_or_a_named_error(tmp_path_factory, name, text, at, cut, noise):
    folder, data = tmp_path_factory.mktemp("m"), text.encode()
    write(folder / "room.map", MOVINGAI)
    Image.fromarray(GREY).save(folder / "room.png")
    (folder / name).write_bytes(data[: at % len(data)] + noise + data[at % len(data) + cut :])
    try:
        found = read_tasks(folder / name).tasks[0] if name == "a.scen" else read_map(folder / name)
    except ValueError as error:
        assert str(error).startswith(str(folder / name))
    else:
        assert found.walls.dtype == bool and found.walls.ndim == 2


def test_a_turned_tiff_is_read_upright():
    walls = read_map(AWKWARD / "turned.tif").walls
    assert walls.shape == (6, 9) and np.argwhere(walls).tolist() == [[1, c] for c in range(1, 7)]


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_ros_turns_no_image(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GREY).save(tmp_path / f"room{suffix}", exif=exif)
    path = write(tmp_path / "a.yaml", YAML.replace(".png", suffix))
    assert np.array_equal(read_map(path).walls, ROOM)


def test_only_near_white_is_free_unless_unknown_is(tmp_path):
    Image.fromarray(np.array([[0, 89, 90, 205, 206, 255]], np.uint8)).save(tmp_path / "room.png")
    for path in (tmp_path / "room.png", write(tmp_path / "a.yaml", YAML)):
        assert read_map(path).walls[0].tolist() == [1, 1, 1, 1, 0, 0]
        assert read_map(path, unknown="free").walls[0].tolist() == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "walls", "ends", "length"),
    [
        ("spaces_ab.txt", None, None, 6),
        ("lake.txt", None, None, 6),
        ("percent.lay", None, [(1, 1), (1, 3)], 2),
        ("zero_one.csv", None, [(0, 0), (2, 0)], 6),
        ("dashes.txt", "#", [(0, 0), (2, 0)], 6),
        ("posts.txt", "o-|", None, 4),
        ("no_type.map", None, [(1, 0), (1, 2)], 4),
        ("station_e.map", None, [(1, 0), (1, 2)], 4),
    ],
)
@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_maps_as_people_bring_them(tmp_path, habit, name, walls, ends, length):
    path = write(tmp_path / name, habit((AWKWARD / name).read_text()))
    found = read_map(path, walls=walls)
    start, goal = ends or (found.start, found.goal)
    assert reference_distances(found.walls, goal)[start] == length
    assert found.walls.shape == read_map(AWKWARD / name, walls=walls).walls.shape
    if walls:
        with pytest.raises(ValueError, match="--walls"):
            read_map(path)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("  ###\n  #\n     \n  # #   \n", ["###", "#..", "...", "#.#"]),
        ("\n   \n# #\n\n #\n", ["...", "#.#", "...", ".#."]),
        ("0 1 0\n1.0 0 7\n", [".#.", "#.#"]),
        ("[[0, 1],\n [1, 0]]\n", [".#", "#."]),
        ("0;1;\n1;0;\n;;\n", [".#", "#."]),
        ("# . #\n. . #\n", ["#.#", "..#"]),
        ("010\n110\n", [".#.", "##."]),
        ("██ \n█ █\n", ["##.", "#.#"]),
    ],
)
def test_spaces_and_separators(tmp_path, text, rows):
    assert np.array_equal(read_map(write(tmp_path / "a.txt", text)).walls, drawn(*rows))


def test_rows_in_one_string_are_not_taken_for_a_file():
    with pytest.raises(ValueError, match="give rows as a list"):
        make(map="S..\n##.\nG..")


def test_a_given_goal_overrides_several_marked_ones(tmp_path):
    path = write(tmp_path / "a.txt", "S.G\n..G\n")
    assert make(map=path, goal=(1, 1)).unwrapped.settings.goal == (1, 1)
    with pytest.raises(ValueError, match=r"a\.txt: line 2 marks a second goal"):
        make(map=path)


@pytest.mark.parametrize("name", ["abs_image.yaml", "nan_yaw.yaml"])
def test_ros_maps_as_savers_write_them(name):
    found = read_map(AWKWARD / name)
    assert found.image == AWKWARD / "room.pgm" and found.frame.yaw == 0


def test_a_scenarios_impossible_lines_are_skipped_and_counted(tmp_path):
    write(tmp_path / "a.map", "height 1\nwidth 4\nmap\n..@.")
    lines = [
        f"0 a.map 4 1 {start} 0 {goal} 0 1" for start, goal in ((0, 1), (0, 3), (2, 0), (2, 2))
    ]
    found = read_tasks(write(tmp_path / "a.scen", "\n".join(["version 1", *lines])))
    assert (len(found.tasks), found.skipped) == (1, 3)
