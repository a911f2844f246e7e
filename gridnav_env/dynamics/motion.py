"""Motion as data: where each action leads from each pose, if nothing is in the way.

A state is (pose, row, col). A pose is what it holds besides the cell, such as a heading. Compass
moves are the case of one pose.
"""

from typing import NamedTuple

import numpy as np

from gridnav_env.grid import COMPASS, HEADINGS, LENGTHS, OFFSETS, Cell

State = tuple[int, int, int]


class Motion(NamedTuple):
    """The table of one way to move, for O poses and A actions.

    The solvers search backwards from the goal, so two things must hold: an action takes no two
    poses to the same one, and any cell that can be left can be returned to.

    Attributes:
        names: Each action's name.
        next_pose: (O, A).
        offset: The (row, col) displacement, (O, A, 2).
        length: The steps that an action costs, (A,).
        veers: The two actions that an action may slip into, (A, 2).
        headings: The (row, col) direction that a pose faces, or zeros, (O, 2).
    """

    names: tuple[str, ...]
    next_pose: np.ndarray
    offset: np.ndarray
    length: np.ndarray
    veers: np.ndarray
    headings: np.ndarray

    @property
    def actions(self) -> int:
        """A."""
        return len(self.names)

    @property
    def poses(self) -> int:
        """O."""
        return len(self.next_pose)

    @property
    def pose_planes(self) -> int:
        """How many planes of an observation show the pose. A lone pose needs none."""
        return self.poses if self.poses > 1 else 0

    @property
    def previous_pose(self) -> np.ndarray:
        """The pose from which an action leads to a pose, (O, A)."""
        return np.argsort(self.next_pose, axis=0)

    @property
    def reach(self) -> int:
        """The most rows or columns that an action moves."""
        return int(np.abs(self.offset).max())

    @property
    def table(self) -> list[int]:
        """Each pose and action's next pose, rows and columns, in a line, as the layers take it."""
        return np.dstack([self.next_pose, self.offset]).ravel().tolist()

    @property
    def waits(self) -> bool:
        """Whether its last action is to wait, as it is where there are movers."""
        return self.names[-1] == "wait"

    def with_wait(self) -> Motion:
        """With one more action, which changes nothing, costs a straight step and never slips."""
        return self._replace(
            names=(*self.names, "wait"),
            next_pose=np.column_stack([self.next_pose, np.arange(self.poses)]),
            offset=np.pad(self.offset, ((0, 0), (0, 1), (0, 0))),
            length=np.append(self.length, 1.0),
            veers=np.vstack([self.veers, [self.actions] * 2]),
        )

    def heading(self, pose: int) -> Cell:
        """One row of ``headings``."""
        down, right = self.headings[pose].tolist()
        return down, right


def _compass(actions: int) -> Motion:
    stride = 8 // actions
    return Motion(
        names=COMPASS[::stride],
        next_pose=np.zeros((1, actions), int),
        offset=OFFSETS[None, ::stride].copy(),
        length=LENGTHS[::stride].copy(),
        veers=(np.arange(actions)[:, None] + (-1, 1)) % actions,
        headings=np.zeros((1, 2), int),
    )


def _drive() -> Motion:
    left, right = 0, 1
    return Motion(
        names=("left", "right", "forward"),
        next_pose=(np.arange(4)[:, None] + (-1, 1, 0)) % 4,
        offset=HEADINGS[:, None] * np.array([0, 0, 1])[:, None],
        length=np.ones(3),
        # A wheel that slips turns the robot on the spot. Turns themselves are sure.
        veers=np.array([(left, left), (right, right), (left, right)]),
        headings=HEADINGS,
    )


MOTIONS: dict[int | str, Motion] = {8: _compass(8), 4: _compass(4), "drive": _drive()}
"""By the env's argument ``moves``."""
WAITING = {moves: motion.with_wait() for moves, motion in MOTIONS.items()}
"""The same among movers."""


def _sixteen() -> Motion:
    half = [(-1, 0), (-2, 1), (-1, 1), (-1, 2), (0, 1), (1, 2), (1, 1), (2, 1)]
    offsets = np.concatenate([half, np.negative(half)])
    return _compass(8)._replace(
        names=tuple(map(str, range(16))),
        next_pose=np.zeros((1, 16), int),
        offset=offsets[None].copy(),
        length=np.hypot(*offsets.T),
        veers=(np.arange(16)[:, None] + (-1, 1)) % 16,
    )


SIXTEEN = _sixteen()
"""The compass moves and the knight's, clockwise from north. No env has them, but a straight line
takes at most 3% longer in these, against 8% in eight, which matters when costs are learned."""


def find_moves(actions: int, poses: int | None = None) -> tuple[int | str, Motion] | None:
    """The first key and motion with so many actions and, if that is given, poses."""
    for moves, motion in (*MOTIONS.items(), *WAITING.items()):
        if motion.actions == actions and poses in (None, motion.poses):
            return moves, motion
    return None


def find_motion(actions: int, poses: int | None = None) -> Motion:
    """The motion that ``find_moves`` gives."""
    if (found := find_moves(actions, poses)) is None:
        raise ValueError(
            f"no known motion has {actions} actions{f' and {poses} poses' if poses else ''}; give "
            "Discrete(8) or Discrete(4), clockwise from north, or left, right and forward with "
            "four headings, and among movers one more to wait; ModelBased learns what any other "
            "actions do"
        )
    return found[1]
