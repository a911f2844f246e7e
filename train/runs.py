"""One training run: imitation, reinforcement learning, and a score on the test split."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import configure

from agents import Agent, ModelBased, evaluate, load_agent, save_agent, warm_start
from agents.algorithms.model_based import LearnedLittleWarning
from agents.evaluation.scores import Scores
from agents.imitation.pretraining import Pretraining
from agents.imitation.taste import Following
from agents.other_envs import FIRST_SEEDS, make_env
from agents.progress import progress_bar
from agents.storage.agent_files import AGENT_FILE
from agents.storage.files import writing
from agents.training_env import TrainingEnv
from gridnav_env.maps.files import decoding
from gridnav_env.simulator import Simulator
from train import models
from train.callbacks import BetweenUpdates, Curriculum
from train.config import RunConfig
from train.folder import (
    IMITATED_FILE,
    RUN_FILE,
    STATE_FILE,
    Checkpoint,
    claim,
    read_config,
    write_config,
    write_csv,
)
from train.reports import Result, draw_run, remarks_on

_REVIEWS = {"imitation": 5, "reinforcement": 10}
_EARLY_REVIEWS = 0.01, 0.02, 0.05
"""The shares of a phase at which a learner that knew nothing is scored as well. It learns fast."""
_SAVE_SECONDS = 20


def train(
    config: RunConfig, folder: str | os.PathLike[str], resume: bool = False, progress: bool = False
) -> Result:
    """Trains an agent into a folder, and returns its scores on the test split.

    It is scored on the validation split ten times or more, and the agent kept is the one with the
    best expected return there.

    Args:
        config: What to train.
        folder: A new or empty folder.
        resume: Whether to go on with the run in that folder, if there is one.
        progress: Whether to show bars on stderr.
    """
    return Run(config, progress).execute(Path(folder).expanduser(), resume)


def _require_same(asked: RunConfig, stored: RunConfig, folder: Path) -> None:
    ours, theirs = ({**data.pop("env"), **data} for data in (asked.to_json(), stored.to_json()))
    for name in ours | theirs:
        if name != "device" and ours.get(name) != theirs.get(name):
            raise ValueError(
                f"the run in {folder} was begun with another value of {name}; keep that, or begin "
                "a new run in another --out, with --from to start from this one's agent"
            )


class Run:
    """The state of a run. ``notes`` is the part of it that is plain data.

    Any bad setting fails on construction, before a file is written.
    """

    def __init__(self, config: RunConfig, progress: bool) -> None:
        self.config, self.progress, self.recipe = config, progress, models.recipe_for(config)
        self.settings, self.model = config.settings, models.build_model(config)
        self._clock = self._saved = time.perf_counter()
        if config.initial:
            warm_start(self.model, config.initial)
        self.pretraining = None
        if config.pretrain:
            rate = config.learning_rate if config.algo == "none" else None
            steps, seconds = models.imitation_steps(config), config.imitation_seconds
            epochs = models.epochs(config)
            self.pretraining = Pretraining(self.model, steps, config.demos, epochs, seconds, rate)
        found = Agent.of(self.model).origin
        origin = TrainingEnv(self.settings, others=found.others)
        origin = found._replace(env_id=config.env_id) if config.env_id else origin
        self.agent = Agent(self.model.policy, origin)
        self.notes: dict[str, Any] = {
            "phase": "imitation" if config.pretrain else "reinforcement",
            "step": 0,
            "share": 0.0,
            "reviews": 0,
            "seconds": 0.0,
            "best": None,
            "metrics": [],
        }

    def execute(self, folder: Path, resume: bool = False) -> Result:
        """Claims a folder, and runs what is left."""
        with claim(folder, RUN_FILE, resume):
            if (folder / RUN_FILE).exists():
                _require_same(self.config, read_config(folder), folder)
            else:
                write_config(folder, self.config)
            self.folder = folder
            return self._finish()

    def _finish(self) -> Result:
        if (self.folder / STATE_FILE).exists():
            self._restore()
        with writing(self.folder / "tensorboard"):
            self.model.set_logger(configure(str(self.folder / "tensorboard"), ["tensorboard"]))
        with contextlib.closing(self.model.logger), self._watching_for_divergence():
            if self.notes["phase"] == "imitation":
                self._imitate()
            if self.notes["phase"] == "reinforcement":
                self._reinforce()
        agent = load_agent(self.folder)
        split, scores = self._score(agent, "test", 1000)
        notes = self.notes
        following = Following(*notes["following"]) if notes.get("following") else None
        result = Result(
            scores,
            notes["seconds"],
            notes.get("held_out_error"),
            split,
            following,
            notes.get("objective"),
            tuple(notes.get("remarks") or remarks_on(scores, self.config)),
        )
        result.save(self.folder)
        draw_run(agent, self.config, notes["metrics"], self.folder)
        return result

    def _imitate(self) -> None:
        assert self.pretraining is not None
        trainer, losses = self.pretraining.trainer, []
        with progress_bar("imitating", self.progress, initial=self.notes["share"]) as self._bar:
            for loss in trainer:
                losses.append(loss)
                self._advance(trainer.step, trainer.progress, losses)
        report = self.pretraining.finish()
        self.notes |= {name: getattr(report, name) for name in report._fields[1:]}
        finished = self.config.algo == "none" or (
            self.pretraining.needs_no_fine_tuning and not self.config.steps
        )
        save_agent(self.agent, self.folder / AGENT_FILE)
        if not finished:
            save_agent(self.agent, self.folder / IMITATED_FILE)
        self._enter("done" if finished else "reinforcement")

    def _reinforce(self) -> None:
        model: Any = self.model
        steps, done = models.env_steps(self.config, model), self.notes["step"]

        def advance() -> None:
            self._advance(model.num_timesteps, min(0.999, model.num_timesteps / steps))

        callbacks: list[Any] = [BetweenUpdates(advance)]
        settings = models.training_settings(self.config)
        if self.config.from_scratch and self.recipe.imitates and settings.start is None:
            callbacks.append(Curriculum(settings, steps))
        # Episodes and the replay buffer are not stored, so a resumed run draws new ones.
        model.num_timesteps = done
        model.set_random_seed(int(np.random.default_rng([self.config.seed, done]).integers(2**31)))
        if self.recipe.replays:
            model.learning_starts += done
        self._bar = progress_bar(self.config.algo, self.progress, initial=self.notes["share"])
        with self._bar, warnings.catch_warnings(action="ignore", category=LearnedLittleWarning):
            model.learn(steps - done, callbacks, reset_num_timesteps=False)
            self._advance(model.num_timesteps, 1.0)
        if isinstance(model, ModelBased):
            self.notes["remarks"] = model.diagnosis()
        self._enter("done")

    def _advance(self, step: int, share: float, losses: list[float] | None = None) -> None:
        """Notes progress through a phase, and reviews or saves when either is due."""
        notes, share = self.notes, min(1.0, share)
        notes["step"], notes["share"] = step, share
        self._bar.update(share - self._bar.n)
        due = 1 + int(share * _REVIEWS[notes["phase"]])  # The first comes at the start.
        is_new = self.config.from_scratch or notes["phase"] == "imitation"
        is_cheap_to_score = self.settings.is_static and not self.config.env_id
        if is_new and is_cheap_to_score:
            due += sum(share >= early for early in _EARLY_REVIEWS)
        if due > notes["reviews"]:
            notes["reviews"] = due
            self._review(losses)
            self._save()
        elif time.perf_counter() - self._saved > _SAVE_SECONDS:
            self._save()

    def _review(self, losses: list[float] | None) -> None:
        self._require_finite()
        notes, is_quick = self.notes, not (self.settings.has_fog or self.config.env_id)
        _, scores = self._score(self.agent, "validation", 300 if is_quick else 50)
        row = {name: notes[name] for name in ("phase", "step")} | {"seconds": self._seconds()}
        for name in ("success", "shortest", "expected_return", "teacher_return", "optimal_return"):
            row[name] = scores.to_json()[name]
            self.model.logger.record(f"{notes['phase']}/validation_{name}", row[name] or 0.0)
        if recent := [episode["r"] for episode in self.model.ep_info_buffer or ()]:
            row["training_return"] = float(np.mean(recent))
        if losses:
            row["loss"] = float(np.mean(losses))
            self.model.logger.record("imitation/loss", row["loss"])
            losses.clear()
        with writing(self.folder / "tensorboard"):
            self.model.logger.dump(notes["step"])
        notes["metrics"].append(row)
        status = f"validation: {scores.success:.1%}, return {scores.expected_return:.3f}"
        self._bar.set_postfix_str(status, refresh=False)
        # Imitation only improves, and so does a table or a model, as its experience grows.
        competing = losses is None and self.recipe.imitates
        if not competing or notes["best"] is None or scores.expected_return >= notes["best"]:
            notes["best"] = float(scores.expected_return) if competing else None
            save_agent(self.agent, self.folder / AGENT_FILE)
        write_csv(self.folder / "metrics.csv", notes["metrics"])

    def _score(self, agent: Agent, split: str, episodes: int) -> tuple[str, Scores]:
        """The split that was used, and the scores. Larger maps and other envs get fewer tasks."""
        if self.config.env_id:
            with contextlib.closing(make_env(self.config.env_id)) as env:
                return split, evaluate(agent, None, episodes // 5, FIRST_SEEDS[split], env=env)
        try:
            Simulator(self.agent.world(split=split))
        except ValueError:  # A tiny map, with too few goals to give this split one.
            split = "train"
        count = self.settings.how_many(episodes * 32**2, episodes, least=10)
        return split, evaluate(agent, episodes=count, split=split)

    def _seconds(self) -> float:
        return round(self.notes["seconds"] + time.perf_counter() - self._clock, 2)

    def _enter(self, phase: str) -> None:
        self.notes |= {"phase": phase, "step": 0, "share": 0.0, "reviews": 0}
        self._save()

    def _optimizer(self) -> torch.optim.Optimizer | None:
        if self.pretraining is not None and self.notes["phase"] == "imitation":
            return self.pretraining.trainer.optimizer
        return self.model.policy.optimizer

    def _save(self) -> None:
        self._require_finite()
        self.notes["seconds"], self._clock = self._seconds(), time.perf_counter()
        optimizer = self._optimizer()
        state = None if optimizer is None else optimizer.state_dict()
        Checkpoint(self.model.policy.state_dict(), state, self.notes).save(self.folder)
        self._saved = time.perf_counter()

    def _restore(self) -> None:
        checkpoint = Checkpoint.load(self.folder)
        with decoding(f"this run's checkpoint ({self.folder / STATE_FILE})"):
            self.notes = checkpoint.notes
            self.model.policy.load_state_dict(checkpoint.weights)
            if (optimizer := self._optimizer()) is not None:
                optimizer.load_state_dict(checkpoint.optimizer or {})
            if self.pretraining is not None and self.notes["phase"] == "imitation":
                trainer = self.pretraining.trainer
                trainer.step, trainer.progress = self.notes["step"], self.notes["share"]

    def _require_finite(self) -> None:
        if not all(weight.isfinite().all() for weight in self.model.policy.parameters()):
            raise FloatingPointError

    @contextlib.contextmanager
    def _watching_for_divergence(self) -> Iterator[None]:
        try:
            yield
        except (FloatingPointError, ValueError) as error:
            # torch's distributions, which the recurrent agent uses, report NaN in this way.
            if isinstance(error, ValueError) and "found invalid values" not in str(error):
                raise
            diverged = FloatingPointError(
                f"training diverged at step {self.notes['step']} of {self.notes['phase']}; "
                "try a lower --learning-rate"
            )
            if (kept := self.folder / AGENT_FILE).exists():
                diverged.add_note(f"the last good agent is {kept}")
            raise diverged from error
