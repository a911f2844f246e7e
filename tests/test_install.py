"""The package works away from its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = "gridnav_env", "agents", "train"


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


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
    run(
        sys.executable,
        "-m",
        "pip",
        verb,
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        *arguments,
    )


def files(folder):
    return {path.relative_to(folder) for name in PACKAGES for path in (folder / name).rglob("*.*")}


def test_a_git_url_installs_every_file(source, tmp_path):
    identity = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    )
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        run("git", *command, cwd=source)
    pip("install", "--no-compile", "--target", tmp_path / "site", f"git+{source.as_uri()}")
    assert files(tmp_path / "site") == files(source)


def test_a_wheel_runs_where_nothing_can_be_cached(source, tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    pip("wheel", "--wheel-dir", tmp_path, source)
    pip("install", "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    # Files stand where the caches' folders would go, since permissions do not stop root.
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    home.touch()
    before = files(site)
    homeless = {"PYTHONPATH": site, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    options = {
        "cwd": tmp_path,
        "env": os.environ | {name: str(one) for name, one in homeless.items()},
    }
    where = run(sys.executable, "-c", "import gridnav_env; print(gridnav_env.__file__)", **options)
    assert where.startswith(str(site))
    run(site / "bin/gridnav", "render", "converged", "--out", "episode.gif", **options)
    out = run(site / "bin/gridnav", "train", "--imitation-steps", 50, "--steps", 1000, **options)
    assert "success" in out and (tmp_path / "episode.gif").stat().st_size > 10_000
    assert files(site) == before
