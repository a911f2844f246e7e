import itertools
import weakref

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence

from agents import Demonstrations, load_agent
from gridnav_env.rendering import frames, palette
from gridnav_env.rendering.frames import pygame
from gridnav_env.rendering.window import Window
from tests.gridnav_env.test_maps import TEXT, write
from tests.gridnav_env.test_pits import FOUR_BY_THREE
from tests.worlds import ROOM, SE, E, make
from train.drawing import sweeps
from train.drawing.episodes import episode_frames, film
from train.drawing.files import save_frames
from train.notebook import show_episode, show_map, show_value_iteration


def stepped(mode, **settings):
    env = make(map=ROOM, start=(0, 0), goal=(2, 4), render_mode=mode, **settings)
    env.reset()
    env.step(E), env.step(E), env.step(SE)
    return env


def test_text():
    assert stepped("ansi").render() == "S**..\n.#.A.\n....G\n...#.\n"


def test_a_frame_shows_each_thing_in_its_cell():
    frame = stepped("rgb_array").render()
    assert frame.shape == (256, 320, 3) and frame.dtype == np.uint8
    expected = {
        (1, 1): palette.INK,
        (2, 0): palette.FLOOR,
        (0, 0): palette.ROUTE,
        (0, 1): palette.ROUTE,
        (1, 3): palette.AGENT_MARK,
        (2, 4): palette.GOAL_MARK,
    }
    for cell, colour in expected.items():
        assert frame[32::64, 32::64][cell].tolist() == pytest.approx(colour, abs=6)


def test_terrain_is_drawn():
    env = make(terrain=(3, 8), render_mode="rgb_array")
    seen, _ = env.reset(seed=0)
    corners = env.render()[2::32, 2::32]
    assert all((corners[seen[3 + kind] == 1] == palette.GROUNDS[kind]).all() for kind in (0, 1))


def test_a_vector_env_draws_each_env():
    env = gym.make_vec("GridNav-v0", 2, render_mode="rgb_array")
    env.reset(seed=0)
    first, second = env.render()
    assert first.shape == (512, 512, 3) and (first != second).any()


def test_a_long_episode_makes_few_frames():
    assert 2 < len(episode_frames("converged", size=151, layout="maze")) <= 61


def test_a_window_outlives_an_earlier_one():
    first, second = (stepped("human", on_collision="stay") for _ in range(2))
    first.close(), second.step(E)
    assert not second.unwrapped._viewer.window.closed
    second.close()


def test_windows_close_alone():
    first, second, third = (stepped("human", on_collision="stay") for _ in range(3))
    windows = [env.unwrapped._viewer.window for env in (first, second, third)]
    first.close()
    pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=windows[1]._window))
    third.step(E), second.step(E)
    assert [window.closed for window in windows] == [True, True, False]
    third.close()


def test_play_records_what_a_person_steers(gridnav, tmp_path, monkeypatch):
    keys, show, frames_shown = (
        ["up", "right", "d", "c", "[3]", "escape"],
        Window.show,
        itertools.count(),
    )

    def typing(window, frame, _rate):
        show(window, frame, 0)
        if next(frames_shown) % 40 == 0:  # Slowly enough to wait out the pause between episodes.
            key = pygame.key.key_code(keys.pop(0))
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key, window=window._window))

    monkeypatch.setattr(Window, "show", typing)
    code, out, _ = gridnav("play", "--map", write(tmp_path / "a.txt", TEXT), "--record", "mine.npz")
    assert (code, out) == (
        0,
        "failed in 1 steps; return -1.010\nreached the goal in 4 steps; return 0.952\n",
    )
    assert Demonstrations.load("mine.npz").actions.tolist() == [E, E, SE, SE]


def test_a_gif_shows_its_frames_and_holds_few_at_a_time(tmp_path):
    made, alive = [], []

    def watched():
        for frame in film(load_agent("converged"), 0, 6, size=8):
            made.append((weakref.ref(frame), frame[::16, ::16].copy()))
            alive.append(len({id(one()) for one, _ in made} - {id(None)}))
            yield frame

    save_frames(watched(), tmp_path / "a.gif")
    distinct = [
        next(same) for _, same in itertools.groupby((f for _, f in made), np.ndarray.tobytes)
    ]
    with Image.open(tmp_path / "a.gif") as gif:
        shown = [np.array(one.convert("RGB"))[::16, ::16] for one in ImageSequence.Iterator(gif)]
    assert max(alive) <= 4 < len(shown) == len(distinct)
    assert np.abs(np.array(shown, int) - distinct).mean(axis=(1, 2, 3)).max() < 3


def test_a_heading_is_drawn():
    env = make(map=np.zeros((1, 3)), start=(0, 0), goal=(0, 2), moves="drive", render_mode="ansi")
    seen, _ = env.reset(seed=0)
    pose, frames_seen = seen[3:, 0, 0].argmax(), set()
    for turn in range(4):
        assert env.render() == "^>v<"[(pose + turn) % 4] + ".G\n"
        frames_seen.add(frames.draw_scene(env.unwrapped.simulator.scene()).tobytes())
        env.step(1)
    assert len(frames_seen) == 4


def test_space_pauses_and_a_wide_frame_fits_the_desktop(monkeypatch):
    window, frame, draws = Window("a"), np.zeros((500, 5000, 3), np.uint8), []
    window.show(frame, 0)
    assert window._window.get_surface().get_width() < pygame.display.get_desktop_sizes()[0][0]
    if hasattr(pygame, "Window"):
        assert window._window.resizable
    else:
        assert pygame.display.get_surface().get_flags() & pygame.RESIZABLE
    draw = window._draw

    def pressing(*arguments):
        draws.append(1)
        if len(draws) in (1, 4):
            pygame.event.post(
                pygame.event.Event(pygame.KEYDOWN, key=pygame.K_SPACE, window=window._window)
            )
        draw(*arguments)

    monkeypatch.setattr(window, "_draw", pressing)
    window.show(frame, 0), window.close()
    assert len(draws) == 4


def test_a_notebook_shows_episodes_arrays_and_value_iteration():
    assert "image/gif" in show_episode("vin", size=8)._repr_html_()
    values = np.where(ROOM, np.inf, np.arange(20).reshape(4, 5))
    bare, with_arrows = show_map(ROOM, values), show_map(ROOM, values.ravel(), np.full((4, 5), E))
    assert (
        bare._repr_png_().startswith(b"\x89PNG") and (bare.frames[0] != with_arrows.frames[0]).any()
    )
    for agent in (None, "vin"):
        steps = show_value_iteration(agent, size=8).frames
        assert len({frame[40:550].tobytes() for frame in steps}) > 3


def test_exact_value_iteration_runs_until_it_has_converged_on_one_scale(monkeypatch):
    panels, draw = [], sweeps.value_panel
    monkeypatch.setattr(sweeps, "value_panel", lambda *one: panels.append(one) or draw(*one))
    show_value_iteration(**FOUR_BY_THREE)
    (*_, first_scale, _), (*_, last_scale, marks) = panels[0], panels[-1]
    assert marks.numbers[2] == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=1e-3)
    assert marks.steps[2].tolist() == [[-1, 0], [0, -1], [0, -1], [0, -1]]
    assert (first_scale.levels == last_scale.levels).all() and not marks.where[:2, 3].any()


@pytest.mark.parametrize(("gamma", "value", "step"), [(1, 0.7, 1), (0.5, 0.2, -1)])
def test_a_discount_makes_a_near_small_prize_the_better(monkeypatch, gamma, value, step):
    """A pit that pays 0.3 is one step away, and the goal three. A step costs 0.1."""
    panels, draw = [], sweeps.value_panel
    monkeypatch.setattr(sweeps, "value_panel", lambda *one: panels.append(one) or draw(*one))
    world = {"terrain": ["pit"], "zones": ["H"], "hazard_reward": 0.3, "step_cost": 0.1}
    show_value_iteration(map=["HS..G"], moves=4, gamma=gamma, **world)
    marks = panels[-1][-1]
    assert marks.numbers[0, 1] == pytest.approx(value) and marks.steps[0, 1, 1] == step


def test_a_map_shows_its_pits_and_ignores_what_is_given_where_no_move_is_made():
    world = {"map": ["S~.G", ".#.X"], "terrain": [3, "pit"], "zones": ["~", "X"], "moves": 4}
    values, actions = np.arange(8.0), np.ones(8)
    plain = show_map(values=values, actions=actions, **world).frames[0]
    values[[3, 5, 7]], actions[[3, 5, 7]] = 99, -1
    assert (show_map(values=values, actions=actions, **world).frames[0] == plain).all()
    turned = np.r_[2, actions[1:]]  # At the start, where the agent must not hide it.
    east, south = (show_map(actions=one, **world).frames[0] for one in (actions, turned))
    assert (east != south).any()
    with pytest.raises(ValueError, match="each a cost or 'pit'"):
        show_map(["S.XG"], terrain=["pits"], zones=["X"])
    with pytest.raises(ValueError, match="one of zones for each of terrain"):
        show_map(["S.XG"], zones=["X"])


def test_a_map_names_its_moves_and_a_picture_takes_a_title_and_any_format(tmp_path):
    rows, east = ["S...", "...G"], np.full(8, 1)
    assumed, told = (
        show_map(rows, actions=east, **moves).frames[0] for moves in ({}, {"moves": 4})
    )
    assert (assumed[:40] != told[:40]).any() and (assumed[40:] != told[40:]).any()
    values = np.arange(8.0)
    plain = show_map(rows, values).frames[0]
    assert (
        show_map(rows, values + 9 * (values == 7)).frames[0] == plain
    ).all()  # The goal has none.
    assert (show_map(np.zeros((2, 4)), values, start=(0, 0), goal=(1, 3)).frames[0] == plain).all()
    titled = show_map(rows, values, title="A")
    assert (titled.frames[0][-len(plain) :] == plain).all() and len(titled.frames[0]) > len(plain)
    for name, start in (("a.svg", b"<?xml"), ("a.pdf", b"%PDF")):
        titled.save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)


def test_a_progress_bar_does_not_flood_a_log(gridnav):
    assert (
        gridnav("train", "--size", 6, "--imitation-steps", 400, "--steps", 5000)[2].count("\r") <= 6
    )
