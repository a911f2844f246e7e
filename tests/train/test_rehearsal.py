"""The second process of a first run."""

import subprocess

import pytest

from agents.layers import value_iteration
from train.cli import rehearsal


def test_it_runs_the_kernels_that_training_will(monkeypatch):
    used, share_out = [], value_iteration.share_out

    def noting(serial, threaded, task, maps, seconds):
        used.append((serial.__name__, maps))
        share_out(serial, threaded, task, maps, seconds)

    monkeypatch.setattr(value_iteration, "share_out", noting)
    rehearsal.rehearse("vin")
    assert used == [("forward", 1), ("backward", 1), ("forward", 64), ("backward", 64)]


@pytest.mark.parametrize("is_first_run", [False, True])
def test_it_starts_only_in_a_first_run_and_ends_with_it(monkeypatch, is_first_run):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(rehearsal, "awaits_caching", lambda _: is_first_run)
    monkeypatch.setattr(rehearsal.numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    with pytest.raises(KeyboardInterrupt), rehearsal.rehearsing("vin"):
        raise KeyboardInterrupt
    assert [process.returncode is not None for process in started] == [True] * is_first_run


def test_it_runs_beside_a_users_own_train_py(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert rehearsal._start("cnn").wait() == 0


def test_a_run_goes_on_if_no_process_can_start(monkeypatch):
    monkeypatch.setattr(rehearsal, "awaits_caching", lambda _: True)
    monkeypatch.setattr(rehearsal.numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(rehearsal.sys, "executable", "no-such-python")
    with pytest.raises(ZeroDivisionError), rehearsal.rehearsing("vin"):
        raise ZeroDivisionError
