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
from numba.extending import register_jitable

Kernel = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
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
    compiled = numba.njit(**_OPTIONS | {"nogil": True} | options)(function)
    stamp = sum(_checksum(Path(inspect.getfile(one))) for one in (function, *calls))
    with contextlib.suppress(RuntimeError):  # Raised if no cache folder is writable.
        compiled._cache = _Cache(function, f"{stamp % 2**32:08x}")
    return compiled


def lean(function: Kernel) -> Kernel:
    """Compiles a kernel that counts no references. It is faster, but can make no array."""
    return kernel(function, forceinline=True, _nrt=False)


def helper(function: Kernel, **options: Any) -> Kernel:
    """Compiles a function for kernels alone, which is sooner done. In Python it stays slow."""
    return register_jitable(**_OPTIONS | options)(function)


def inline(function: Kernel) -> Kernel:
    """A helper for inner loops, which like a ``lean`` kernel can make no array."""
    return helper(function, forceinline=True, _nrt=False)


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
def argmax(values: np.ndarray) -> int:
    """``values.argmax()`` for a contiguous array, in two passes that can be vectorised."""
    cells, first = values.flat, np.uint32(values.size - 1)
    highest = cells[0]
    for index in range(values.size):
        highest = cells[index] if cells[index] > highest else highest
    for index in range(values.size):
        first = min(first, np.uint32(index) if cells[index] == highest else np.uint32(2**32 - 1))
    return int(np.int64(first))


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Writes one contiguous array over the start of another, with no slow check for an overlap."""
    given, cells = source.flat, target.flat
    for index in range(source.size):
        cells[index] = given[index]
