"""Writing files safely, and their format versions."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes a failure of the system's name this file. A full disk names none by itself."""
    try:
        yield
    except OSError as error:
        if error.errno is not None:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_atomically(path: str | os.PathLike[str], content: bytes | str | Iterable[bytes]) -> None:
    """Replaces a file in one step, so that a crash or a full disk leaves the old one whole."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give a file's name")
    draft = path.with_name(f".{secrets.token_hex(4)}.part")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                data = content.encode() if isinstance(content, str) else content
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def check_version(what: str, found: Any, known: int) -> None:
    """Refuses a format that this release does not know."""
    if type(found) is not int or found < 1:
        raise ValueError(f"it has no format version, so it is not GridNav's {what} format")
    if found > known:
        raise ValueError(
            f"it has {what} format {found}, and this release reads up to {known}; upgrade gridnav"
        )
