"""A window for frames. Any number can be open, and each closes alone."""

import os
import weakref
from typing import Any, ClassVar

import numpy as np

from gridnav_env.rendering.frames import pygame, surface_of
from gridnav_env.rendering.palette import PAPER

_SHARE_OF_DESKTOP, _PAUSED_RATE = 0.9, 30


class Window:
    """Opens with the first frame. Once closed, by code or by its button, it shows no more.

    Attributes:
        closed: Whether it has been closed.
        keys: The names of the keys pressed in it, oldest first. The reader removes them.
    """

    _open: ClassVar[weakref.WeakSet[Window]] = weakref.WeakSet()

    def __init__(self, title: str) -> None:
        self.closed = self._paused = False
        self.keys: list[str] = []
        self._title, self._clock = title, pygame.time.Clock()
        self._window: Any = None

    def show(self, frame: np.ndarray, frames_per_second: float) -> None:
        """Shows a frame, and waits to keep the pace. Space holds it, until Space comes again."""
        self._draw(frame, frames_per_second)
        while self._paused and not self.closed and "escape" not in self.keys:
            self._draw(frame, _PAUSED_RATE)

    def _draw(self, frame: np.ndarray, frames_per_second: float) -> None:
        if self.closed:
            return
        picture = surface_of(frame)
        if self._window is None:
            self._window = self._create(picture.get_rect())
        screen = self._window.get_surface()
        area = picture.get_rect().fit(screen.get_rect())
        if area.size != picture.get_size():
            picture = pygame.transform.smoothscale(picture, area.size)
        screen.fill(PAPER)
        screen.blit(picture, area)
        self._window.flip()
        self._take_events()
        self._clock.tick(frames_per_second)

    def _create(self, area: pygame.Rect) -> Any:
        try:
            pygame.display.init()
            # With no display, SDL falls back on a driver that nobody can see.
            unseen = pygame.display.get_driver() in ("offscreen", "dummy")
            if unseen and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error("no display found")
            desktop = [
                int(_SHARE_OF_DESKTOP * side) for side in pygame.display.get_desktop_sizes()[0]
            ]
            largest = pygame.Rect((0, 0), desktop)
            fitted = area if largest.contains(area) else area.fit(largest)
            window = pygame.Window(self._title, fitted.size, resizable=True)
        except pygame.error as error:
            raise OSError(
                f"cannot open a window ({error}); write a file with --out, or use "
                "render_mode='rgb_array'"
            ) from error
        self._open.add(self)
        return window

    @classmethod
    def _take_events(cls) -> None:
        """All windows share one queue, so each event goes to the window that it names."""
        for event in pygame.event.get():
            for owner in list(cls._open):
                named = getattr(event, "window", None)
                if event.type != pygame.QUIT and named is not owner._window:
                    continue
                if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                    owner.close()
                elif event.type == pygame.KEYDOWN and event.key == pygame.K_SPACE:
                    owner._paused = not owner._paused
                elif event.type == pygame.KEYDOWN:
                    owner.keys = [*owner.keys[-31:], pygame.key.name(event.key)]

    def set_title(self, title: str) -> None:
        """Changes the text in its title bar."""
        self._title = title
        if self._window is not None:
            self._window.title = title

    def close(self) -> None:
        """Closes this window and no other."""
        if self._window is not None:
            self._window.destroy()
        self._window, self.closed = None, True
        self._open.discard(self)
