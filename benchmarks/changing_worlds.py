"""Small worlds of planes that change, with their exact optimum. They share no code with the model.

``python -m benchmarks.changing_worlds [NAME...]`` trains ``ModelBased`` on each.
"""

import sys
import time
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents import ModelBased, ModelPolicy, evaluate

SIDE, STEP, TIME_LIMIT = 9, -0.01, 100
STEPS, SEEDS, EPISODES, TEST_SEED = 20_000, range(5), 200, 10**6
_MOST_STATES = 3000
"""A task is drawn again if so many states show no way to solve it."""
WAYS = (-1, 0), (0, 1), (1, 0), (0, -1)
Cell = tuple[int, int]


class State(NamedTuple):
    """The agent, and the cells of each of a world's two kinds of thing."""

    agent: Cell
    first: frozenset = frozenset()
    second: frozenset = frozenset()


def beside(cell: Cell, way: Cell) -> Cell:
    return cell[0] + way[0], cell[1] + way[1]


class World(gym.Env):
    """Planes for walls, goal, agent and two kinds of thing. Every task can be solved.

    A subclass has ``furnish``, which returns the first state, and ``move``, which returns the next
    and any reward beyond the step's. Reaching the goal pays 1.
    """

    observation_space = gym.spaces.MultiBinary((5, SIDE, SIDE))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        while True:
            floor = [(row, col) for row in range(1, SIDE - 1) for col in range(1, SIDE - 1)]
            self.walls = set(np.ndindex(SIDE, SIDE)) - set(floor)
            order = self.np_random.permutation(len(floor))
            self.state = self.furnish([floor[index] for index in order])
            if self.optimum(until_solved=True) > -np.inf:
                self.steps = 0
                return self.observe(), {}

    def divide(self, floor: list[Cell]) -> tuple[Cell, list[Cell], list[Cell]]:
        """Builds a wall with one gap. Returns that, and the cells on both sides."""
        way = WAYS[self.np_random.integers(4)]
        depth = {cell: int(np.dot(np.subtract(cell, SIDE // 2), way)) for cell in floor}
        gap, *rest = (cell for cell in floor if depth[cell] == 1)
        self.walls |= set(rest)
        near = [cell for cell in floor if depth[cell] < 1]
        return gap, near, [cell for cell in floor if depth[cell] > 1]

    def ends(self, state: State) -> bool:
        return state.agent == self.goal

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        (self.state, reward), self.steps = self.move(self.state, WAYS[action]), self.steps + 1
        ends = self.ends(self.state)
        is_late = self.steps >= TIME_LIMIT
        return self.observe(), STEP + reward + ends, ends, is_late, {"is_success": ends}

    def observe(self) -> np.ndarray:
        planes, (agent, *things) = np.zeros(self.observation_space.shape, np.int8), self.state
        marked = self.walls, {self.goal} - {None}, [agent], *things
        for plane, cells in zip(planes, marked, strict=True):
            for cell in cells:
                plane[cell] = 1
        return planes

    def optimum(self, until_solved: bool = False) -> float:
        """The best return from here, breadth first. A state's rewards so far depend on it alone."""
        level, seen, best = {self.state: 0.0}, {self.state}, -np.inf
        while level and len(seen) < (_MOST_STATES if until_solved else np.inf):
            following = {}
            for state, total in level.items():
                for after, reward in (self.move(state, way) for way in WAYS):
                    if self.ends(after):
                        best = max(best, total + STEP + reward + 1)
                    elif after not in seen:
                        seen.add(after)
                        following[after] = total + STEP + reward
            level = following
            if best > -np.inf and (until_solved or not isinstance(self, Coins)):
                break
        return best


class Coins(World):
    """Each of five coins pays 0.1, and so may not be worth its detour."""

    def furnish(self, floor: list[Cell]) -> State:
        self.goal, self.walls = floor[0], self.walls | set(floor[7:14])
        return State(floor[1], frozenset(floor[2:7]))

    def move(self, state: State, way: Cell) -> tuple[State, float]:
        if (cell := beside(state.agent, way)) in self.walls:
            return state, 0
        return State(cell, state.first - {cell}), 0.1 * (cell in state.first)


class AllCoins(Coins):
    """There is no goal, and the last coin ends the episode."""

    def furnish(self, floor: list[Cell]) -> State:
        state, self.goal = super().furnish(floor), None
        return state

    def ends(self, state: State) -> bool:
        return not state.first


class Boxes(World):
    """Boxes lie about, one of them in the only gap. A box moves if the cell beyond is free."""

    def furnish(self, floor: list[Cell]) -> State:
        gap, near, far = self.divide(floor)
        self.goal = far[0]
        return State(near[0], frozenset([gap, *near[1:4], far[1]]))

    def move(self, state: State, way: Cell) -> tuple[State, float]:
        (agent, boxes, holes), cell = state, beside(state.agent, way)
        if cell in self.walls or cell in holes:
            return state, 0
        if cell not in boxes:
            return State(cell, boxes, holes), 0
        if (beyond := beside(cell, way)) in self.walls or beyond in boxes or beyond == self.goal:
            return State(agent, boxes, holes), 0
        return State(cell, boxes - {cell} | {beyond} - holes, holes - {beyond}), 0


class Holes(Boxes):
    """A hole blocks the gap, until a box fills it."""

    def furnish(self, floor: list[Cell]) -> State:
        gap, near, far = self.divide(floor)
        self.goal = far[0]
        return State(near[0], frozenset(near[1:3]), frozenset([gap, near[3]]))


class Switch(World):
    """A gate blocks the gap. Stepping on a switch opens any gate beside it, diagonals included."""

    def furnish(self, floor: list[Cell]) -> State:
        gap, near, far = self.divide(floor)
        self.goal, switch = far[0], next(one for one in near if self.touch(one, gap))
        start, decoy, *_ = (cell for cell in near[::-1] if cell != switch)
        return State(start, frozenset([switch, decoy]), frozenset([gap]))

    @staticmethod
    def touch(one: Cell, other: Cell) -> bool:
        return max(abs(one[0] - other[0]), abs(one[1] - other[1])) == 1

    def move(self, state: State, way: Cell) -> tuple[State, float]:
        (_, switches, gates), cell = state, beside(state.agent, way)
        if cell in self.walls or cell in gates:
            return state, 0
        opened = {gate for gate in gates if cell in switches and self.touch(cell, gate)}
        return State(cell, switches, gates - opened), 0


class Ice(World):
    """The agent slides until the next cell is a wall, and must come to rest on the goal."""

    def furnish(self, floor: list[Cell]) -> State:
        self.goal, self.walls = floor[0], self.walls | set(floor[2:10])
        return State(floor[1])

    def slides(self, state: State, cell: Cell) -> bool:
        return True

    def move(self, state: State, way: Cell) -> tuple[State, float]:
        cell = state.agent
        while beside(cell, way) not in self.walls:
            cell = beside(cell, way)
            if not self.slides(state, cell):
                break
        return state._replace(agent=cell), 0


class IcePatches(Ice):
    """Only the marked half of the floor is ice."""

    def furnish(self, floor: list[Cell]) -> State:
        return super().furnish(floor)._replace(first=frozenset(floor[10:35]))

    def slides(self, state: State, cell: Cell) -> bool:
        return cell in state.first


WORLDS = {
    world.__name__: world for world in (Coins, AllCoins, Boxes, Holes, Switch, Ice, IcePatches)
}


def optimal_return(env: World, episodes: int, seed: int) -> float:
    return float(np.mean([env.reset(seed=seed + one) and env.optimum() for one in range(episodes)]))


if __name__ == "__main__":
    for name in sys.argv[1:] or WORLDS:
        best, successes, shares = optimal_return(WORLDS[name](), EPISODES, TEST_SEED), [], []
        for seed in SEEDS:
            began = time.process_time()
            model = ModelBased(ModelPolicy, WORLDS[name](), seed=seed).learn(STEPS)
            seconds = time.process_time() - began
            scores = evaluate(model, env=WORLDS[name](), episodes=EPISODES, seed=TEST_SEED)
            successes.append(f"{100 * scores.success:.1f}")
            shares.append(f"{100 * scores.episode_return / best:.1f}")
        print(
            f"| {name} | {seconds:.0f} s | {', '.join(successes)} | {', '.join(shares)} |",
            flush=True,
        )
