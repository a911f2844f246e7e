"""How the project's numba kernels are compiled and cached."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

Kernel = Callable[..., Any]


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compiles a function on first use, and keeps the machine code on disk where it can."""
    # numba checks a cached kernel against its own file alone, and would miss an edit to a
    # kernel that it calls. The cache is filed by name, so the name carries the folder's age.
    function.__qualname__ += f"_{_last_edit(Path(inspect.getfile(function)).parent):x}"
    options = {"nogil": True, "error_model": "numpy", "_nrt": True} | options
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**options)(function)


def inline(function: Kernel) -> Kernel:
    """Compiles an inner-loop helper. It counts no references, so it cannot allocate."""
    return kernel(function, forceinline=True, _nrt=False)


def parallel(function: Kernel) -> Kernel:
    """Compiles a kernel with a ``prange``. The env has none: it would kill a forked worker."""
    return kernel(function, parallel=True)


@functools.cache
def _last_edit(folder: Path) -> int:
    return max((int(path.stat().st_mtime) for path in folder.glob("*.py")), default=0)
