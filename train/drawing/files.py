"""Frames as a GIF or a PNG."""

import collections
import io
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from agents.storage.files import write_atomically
from gridnav_env import checks
from train.drawing.gif import encode_gif

FORMATS = ".gif", ".png"


def picture_format(path: str | os.PathLike[str]) -> str:
    """A path's extension, if it is one that ``save_frames`` writes."""
    return checks.one_of("a picture's extension", Path(path).suffix.lower(), FORMATS)


def save_frames(frames: Iterable[np.ndarray], path: str | os.PathLike[str]) -> None:
    """Writes a looping GIF, or the last frame as a PNG. A GIF lingers on repeated frames."""
    if picture_format(path) == ".gif":
        write_atomically(path, encode_gif(frames))
    else:
        write_atomically(path, encode_png(collections.deque(frames, maxlen=1)[0]))


def encode_png(frame: np.ndarray) -> bytes:
    """An RGB frame as a file's content."""
    content = io.BytesIO()
    Image.fromarray(frame).save(content, "PNG")
    return content.getvalue()
