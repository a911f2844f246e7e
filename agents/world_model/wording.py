"""The rules as lines of text."""

import itertools
from typing import NamedTuple

import numpy as np

from agents.world_model.drift import Drift
from agents.world_model.experience import JUMPS
from agents.world_model.model import WorldModel
from agents.world_model.plane_sense import PlaneSense
from agents.world_model.situations import (
    AHEAD,
    COPY,
    EMPTY,
    KEEP,
    NEAR,
    OFFSETS,
    OWN,
    SAME,
    run_tests,
)
from agents.world_model.view_sense import COLOUR, KIND, STATE
from agents.world_model.walks import RARE
from gridnav_env.grid import AGENT, WALLS

Test = tuple[int, int, int, bool]
"""A slot, a channel, a value, and whether the cell has it."""


class Names(NamedTuple):
    """For the actions, and for the values of a view's three numbers. The rest go by number."""

    actions: tuple[str, ...] = ()
    values: tuple[tuple[str, ...], ...] = (("unseen", "nothing"), (), ())

    def action(self, action: int) -> str:
        return self.actions[action] if action < len(self.actions) else f"action {action}"

    def value(self, channel: int, value: int) -> str:
        return self.values[channel][value] if value < len(self.values[channel]) else str(value)


NAMES = {
    None: Names(),
    "minigrid": Names(
        ("left", "right", "forward", "pickup", "drop", "toggle", "done"),
        (
            ("unseen", "nothing", "wall", "floor", "door", "key", "ball", "box", "goal", "lava"),
            ("red", "green", "blue", "purple", "yellow", "grey"),
            ("open", "closed", "locked"),
        ),
    ),
}
_TURNS = "", "turns right", "turns round", "turns left"
_ENDINGS = {0: [], 1: ["the episode ends"], JUMPS: ["it lands far away"]}
_NUMBERS = "kind", "colour", "state"


def describe_rules(model: WorldModel, names: Names) -> list[str]:
    """A line for each leaf of an outcome's tree that it has really met. Idle steps get none."""
    rules, (situations, events, moments) = model.rules, model.experience.read()
    sense, lines = model.sense, []
    words = _ViewWords(names) if sense.is_view else _PlaneWords(sense.channels, rules.poses)
    for number, outcome in enumerate(rules.outcomes.tolist()):
        pose, action, next_pose, down, right, ends, edit = outcome
        rows = (events == outcome).all(axis=1)
        effects = words.motion(pose, next_pose, down, right)
        effects += words.edits(rules.edits[edit].numpy()) + _ENDINGS[ends]
        for tests, chance in rules.leaves(number):
            table = np.array(tests, int).reshape(-1, 4)
            met = (run_tests(situations[rows], table[:, :3].copy()) == table[:, 3]).all(axis=1)
            count, total, _ = moments[rows][met].sum(axis=0)
            if chance >= RARE and count and (effects or total > 0):
                causes = names.action(action), *words.pose(pose), *words.conditions(tests)
                pays = [f"it pays {total / count:.2g}"] * bool(total)
                how_often = f" ({chance:.0%} of the time)" * (chance < 1 - RARE)
                lines.append(f"{', '.join(causes)}: {', '.join(effects + pays)}{how_often}")
    restless = np.flatnonzero(sense.restless() & ~sense.drifting()).tolist()
    lines += _drift_rules(sense.drift) if isinstance(sense, PlaneSense) else []
    return lines + [f"{words.thing(one)} changes by itself" for one in restless]


def _drift_rules(drift: Drift) -> list[str]:
    """Where a lone mark of each plane that drifts may be after a step, and what walls change."""
    lines, drifting = [], np.flatnonzero(drift.planes.numpy())

    def fate(channel: int, wall: int | None) -> str:
        cells = np.zeros((5, 5, len(drift.planes)), np.uint8)
        cells[2, 2, channel] = 1
        if wall is not None:
            cells[*2 + OFFSETS[wall], WALLS] = 1
        chances = drift.forecast(cells, 1)[0, 1:-1, 1:-1][..., drifting]
        return (
            " or ".join(
                f"{plane_name(drifting[plane])} at {row - 1, col - 1}"
                + f" ({chances[row, col, plane]:.0%} of the time)"
                * bool(chances[row, col, plane] < 1 - RARE)
                for row, col, plane in np.argwhere(chances >= RARE).tolist()
            )
            or "nothing"
        )

    for channel in drifting.tolist():
        lines.append(
            f"by itself, {plane_name(channel)}: it becomes {(usual := fate(channel, None))}"
        )
        for slot in NEAR.tolist():
            if np.abs(OFFSETS[slot]).sum() == 1 and (walled := fate(channel, slot)) != usual:
                lines.append(
                    f"by itself, {plane_name(channel)}, wall at {_at(slot)}: it becomes {walled}"
                )
    return lines


def plane_name(channel: int) -> str:
    """That of a map's plane, by its number in an observation."""
    return ("wall", "goal")[channel] if channel < AGENT else f"plane {channel + 1}"


class _PlaneWords(NamedTuple):
    """Places are (row, col) from the agent."""

    channels: int
    poses: int

    def thing(self, channel: int) -> str:
        return "edge" if channel == self.channels - 1 else plane_name(channel)

    def pose(self, pose: int) -> list[str]:
        return [f"pose {pose % self.poses}"] * (self.poses > 1) + ["sliding"] * (pose >= self.poses)

    def conditions(self, tests: tuple[Test, ...]) -> list[str]:
        return [
            f"{'' if has else 'not '}{('no', 'one')[value - 1]} {self.thing(channel)} left"
            if slot == OWN
            else f"{'' if has else 'no '}{self.thing(channel)} at {_at(slot)}"
            for slot, channel, value, has in sorted(tests, key=lambda test: not test[3])
        ]

    def motion(self, pose: int, next_pose: int, down: int, right: int) -> list[str]:
        effects = [f"it moves by {down, right}"] * bool(down or right)
        if (next_pose - pose) % self.poses:
            effects.append(f"its pose becomes {next_pose % self.poses}")
        return effects + ["it slides on"] * (next_pose >= self.poses)

    def edits(self, edit: np.ndarray) -> list[str]:
        return [
            f"{self.thing(channel)} {'appears' if edit[slot, channel] else 'goes'} at {_at(slot)}"
            for slot, channel in np.argwhere(edit != KEEP)
        ]


class _ViewWords(NamedTuple):
    """Places are as the agent faces."""

    names: Names

    def thing(self, kind: int) -> str:
        return self.names.value(KIND, kind)

    def pose(self, pose: int) -> list[str]:
        return []

    def conditions(self, tests: tuple[Test, ...]) -> list[str]:
        # A comparison with the thing ahead is told as a part of what is carried.
        moved = [
            (OWN if (slot, value) == (AHEAD, SAME) else slot, channel, value, has)
            for slot, channel, value, has in tests
        ]
        moved.sort(key=lambda test: (test[0] != AHEAD, test[0]))
        forms = {AHEAD: "facing {}", OWN: "carrying {}"}
        return [
            forms.get(slot, f"with {{}} {_place(slot)}").format(self._noun(list(own)))
            for slot, own in itertools.groupby(moved, lambda test: test[0])
        ]

    def _noun(self, tests: list[Test]) -> str:
        words = []
        for channel, lead in ((KIND, ""), (COLOUR, "of colour "), (STATE, "in state ")):
            own = [(value, has) for _, number, value, has in tests if number == channel]
            named = [(self.names.value(channel, value), has) for value, has in own if value != SAME]
            it_is, it_is_not = ([name for name, has in named if has == one] for one in (1, 0))
            if it_is:
                words.append(lead + it_is[0])
            elif channel == KIND:
                others = " or ".join(name for name in it_is_not if name != self.thing(EMPTY))
                noun = "something" if (EMPTY, False) in own else "anything"
                words.append(f"{noun} but {others}" if others else noun)
            elif it_is_not:
                words.append(f"not {lead}{' or '.join(it_is_not)}")
            same = f"of that {_NUMBERS[channel]}"
            words += [same if has else f"not {same}" for value, has in own if value == SAME]
        return " ".join(words)

    def motion(self, pose: int, turn: int, down: int, right: int) -> list[str]:
        effects = [f"it moves {_way(down, right)}"] * bool(down or right)
        return effects + [f"it {_TURNS[turn]}"] * bool(turn)

    def edits(self, edit: np.ndarray) -> list[str]:
        effects = []
        for slot in np.flatnonzero((edit != KEEP).any(axis=1)).tolist():
            kind, colour, state = edit[slot].tolist()
            if kind >= COPY:
                effects.append(f"{_holder(slot)} gets what {_holder(kind - COPY)} held")
            elif kind == EMPTY:
                if COPY + slot not in edit[:, KIND]:
                    effects.append(f"{_holder(slot)} is emptied")
            elif kind != KEEP:
                tests = [(slot, KIND, kind, True), (slot, COLOUR, colour, True)]
                tests += [(slot, STATE, state, True)] * bool(state)
                effects.append(f"{_holder(slot)} gets {self._noun(tests)}")
            else:
                owner = "its" if slot == AHEAD else f"{_holder(slot)}'s"
                effects += [
                    f"{owner} {_NUMBERS[channel]} becomes {self.names.value(channel, value)}"
                    for channel, value in ((COLOUR, colour), (STATE, state))
                    if value != KEEP
                ]
        return effects


def _at(slot: int) -> tuple[int, ...]:
    return tuple(OFFSETS[slot].tolist())


def _way(down: int, right: int) -> str:
    parts = (-down, "ahead"), (down, "back"), (right, "right"), (-right, "left")
    return " and ".join(f"{cells} {way}" if cells > 1 else way for cells, way in parts if cells > 0)


def _place(slot: int) -> str:
    return _way(*OFFSETS[slot].tolist()) or "underfoot"


def _holder(slot: int) -> str:
    return "the hand" if slot == OWN else f"the cell {_place(slot)}"
