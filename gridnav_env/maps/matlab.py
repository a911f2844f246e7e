"""The part of MATLAB's level 5 format that the VIN paper's files use: numbers, and cells of them.

scipy's reader is not used, because a damaged file can crash the interpreter inside it.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridnav_env.checks import MAX_FILE_BYTES

_NUMBERS = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_COMPRESSED, _CELL, _NUMERIC = 15, 1, range(6, 16)


def read_variables(path: Path) -> dict[str, Any]:
    """Each variable as an array, or as a flat list for a cell array. Other kinds are None."""
    data = memoryview(path.read_bytes())
    if data[124:128] != b"\x00\x01IM":
        raise ValueError("it is not little-endian level 5; save it from MATLAB with -v7")
    variables: dict[str, Any] = {}
    room = MAX_FILE_BYTES
    for kind, body in _elements(data[128:]):
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(body, room + 1)
            if (room := room - len(unpacked)) < 0:
                raise ValueError(f"it unpacks past the limit of {MAX_FILE_BYTES >> 20} MiB")
            ((_, body),) = _elements(memoryview(unpacked))
        variables.update([_matrix(body)])
    return variables


def _elements(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each element's type and bytes."""
    while data:
        kind, size = np.frombuffer(data[:8], "<u4", 2).tolist()
        start = 8
        if kind >> 16:  # A small element shares its eight bytes with its tag.
            kind, size, start = kind & 0xFFFF, kind >> 16, 4
        if start + size > len(data):
            raise ValueError("it is cut short")
        yield kind, data[start : start + size]
        padding = 0 if kind == _COMPRESSED else -(start + size) % 8
        data = data[start + size + padding :]


def _matrix(body: memoryview) -> tuple[str, Any]:
    """A matrix element's name and value."""
    (_, flags), (_, shape), (_, name), *parts = _elements(body)
    value: Any = None
    if flags[0] == _CELL:
        value = [_matrix(part)[1] for _, part in parts]
    elif flags[0] in _NUMERIC and len(parts) == 1:
        numbers = np.frombuffer(parts[0][1], "<" + _NUMBERS[parts[0][0]])
        value = numbers.reshape(np.frombuffer(shape, "<i4"), order="F")
    return bytes(name).decode(), value
