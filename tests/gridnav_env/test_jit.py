"""The cache of compiled kernels is never stale, never fatal, and does not pile up."""

import ast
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


def test_python_calls_no_loop_that_only_kernels_compile():
    def decorators(function):
        return set(map(ast.unparse, function.decorator_list))

    def calls(node):
        """Those that Python makes. The drawing kernel is compiled without a decorator."""
        if isinstance(node, ast.FunctionDef):
            compiled = {"helper", "inline", "kernel", "lean", "parallel"}
            if decorators(node) & compiled or node.name == "_drawer":
                return
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            yield node.func.id
        for child in ast.iter_child_nodes(node):
            yield from calls(child)

    root = Path(jit.__file__).parents[1]
    files = [
        path for name in ("agents", "gridnav_env", "train") for path in (root / name).rglob("*.py")
    ]
    modules = {path: ast.parse(path.read_text()) for path in files}
    loops = {
        (path, one.name)
        for path, module in modules.items()
        for one in module.body
        if isinstance(one, ast.FunctionDef)
        and decorators(one) & {"helper", "inline"}
        and any(isinstance(part, ast.For | ast.While) for part in ast.walk(one))
    }
    assert len(loops) > 20
    for path, module in modules.items():
        sources = {
            alias.name: root / (one.module.replace(".", "/") + ".py")
            for one in module.body
            if isinstance(one, ast.ImportFrom)
            for alias in one.names
        }
        assert not loops & {(sources.get(name, path), name) for name in calls(module)}


def test_a_failed_write_only_costs_the_cache(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    def double(number):
        return 2 * number

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "save", full)
    assert jit.kernel(double)(4) == 8
    assert not list(Path(__file__).parent.glob("__pycache__/*double*"))
