"""The cache of compiled kernels is never stale, never fatal, and does not pile up."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba.core.caching

from gridnav_env import jit

HELPER = "from gridnav_env.jit import inline\n@inline\ndef number():\n    return {}\n"
CALLER = (
    "from gridnav_env.helper import number\nfrom gridnav_env.jit import kernel\n"
    "@kernel\ndef call():\n    return number()\n"
    "print(call(), sum(call.stats.cache_hits.values()))\n"
)


def test_the_cache_follows_an_edit_in_another_package_and_survives_damage(tmp_path):
    for package in ("gridnav_env", "agents"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    shutil.copy(jit.__file__, tmp_path / "gridnav_env")
    (tmp_path / "agents/caller.py").write_text(CALLER)

    def run(number):
        (tmp_path / "gridnav_env/helper.py").write_text(HELPER.format(number))
        command = [sys.executable, "-B", "-m", "agents.caller"]
        environment = os.environ | {"NUMBA_CACHE_DIR": ""}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert [run(1), run(1), run(2)] == ["1 0", "1 1", "2 0"]
    files = sorted(tmp_path.glob("*/__pycache__/*.nb?"))
    assert len(files) == 2
    for path in (files[0], files[1]):  # The data, and then the index.
        path.write_bytes(b"")
        assert [run(2), run(2)] == ["2 0", "2 1"]


def test_a_kernel_awaits_caching_until_its_first_call(tmp_path, monkeypatch):
    def triple(number):
        return 3 * number

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiled = jit.kernel(triple)
    assert jit.awaits_caching(compiled) and compiled(2) == 6 and not jit.awaits_caching(compiled)


def test_a_failed_write_only_costs_the_cache(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    def double(number):
        return 2 * number

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "save", full)
    assert jit.kernel(double)(4) == 8
    assert not list(Path(__file__).parent.glob("__pycache__/*double*"))
