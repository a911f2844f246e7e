"""Running a command, and turning whatever stops it into one line and an exit code."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from train.cli.parser import parse

_PIPE_CLOSED = 141


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which cleans up as Ctrl-C does."""


def _terminate(*_: Any) -> None:
    raise _Terminated


def _report(message: str, cause: BaseException) -> None:
    print("; ".join([f"gridnav: {message}", *getattr(cause, "__notes__", ())]), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 0, with 1 if there is no route or a run failed, or with 2 on bad input."""
    flags = parse(sys.argv[1:] if arguments is None else arguments)
    try:
        from train.cli.commands import COMMANDS
        from train.cli.overwriting import refuse_to_overwrite_inputs

        refuse_to_overwrite_inputs(flags)
        return COMMANDS[flags.pop("command")](flags)
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        return _PIPE_CLOSED
    except (ValueError, OSError, MemoryError, FloatingPointError) as error:
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        else:
            message = " ".join(str(error).splitlines()) or "out of memory; use a smaller map"
        _report(message, error)
        return 1 if isinstance(error, FloatingPointError) else 2
    except KeyboardInterrupt as stop:
        _report("stopped", stop)
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)


def console_script() -> int:
    """``main``, in a process that is the command's own, and so may be set up for it."""
    # OpenMP's idle threads spin for milliseconds, which starves runs that go side by side.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    # Importing and compiling make millions of lasting objects, and each collection visits them all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"gridnav: {message}\n"
    signal.signal(signal.SIGTERM, _terminate)
    if (code := main()) == _PIPE_CLOSED:  # Or Python would fail again, flushing as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return code
