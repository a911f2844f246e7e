"""A user's own modules in an experiment, which register a planner, a layout or an env."""

import contextlib
import importlib
import importlib.util
import linecache
import sys
import types
import zlib
from collections.abc import Sequence
from pathlib import Path

from gridnav_env.maps.files import reading

Sources = Sequence[tuple[str, str | None]]
"""Each module's name, and its text; None for one that is installed."""


def modules_of(env_ids: list[object]) -> list[object]:
    """Those that some ids name, as ``module:id``."""
    modules = (str(one).rpartition(":")[0] for one in env_ids)
    return [module for module in dict.fromkeys(modules) if module]


def find_modules(names: list[object], folder: Path) -> Sources:
    """A module in the experiment's folder, or the current one, travels with each job."""
    sources: list[tuple[str, str | None]] = []
    for given in names:
        name = str(given).removesuffix(".py")
        if not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f"imports must be names of modules, such as my_planner; got {given!r}")
        files = [one / f"{name}.py" for one in (folder, Path()) if (one / f"{name}.py").is_file()]
        with reading(files[0]) if files else contextlib.nullcontext():
            sources.append(
                (name, importlib.util.decode_source(files[0].read_bytes()) if files else None)
            )
    return sources


def import_modules(sources: Sources) -> None:
    """Imports them in order. A text is run anew, since a worker may have met an older one."""
    for name, text in sources:
        try:
            if text is None:
                importlib.import_module(name)
            else:
                _run(name, text)
        except Exception as error:
            raise ValueError(f"importing {name} failed: {error!r}") from error


def _run(name: str, text: str) -> None:
    file = f"<{name} {zlib.crc32(text.encode()):08x}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file  # For tracebacks.
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file
    exec(compile(text, file, "exec"), vars(module))
