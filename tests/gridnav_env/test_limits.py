"""Large input works, and input past a limit is refused before it is allocated."""

import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from agents import Demonstrations
from tests.gridnav_env.test_maps import MOVINGAI, png_that_claims
from tests.worlds import E, cell_of, make

UNDER_A_CAP = """
import resource, sys
import gymnasium as gym
from gridnav_env.maps import read_map
import gridnav_env.vector, PIL.Image
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
calls = [lambda name=name: read_map(name) for name in sys.argv[1:]]
calls.append(lambda: gym.make("GridNav-v0", size=8192))
calls.append(lambda: gym.make_vec("GridNav-v0", 999, size=4096))
for call in calls:
    try:
        call()
    except ValueError as error:
        print(error)
"""


def npy_that_claims(*shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def test_a_map_of_4096_works():
    env = make(size=4096, layout="scatter", start=(1, 1), goal=(4090, 4090), on_collision="stay")
    observation, _ = env.reset(seed=0)
    assert observation.shape == (3, 4096, 4096) and cell_of(env.step(E)[0][2]) in [(1, 1), (1, 2)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_false_headers_are_refused_under_a_cap_on_memory(tmp_path):
    files = {
        "a.map": MOVINGAI.replace("height 4", "height 99999999999").encode(),
        "a.png": png_that_claims(9000),
        "a.npy": npy_that_claims(10**6, 10**6),
        "a.txt": b"",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with (tmp_path / "a.txt").open("wb") as sparse:
        sparse.truncate(2**29 + 1)
    command = [sys.executable, "-c", UNDER_A_CAP, *files]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120).splitlines()
    assert ["past the limit" in line for line in lines] == [True, True, False, True, True, True]
    assert "greater than file size" in lines[2]


def test_demonstrations_with_a_false_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("maps.npy", npy_that_claims(10**6, 2, 1000, 1000))
    with pytest.raises(ValueError, match="maps unpacks past the limit"):
        Demonstrations.load(tmp_path / "a.npz")
