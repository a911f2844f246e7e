"""A model's episode in another env: that env's own frame, beside the model's map and plan."""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageOps

from agents import Agent
from agents.evaluation.envs import LONGEST_EPISODE
from agents.evaluation.games import OneEpisode
from agents.evaluation.rollouts import AgentActor
from agents.other_envs import testing_env
from agents.world_model.pilot import Memory
from agents.world_model.situations import EMPTY, MARGIN, UNSEEN, Board
from agents.world_model.wording import Names, plane_name
from gridnav_env.grid import AGENT, GOAL, WALLS
from gridnav_env.playing import play
from gridnav_env.rendering.frames import pygame, surface_of
from gridnav_env.rendering.palette import (
    AGENT_MARK,
    FLOOR,
    FOG,
    GOAL_MARK,
    GROUNDS,
    INK,
    PAPER,
    ROUTE,
)
from train.drawing.panels import Panel, heat, label, side_by_side

_SIDE, _LARGEST_CELL, _WORD_PIXELS = 512, 72, 18
_COLOURS = [(236, 120, 110), (120, 205, 130), (130, 165, 240), (185, 140, 225), (240, 220, 90)]
_COLOURS += [(105, 108, 115), *GROUNDS]
"""By a thing's colour, in Minigrid's order."""


def frames_in(env: Any, agent: Agent, seed: int, most: int) -> list[np.ndarray]:
    """At most so many frames of an episode, evenly spaced, with its end among them."""
    if not agent.abilities.any_env:
        raise ValueError("only an agent from ModelBased is drawn in another env; drop the env")
    with testing_env(env, draws=True) as (played, first_seed):
        if not isinstance(played, gym.Env):
            raise ValueError(f"env must be one Gymnasium env, or its id; got {type(env).__name__}")
        can_draw = "rgb_array" in played.metadata.get("render_modes", ())
        if can_draw and played.render_mode != "rgb_array":
            raise ValueError('the env draws no frames; make it with render_mode="rgb_array"')
        game = OneEpisode(played, first_seed + seed, np.ones(1), LONGEST_EPISODE)
        act, frames, stride = AgentActor(agent, game), [], 1
        for step, (live, _) in enumerate(play(game, act)):
            seen = game.observe(live)
            if most > 1 and step % stride == 0:
                frames.append(_frame(played, agent, seen, act.memory))
            if len(frames) == most:  # Its length is not known until it ends.
                frames, stride = frames[::2], 2 * stride
        last = game.observe(live)
        if isinstance(last, np.ndarray) and not last[AGENT].any():  # Some envs clear it at the end.
            last = seen
        (memory,) = agent.policy.think(last, act.memory, False)
        return [*frames, _frame(played, agent, last, act.memory and (memory._replace(plan=()),))]


def _frame(env: gym.Env, agent: Agent, seen: Any, memories: tuple[Memory] | None) -> np.ndarray:
    """On a static map a model has no memory, and its plan is the value of every cell."""
    policy, scale = agent.policy, None
    board, plan, *_ = memories[0] if memories else policy.think(seen, None, True)[0]
    if policy.model.sense.is_view:
        corner, colours, words = _of_views(board, policy.names)
    else:
        corner, colours, words = _of_planes(board)
    if (insight := agent.inspect(seen)) is not None:
        is_bare = (colours == FLOOR).all(axis=2)
        scale = heat(insight.value.reshape(-1, *is_bare.shape).max(axis=0), is_bare, "viridis", 1)
        colours[is_bare], plan = scale.colours[is_bare], ()
    stops = [board, *(move.expected for move in plan if move.expected is not None)]
    path = np.array([(stop.row, stop.col) for stop in stops]) - corner
    picture = _draw(colours, words, path, board.pose if policy.model.sense.poses == 4 else None)
    panels = [Panel("Its map and its plan", picture, scale)]
    if env.render_mode == "rgb_array":
        panels.insert(0, Panel("The env", _fitted(np.asarray(env.render()))))
    return side_by_side(panels)


def _of_views(board: Board, names: Names) -> tuple[np.ndarray, np.ndarray, dict]:
    """The first (row, col) that it has seen; from there, each cell's colour; and any words."""
    seen = np.argwhere(board.cells[1:, :, 0] != UNSEEN) + np.array([1, 0])
    (top, left), (bottom, right) = seen.min(axis=0), seen.max(axis=0) + 1
    kinds, hues, states = board.cells[top:bottom, left:right].transpose(2, 0, 1)
    colours = np.array(_COLOURS, np.uint8)[hues % len(_COLOURS)]
    colours[kinds == EMPTY], colours[kinds == UNSEEN] = FLOOR, FOG
    # The commonest thing is some kind of wall, whose name would only clutter.
    commonest = np.bincount(kinds[kinds > EMPTY], minlength=1).argmax()
    colours[(kinds == commonest) & (kinds > EMPTY)] = INK
    words = {
        (row, col): [names.value(0, kinds[row, col])]
        + [names.value(2, states[row, col])] * bool(states[row, col])
        for row, col in np.argwhere((kinds > EMPTY) & (kinds != commonest)).tolist()
    }
    if (carried := board.cells[0, 0, 0]) > EMPTY:
        words[board.row - top, board.col - left] = [names.value(0, carried)]
    return np.array([top, left]), colours, words


def _of_planes(board: Board) -> tuple[np.ndarray, np.ndarray, dict]:
    """As ``_of_views``. A cell takes the colour of its last plane."""
    cells, words = board.cells[MARGIN:-MARGIN, MARGIN:-MARGIN, :-1], dict[tuple, list[str]]()
    colours = np.full((*cells.shape[:2], 3), FLOOR, np.uint8)
    for row, col, plane in np.argwhere(cells).tolist():
        ground = GROUNDS[plane % len(GROUNDS)]
        colours[row, col] = {WALLS: INK, GOAL: GOAL_MARK}.get(plane, ground)
        if plane != WALLS:
            words.setdefault((row, col), []).append(plane_name(plane))
    return np.array([MARGIN, MARGIN]), colours, words


def _draw(colours: np.ndarray, words: dict, path: np.ndarray, heading: int | None) -> np.ndarray:
    """The agent stands on the path's first cell."""
    size = int(np.clip(_SIDE // max(colours.shape[:2]), 1, _LARGEST_CELL))
    frame = colours.repeat(size, axis=0).repeat(size, axis=1)
    surface, centres = surface_of(frame), ((path[:, ::-1] + 0.5) * size).tolist()
    if len(centres) > 1:
        pygame.draw.lines(surface, ROUTE, False, centres, max(2, size // 8))
        pygame.draw.circle(surface, ROUTE, centres[-1], size / 6)
    if heading is None:
        pygame.draw.circle(surface, AGENT_MARK, centres[0], size / 3)
    else:
        ahead = pygame.Vector2(0, -0.45 * size).rotate(90 * heading)
        corners = [ahead.rotate(angle) + centres[0] for angle in (0, 135, -135)]
        pygame.draw.polygon(surface, AGENT_MARK, corners)
    for (row, col), lines in words.items() if size >= _WORD_PIXELS else ():
        for number, line in enumerate(lines):
            text, down = label(line, 2 * size // 5 + 2), 0.5 + 0.3 * (number - (len(lines) - 1) / 2)
            surface.blit(text, text.get_rect(center=((col + 0.5) * size, (row + down) * size)))
    return _fitted(frame, grows=False)


def _fitted(frame: np.ndarray, grows: bool = True) -> np.ndarray:
    """In the middle of a square, so that all frames are of one size while the map grows."""
    picture, square = Image.fromarray(frame), Image.new("RGB", (_SIDE, _SIDE), PAPER)
    if grows or max(picture.size) > _SIDE:
        picture = ImageOps.contain(picture, square.size, Image.Resampling.NEAREST)
    square.paste(picture, ((_SIDE - picture.width) // 2, (_SIDE - picture.height) // 2))
    return np.array(square)
