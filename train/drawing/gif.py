"""A GIF, written a frame at a time. Pillow's own writer holds every frame in memory."""

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops

from gridnav_env.rendering import FRAMES_PER_SECOND

_FRAME, _LAST_FRAME = 1000 // FRAMES_PER_SECOND, 1200
"""Milliseconds."""


def encode_gif(frames: Iterable[np.ndarray]) -> Iterator[bytes]:
    """A looping GIF of RGB frames of one size. It lingers on repeated frames, and on the last."""
    palette = None
    for image, box, duration in _changes(frames):
        changed = image.crop(box)
        first, redrawn = palette is None, 2 * changed.height > image.height
        if first or redrawn:  # A new map brings new colours.
            sample = image.resize(
                (-(-image.width // 2), -(-image.height // 2)), Image.Resampling.NEAREST
            )
            palette = sample.quantize(256, Image.Quantize.MAXCOVERAGE)
        indexed = changed.quantize(palette=palette, dither=Image.Dither.NONE)
        if first:
            yield from GifImagePlugin.getheader(indexed.copy(), info={"loop": 0})[0]
        yield from GifImagePlugin.getdata(
            indexed, box[:2], duration=duration, include_color_table=True
        )
    yield b";"


def _changes(frames: Iterable[np.ndarray]) -> Iterator[tuple[Image.Image, tuple, int]]:
    """Each distinct frame, the box in which it differs from the one before, and its duration."""
    images = map(Image.fromarray, frames)
    shown = next(images)
    box, duration = (0, 0, *shown.size), _FRAME
    for image in images:
        if difference := ImageChops.difference(shown, image).getbbox():
            yield shown, box, duration
            shown, box, duration = image, difference, 0
        duration += _FRAME
    yield shown, box, duration + _LAST_FRAME - _FRAME
