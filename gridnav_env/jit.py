"""How the project's numba kernels are compiled and cached."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Kernel = Callable[..., Any]


class _QuickCache(FunctionCache):
    """Loads machine code without first importing all of numba's compiler, and scipy with it.

    That is half of the time to a first ``reset``. On a miss the compiler imports what it needs.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except (AttributeError, OSError):  # Another numba, or a file that is being replaced.
            return super().load_overload(signature, context)


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compiles a function on first use, and keeps the machine code on disk where it can."""
    # numba checks a cached kernel against its own file alone, and would miss an edit to a
    # kernel that it calls. The cache is filed by name, so the name carries the folder's age.
    function.__qualname__ += f"_{_last_edit(Path(inspect.getfile(function)).parent):x}"
    options = {"nogil": True, "error_model": "numpy", "_nrt": True} | options
    compiled = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # Raised if no cache folder is writable.
        compiled._cache = _QuickCache(function)
    return compiled


def inline(function: Kernel) -> Kernel:
    """Compiles an inner-loop helper. It counts no references, so it cannot allocate."""
    return kernel(function, forceinline=True, _nrt=False)


def parallel(function: Kernel) -> Kernel:
    """Compiles a kernel with a ``prange``. The env has none: it would kill a forked worker."""
    return kernel(function, parallel=True)


@functools.cache
def _last_edit(folder: Path) -> int:
    return max((int(path.stat().st_mtime) for path in folder.glob("*.py")), default=0)
