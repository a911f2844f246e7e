"""The manual's code runs as written, and its links lead somewhere."""

import json
import re
import runpy
import shlex
from importlib import import_module
from inspect import signature
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from agents import plan_route
from agents.planners import PLANNERS
from gridnav_env.layouts import LAYOUTS
from gridnav_env.options import NAMES
from tests.gridnav_env.test_maps import write
from train.cli.parser import parse
from train.experiments.files import load_experiment

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(f"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in pattern.findall(page.read_text("utf-8"))
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    if "model" in names:
        assert names["evaluate"](names["model"], episodes=20, env=names.get("large")).success == 1


@pytest.mark.parametrize("code", blocks("console"))
def test_commands_parse(code):
    for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
        if program == "gridnav":
            assert parse(arguments)["command"] == arguments[0]


@pytest.mark.parametrize("code", blocks("toml"))
def test_experiments_load(code, tmp_path):
    assert len(load_experiment(str(write(tmp_path / "a.toml", code))).jobs) == 12


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda path: path.stem
)
def test_examples_learn(path, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with patch.dict(PLANNERS), patch.dict(LAYOUTS):
        runpy.run_path(str(path), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > (0.5 if path.stem == "frozen_lake" else 0.6)


def test_the_reference_lists_the_public_names_and_their_arguments():
    sections = re.split("^## `(.*)`$", (ROOT / "docs/reference.md").read_text("utf-8"), flags=re.M)
    assert "agents" in sections
    for module, text in zip(map(import_module, sections[1::2]), sections[2::2], strict=True):
        listed = dict(re.findall(r"^\| `(\w+)(?:\((.*?)\))?` \|", text, re.MULTILINE))
        assert set(listed) == set(getattr(module, "__all__", listed)) != set()
        for name, arguments in listed.items():
            item = getattr(module, name)
            if arguments:
                assert arguments.replace("*", "").split(", ") == list(signature(item).parameters)


def test_the_environments_page_has_every_argument():
    assert all(f"`{name}`" in (ROOT / "docs/environment.md").read_text("utf-8") for name in NAMES)


def test_the_notebook_ends_with_an_agent_that_beats_its_teacher():
    names = {}
    for cell in json.loads((ROOT / "docs/examples/ladder.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    scores = names["scores"]
    assert scores.expected_return > scores.teacher_return + 0.1
    assert scores.expected_return > (scores.teacher_return + scores.optimal_return) / 2
    # Diagonals are safer beside walls, but it must not learn a sawtooth for open floor.
    assert plan_route(np.zeros((9, 40)), (4, 2), (4, 37), names["careful"]).length == 35


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]
