"""The ``gridnav`` command: a thin layer over functions that a notebook can call."""

from train.cli.parser import main

__all__ = ["main"]
