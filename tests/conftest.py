import os

import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has a core to itself.
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NUMBA_ENABLE_SYS_MONITORING"] = "1"  # Or no profiler would see a call of a kernel.
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["SDL_AUDIODRIVER"] = "dummy"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture
def gridnav(capsys, tmp_path, monkeypatch):
    """Runs the command in a fresh folder, and returns its exit code, stdout and stderr."""
    from train.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run
