"""The pictures' colours. They are Okabe and Ito's, so none depends on telling red from green."""

from collections.abc import Sequence

PAPER, INK = (255, 255, 255), (38, 42, 51)
FLOOR, FOG, MARGIN = (246, 245, 240), (150, 160, 176), (150, 153, 160)
GROUNDS = (226, 214, 176), (176, 154, 112), (170, 210, 232), (212, 174, 200), (160, 200, 180)
ROUTE, GOAL_MARK, AGENT_MARK = (0, 114, 178), (240, 190, 40), (213, 94, 0)
MOVER_MARK = 0, 158, 115


def fractions(colour: Sequence[int]) -> tuple[float, float, float]:
    """A colour as matplotlib takes it."""
    return colour[0] / 255, colour[1] / 255, colour[2] / 255
