"""Acting in a world that changes: keep to a plan while the world does, and else search."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agents.world_model.dynamics import NOMINAL_STEP
from agents.world_model.model import WorldModel
from agents.world_model.search import Aims, search
from agents.world_model.situations import Board
from agents.world_model.successors import lay_out
from agents.world_model.walks import RARE, Prices, attempt_key

_PATIENCE = 30
"""The steps for which it only retries things, after a search that found nothing."""
_FURTHER, _FURTHER_WHILE_LEARNING = 32, 12
_SPARE_CELLS, _SPARE_WHILE_LEARNING = 2**22, 0.002
"""The cells of all the boards that are searched for a better plan, if the whole map is known."""


class Move(NamedTuple):
    """A step of a plan: its action, any state that should follow, and the chance that it does."""

    action: int
    expected: Board | None
    chance: float


class Memory(NamedTuple):
    """Of one episode. It is never changed in place.

    Attributes:
        board: The state, as far as it is known.
        plan: What is left of it. Once an action has been chosen, that comes first.
        luck: By ``attempt_key``, the chance of failing as often as it has in this episode. An
            attempt that has failed more than luck explains is not made again.
        stuck: The steps left of ``_PATIENCE``.
    """

    board: Board
    plan: tuple[Move, ...] = ()
    luck: Mapping[int, float] = {}
    stuck: int = 0

    def doing(self, action: int) -> Memory:
        """With another action in place of the plan."""
        return self._replace(plan=(Move(action, None, 0.0),))


def remember(model: WorldModel, memory: Memory | None, seen: Any) -> Memory:
    """After the action that was chosen, or at an episode's start."""
    if memory is None:
        return Memory(model.sense.first_board(seen))
    # The plan's first move is the one that has just been made.
    move, *rest = memory.plan
    before, luck, stuck = memory.board, memory.luck, max(0, memory.stuck - 1)
    board, expected = model.sense.next_board(seen, before, move.action, model.rules), move.expected
    if board is None or board.cells.shape != before.cells.shape:
        # On another map, the keys of its luck no longer mean the same.
        return Memory(board or model.sense.first_board(seen), stuck=stuck)
    if expected is not None and expected[1:] == board[1:]:
        differs = board.cells != expected.cells
        if not differs.any():
            return Memory(board, tuple(rest), luck, stuck)
        if not (differs & (expected.cells != before.cells)).any():  # It has only seen more.
            return Memory(board, (), luck, stuck)
    key = attempt_key(_in_a_line(before), _state(before), move.action)
    return Memory(board, (), {**luck, key: luck.get(key, 1.0) * (1 - move.chance)}, stuck)


def choose(model: WorldModel, memory: Memory, quota: float = 0) -> Memory:
    """With a plan, whose first action is to be taken. ``quota`` is that of ``Aims``."""
    if not memory.plan:
        memory = memory._replace(plan=_plan(model, memory, quota))
    if not memory.plan and not memory.stuck:
        return choose(model, memory._replace(stuck=_PATIENCE), quota)
    if not memory.plan:  # All that it might try has failed, and so gets another chance.
        return memory._replace(luck={}).doing(memory.stuck % model.rules.actions)
    return memory


def _plan(model: WorldModel, memory: Memory, quota: float) -> tuple[Move, ...]:
    sense, rules, board = model.sense, model.rules, memory.board
    cells, shape, payoffs = _in_a_line(board), board.cells.shape, model.rules.payoffs
    least = -payoffs.steps[-1] if payoffs.steps[-1] < 0 else NOMINAL_STEP * payoffs.span
    step = max(least, -payoffs.steps[len(payoffs.steps) // 2])
    prices = Prices(step, least, max(payoffs.prize, 0.0), payoffs.least_success)
    share = 0 if sense.is_view else _SPARE_WHILE_LEARNING if quota else 1
    spare = share * _SPARE_CELLS / len(cells)
    bans = np.array(sorted(key for key, luck in memory.luck.items() if luck < RARE), np.int64)
    kinds = sense.watched, *sense.classify(rules.edits.numpy())
    nodes = int(spare), _FURTHER_WHILE_LEARNING if quota else _FURTHER
    aims = Aims(float(quota), memory.stuck > 0, *nodes, payoffs.has_gains, *kinds, bans)
    steps, chances, boards = search(
        lay_out(rules, shape, sense.is_view), prices, aims, model.curiosity, cells, _state(board)
    )
    maps = boards.reshape(-1, *shape)

    def expected(number: int, state: int) -> Board | None:
        pose, at = divmod(state, len(cells))
        return None if number < 0 else Board(maps[number], pose, *divmod(at, shape[1]))

    pairs = zip(steps.tolist(), chances.tolist(), strict=True)
    return tuple(Move(action, expected(*after), chance) for (action, *after), chance in pairs)


def _in_a_line(board: Board) -> np.ndarray:
    return board.cells.reshape(-1, board.cells.shape[2])


def _state(board: Board) -> int:
    rows, cols, _ = board.cells.shape
    return (board.pose * rows + board.row) * cols + board.col
