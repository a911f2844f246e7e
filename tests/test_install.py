"""The package works away from its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = "gridnav_env", "agents", "train"
IMPORTING = """
import importlib, pkgutil, sys
for name in sys.argv[1:]:
    package = importlib.import_module(name)
    for module in pkgutil.walk_packages(package.__path__, f"{name}."):
        if module.name != "train.__main__":
            importlib.import_module(module.name)
    print(package.__file__)
"""


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture
def source(tmp_path):
    for name in PACKAGES:
        shutil.copytree(
            ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def pip(verb, *arguments):
    flags = "--quiet", "--no-deps", "--no-build-isolation"
    run(sys.executable, "-m", "pip", verb, *flags, *arguments)


def files(folder):
    return {path.relative_to(folder) for name in PACKAGES for path in (folder / name).rglob("*.*")}


def test_a_git_url_installs_every_file(source, tmp_path):
    identity = "-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false"
    for command in (["init", "-q"], ["add", "."], [*identity.split(), "commit", "-qm", "All"]):
        run("git", *command, cwd=source)
    pip("install", "--no-compile", "--target", tmp_path / "site", f"git+{source.as_uri()}")
    assert files(tmp_path / "site") == files(source)


def test_a_wheel_runs_where_nothing_can_be_cached(source, tmp_path):
    """Each kernel must be compiled anew here, so it runs the command that needs the fewest."""
    site, home, packed = tmp_path / "site", tmp_path / "home", files(source)
    pip("wheel", "--wheel-dir", tmp_path, source)
    pip("install", "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    assert files(site) == packed
    # Files stand where the caches' folders would go, since permissions do not stop root.
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    home.touch()
    homeless = {"PYTHONPATH": site, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    options = {
        "cwd": tmp_path,
        "env": os.environ | {name: str(one) for name, one in homeless.items()},
    }
    found = run(sys.executable, "-c", IMPORTING, *PACKAGES, **options).splitlines()
    assert found[-3:] == [str(site / name / "__init__.py") for name in PACKAGES]
    (tmp_path / "map.txt").write_text("S#G\n...")
    out = run(site / "bin/gridnav", "plan", "map.txt", "--out", "route.png", **options)
    assert out.startswith("# 4 moves") and (tmp_path / "route.png").stat().st_size > 1000
    assert files(site) == packed
