"""The ``gridnav`` command's arguments. It imports nothing heavy, so that help comes at once."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NoReturn

_AGENT = "a run folder, a saved agent, or a shipped one: vin, converged"
_PLANNERS = "vin (default), converged, hvin, gppn, fcn, cnn"
_ALGORITHMS = (
    "ppo (default), a2c, reinforce, qac, dqn, sarsa, recurrent, tabular-q, tabular-sarsa, none"
)
_LAYOUTS = "obstacles (default), scatter, maze, rooms, mixed"
_EXPERIMENTS = (
    "paper, methods, slip, terrain, scratch, reactive, size, iterations, maps, classic, mazes"
)
_CELL: dict[str, Any] = {"nargs": 2, "type": int, "metavar": ("ROW", "COL")}
_POINT: dict[str, Any] = _CELL | {"type": float}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gridnav: {message}; see {self.prog} --help\n")


def _add_rules(parser: Any) -> None:
    add = parser.add_argument
    add("--moves", type=int, help="8 (default) or 4")
    add("--corner-cutting", action=argparse.BooleanOptionalAction, help="diagonals pass corners")


def _add_env(parser: argparse.ArgumentParser, note: str | None = None) -> None:
    group = parser.add_argument_group("environment", note)
    add = group.add_argument
    add("--size", nargs="+", type=int, metavar="N", help="side, or rows and columns (default 16)")
    add("--layout", help=_LAYOUTS)
    add("--density", type=float, help="0 (an empty room) to 1")
    add("--map", metavar="FILE", help="a fixed map: .txt, .map, .yaml, .npy or an image")
    add("--start", **_CELL, help="a fixed start")
    add("--goal", **_CELL, help="a fixed goal")
    _add_rules(group)
    add("--on-collision", metavar="RULE", help="terminate (default) or stay")
    add("--slip", type=float, metavar="P", help="the chance that a move veers")
    add(
        "--terrain",
        nargs="*",
        type=float,
        metavar="COST",
        help="each extra ground's cost, such as 3 8",
    )
    add("--shaping", action=argparse.BooleanOptionalAction, help="potential-based reward shaping")
    add("--max-distance", type=float, metavar="D", help="the longest shortest path of a task")
    add("--max-steps", type=int, metavar="N", help="the time limit (default: by task)")
    add("--split", help="train, validation or test")


def _add_train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--planner", help=_PLANNERS)
    add("--algo", help=_ALGORITHMS)
    add("--no-pretrain", dest="pretrain", action="store_false", help="skip imitation")
    add("--no-baseline", dest="baseline", action="store_false", help="REINFORCE without a baseline")
    add("--init", help="aligned (default), or random: no hint about where moves lead")
    add("--no-symmetry", dest="symmetric", action="store_false", help="turns share no weights")
    add("--iterations", type=int, metavar="K", help="steps of value iteration")
    add("--demos", metavar="FILE", help="imitate these demonstrations instead of the expert")
    add("--epochs", type=int, metavar="N", help="passes over the demonstrations (default 30)")
    add("--imitation-steps", type=int, metavar="N", help="gradient steps of imitation")
    add("--imitation-seconds", type=float, metavar="S", help="imitate for this long instead")
    add("--steps", type=int, metavar="N", help="env steps of reinforcement learning")
    add("--learning-rate", type=float, metavar="R", help="the peak learning rate")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--device", help="auto (default), cpu or cuda")
    add("--out", metavar="DIR", help="the run folder (default: a new one in runs/)")
    add("--resume", action="store_true", help="go on with the run in --out, or the latest in runs/")
    _add_env(parser)


def _add_eval(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", help=_AGENT)
    add("--tasks", metavar="FILE", help="a MovingAI .scen, or a .mat of the VIN paper's")
    add("--episodes", type=int, metavar="N", help="default: 1000, or all in the file")
    add("--seed", type=int, metavar="N", help="the first task's seed (default 0)")
    add("--json", action="store_true", help="print JSON")
    _add_env(parser, "By default the agent's own, on the test split.")


def _add_render(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", help=_AGENT)
    add("--out", metavar="FILE", help="a .gif or .png (default: a window)")
    add("--episodes", type=int, metavar="N", help="default: 4 in a GIF, and no end in a window")
    add("--seed", type=int, metavar="N", help="the first task's seed (default 0)")
    _add_env(parser, "By default the agent's own, on the test split.")


def _add_play(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--record", metavar="FILE", help="save successful episodes, as .npz")
    parser.add_argument("--seed", type=int, metavar="N", help="default: a new one each time")
    _add_env(parser)


def _add_plan(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("map", help="a .txt, .map, .yaml, .npy or an image")
    add("--start", **_POINT, help="default: a text map's S")
    add("--goal", **_POINT, help="default: a text map's G")
    add("--agent", help=f"{_AGENT} (default)")
    add(
        "--world",
        action="store_true",
        help="start and goal are X Y, and all is in metres (ROS maps)",
    )
    add("--radius", type=float, metavar="R", help="keep this far from walls (default 0)")
    add("--json", action="store_true", help="print JSON")
    add("--out", metavar="FILE", help="draw the route over the value map, as a .png")
    _add_rules(parser)


def _add_dataset(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="FILE", help="default: demonstrations.npz")
    add("--maps", type=int, metavar="N", help="default 5000")
    add("--starts", type=int, metavar="N", help="routes on each map (default 7)")
    add("--held-out", type=float, metavar="SHARE", help="of the maps (default 0.2)")
    add("--seed", type=int, metavar="N", help="default 0")
    _add_env(parser)


def _add_compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", help=f"a TOML file, or one of {_EXPERIMENTS}")
    add("--out", metavar="DIR", help="default: runs/NAME. Runs finished there are not repeated")
    add("--seeds", type=int, metavar="N", help="how many, in place of the experiment's number")
    add("--data", metavar="DIR", help="the folder of the files that the experiment names")
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead")


_COMMANDS = {
    "train": (_add_train, "train an agent, and score it on the test split"),
    "eval": (_add_eval, "score an agent"),
    "render": (_add_render, "show an agent's route beside its reward and value maps"),
    "play": (_add_play, "steer by hand"),
    "plan": (_add_plan, "find a route on a map file"),
    "dataset": (_add_dataset, "record the expert's demonstrations"),
    "compare": (_add_compare, "run an experiment over seeds, and make its table and plots"),
}


def build_parser() -> argparse.ArgumentParser:
    """A flag that is not given is left out of the result, so that functions own the defaults."""
    parser = _Parser(prog="gridnav", description="Agents that learn to plan on grids.")
    parser.add_argument("--version", action="version", version=metadata.version("gridnav"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_arguments, summary) in _COMMANDS.items():
        options: Any = {
            "help": summary,
            "description": summary,
            "argument_default": argparse.SUPPRESS,
        }
        add_arguments(commands.add_parser(name, allow_abbrev=False, **options))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 0, with 1 if there is no route or a run failed, or with 2 on bad input."""
    flags = vars(build_parser().parse_args(arguments))
    # OpenMP's idle threads spin for milliseconds, which starves runs that go side by side.
    os.environ.setdefault("GOMP_SPINCOUNT", "300")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    warnings.formatwarning = lambda message, *_, **__: f"gridnav: {message}\n"
    try:
        from train.cli.commands import COMMANDS

        return COMMANDS[flags.pop("command")](flags)
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, FloatingPointError) as error:
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        else:
            message = " ".join(str(error).splitlines()) or "out of memory; use a smaller map"
        print(f"gridnav: {message}", file=sys.stderr)
        return 1 if isinstance(error, FloatingPointError) else 2
    except KeyboardInterrupt:
        print("gridnav: stopped", file=sys.stderr)
        return 130
