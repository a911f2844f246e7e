"""Frames, charts and pictures of routes. None needs a display."""
