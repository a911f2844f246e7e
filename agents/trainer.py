"""Imitation of a teacher: the gradient steps."""

import math
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn


def one_cycle(progress: float, warm_up: float = 0.1) -> float:
    """The share of the peak learning rate: a straight rise, then half a cosine."""
    if progress < warm_up:
        return 0.04 + 0.96 * progress / warm_up
    return 0.5 + 0.5 * math.cos(math.pi * (progress - warm_up) / (1 - warm_up))


class Trainer:
    """Iterating over this trains a network, a step at a time, and yields each step's loss.

    It can stop between any two steps and go on from ``step``, ``progress`` and ``optimizer``.

    Args:
        student: Trained in place.
        groups: Its parameters that are trained, in groups, each with its share of the rate.
        loss: Gives the loss of a step, from its number and the progress, which runs from 0 to 1.
        rate: The peak learning rate.
        steps: The length of the training, unless ``seconds`` is given.
        seconds: Its length by the clock, to give different planners the same time.
    """

    def __init__(
        self,
        student: nn.Module,
        groups: list[tuple[list[nn.Parameter], float]],
        loss: Callable[[int, float], Tensor],
        rate: float,
        steps: int,
        seconds: float | None = None,
    ) -> None:
        self.loss, self.rate, self.steps, self.seconds = loss, rate, steps, seconds
        self.step, self.progress = 0, 0.0
        self._student, self._groups = student, groups
        self.optimizer = torch.optim.Adam(
            [{"params": one} for one, _ in groups], betas=(0.9, 0.99), fused=True
        )

    def __iter__(self) -> Iterator[float]:
        while self.progress < 1:
            began = time.perf_counter()
            for group, (_, share) in zip(self.optimizer.param_groups, self._groups, strict=True):
                group["lr"] = share * self.rate * one_cycle(self.progress)
            if not self._student.training:  # Scoring it between two steps changes its mode.
                self._student.train()
            loss = self.loss(self.step, self.progress)
            self.optimizer.zero_grad()
            loss.backward()
            for parameters, _ in self._groups:
                if not torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True).isfinite():
                    raise FloatingPointError("imitation diverged; lower the learning rate")
            self.optimizer.step()
            self.step += 1
            if self.seconds is None:
                self.progress = self.step / self.steps
            else:
                self.progress += (time.perf_counter() - began) / self.seconds
            yield loss.item()
