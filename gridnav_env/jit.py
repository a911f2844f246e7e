"""How the project's numba kernels are compiled and cached."""

import contextlib
import functools
import inspect
import re
import sys
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

Kernel = Callable[..., Any]

_OWN_IMPORT = re.compile(rb"^from ((?:gridnav_env|agents)[\w.]*) import", re.MULTILINE)


class _Cache(FunctionCache):
    """numba's cache, with two changes: a fault in it only costs a compilation, and it is tidied.

    numba checks a cached kernel against its own file alone, and would miss an edit to a kernel
    that it calls. Its files are named after the function, so that name ends in ``stamp``.
    """

    def __init__(self, function: Kernel, stamp: str) -> None:
        module = Path(inspect.getfile(function)).stem
        name = re.sub("[<>]", "", f"{module}.{function.__qualname__}")
        self._outdated = re.compile(f"{re.escape(name)}_(?!{stamp})[0-9a-f]{{8}}-")
        function.__qualname__ += f"_{stamp}"
        super().__init__(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)
            for path in Path(self.cache_path).iterdir():
                if self._outdated.match(path.name):
                    path.unlink()


def kernel(function: Kernel, calls: Sequence[Kernel] = (), **options: Any) -> Kernel:
    """Compiles a function on first use, and keeps the machine code on disk where it can.

    Args:
        function: What to compile.
        calls: Functions that it calls, but that its module does not import.
        **options: numba's.
    """
    options = {"nogil": True, "error_model": "numpy", "_nrt": True} | options
    compiled = numba.njit(**options)(function)
    stamp = sum(_checksum(Path(inspect.getfile(one))) for one in (function, *calls))
    with contextlib.suppress(RuntimeError):  # Raised if no cache folder is writable.
        compiled._cache = _Cache(function, f"{stamp % 2**32:08x}")
    return compiled


def inline(function: Kernel) -> Kernel:
    """Compiles an inner-loop helper. It counts no references, so it can make or return no array."""
    return kernel(function, forceinline=True, _nrt=False)


def parallel(function: Kernel) -> Kernel:
    """Compiles a kernel with a ``prange``. The env has none: it would kill a forked worker."""
    return kernel(function, parallel=True)


@functools.cache
def _checksum(path: Path) -> int:
    """Of a file, and of every module of the project that it imports, however indirectly."""
    source = path.read_bytes() if path.is_file() else bytes(path)  # As in a notebook's cell.
    modules = [sys.modules.get(name.decode()) for name in _OWN_IMPORT.findall(source)]
    files = [Path(inspect.getfile(module)) for module in modules if module]
    # A package only gathers names, and following it could lead back here.
    imported = [_checksum(file) for file in files if file.name != "__init__.py"]
    return zlib.crc32(source + repr(imported).encode())


@inline
def divide(number: Any, by: Any) -> tuple[Any, Any]:
    """``divmod`` for indices. Unsigned and in 32 bits, it is several times as fast."""
    quotient, rest = divmod(np.uint32(number), np.uint32(by))
    return np.int64(quotient), np.int64(rest)


@inline
def fill(plane: np.ndarray, value: Any) -> None:
    """``plane[:] = value`` for a contiguous array, as one block."""
    cells = plane.flat
    for index in range(plane.size):
        cells[index] = value


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Writes one contiguous array over the start of another, with no slow check for an overlap."""
    given, cells = source.flat, target.flat
    for index in range(source.size):
        cells[index] = given[index]
