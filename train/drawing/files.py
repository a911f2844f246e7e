"""Frames as a GIF, or one as a still picture."""

import collections
import io
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.image import imsave
from PIL import Image

from agents.storage.files import write_atomically
from gridnav_env import checks
from train.drawing.gif import encode_gif

FORMATS = ".gif", ".png", ".svg", ".pdf"


def picture_format(path: str | os.PathLike[str]) -> str:
    """A path's extension, if it is one that ``save_frames`` writes."""
    return checks.one_of("a picture's extension", Path(path).suffix.lower(), FORMATS)


def save_frames(frames: Iterable[np.ndarray], path: str | os.PathLike[str]) -> None:
    """Writes a looping GIF, which lingers on repeated frames; or the last frame as a still."""
    if (extension := picture_format(path)) == ".gif":
        write_atomically(path, encode_gif(frames))
    else:
        write_atomically(path, encode_still(collections.deque(frames, maxlen=1)[0], extension[1:]))


def encode_still(frame: np.ndarray, kind: str = "png") -> bytes:
    """An RGB frame as a file's content. An SVG or a PDF holds its pixels, with no loss."""
    content = io.BytesIO()
    if kind == "png":
        Image.fromarray(frame).save(content, kind)
    else:
        imsave(content, frame, format=kind)
    return content.getvalue()
