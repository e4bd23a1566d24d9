"""Several processes on one job. The first reads and writes; all of them classify.

Rows and lines travel over gloo, whatever the device, so only the first machine needs the files.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..dataset_builder.records import Row
from .lines import Line

Work = Callable[[Sequence[Row]], list[Line]]

_PATIENCE = timedelta(hours=24)  # the others wait while the first reads a slow pipe or replays a long journal


def device() -> torch.device | None:
    """This process's device. None leaves the choice to the pipeline."""
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true"):
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return None


class Team:
    def __init__(self, work: Work, size: int) -> None:
        self.work, self.size = work, size
        self._others_wait = size > 1 and dist.get_rank() == 0

    def classify(self, batches: Sequence[Sequence[Row]]) -> list[list[Line]]:
        """On the first process: give each process one of at most `size` batches."""
        if self.size == 1:
            return [self.work(batch) for batch in batches]
        shares = [[replace(row, cells={}) for row in batch] for batch in batches]
        answers: list[Any] = [None] * self.size
        self._others_wait = False
        dist.gather_object(self.work(_deal(shares + [[]] * (self.size - len(shares)))), answers)
        self._others_wait = True
        return answers[: len(batches)]

    def follow(self) -> None:
        """On every other process: work until the first has no more to give."""
        while (rows := _deal(None)) is not None:
            dist.gather_object(self.work(rows))

    def dismiss(self) -> None:
        """If the first process fails in the middle of a turn, it is the launcher that stops the others."""
        if self._others_wait:
            _deal([None] * self.size)


@contextmanager
def assembled(work: Work) -> Iterator[Team]:
    """The processes that `accelerate launch` or `torchrun` started, or else this one alone."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if size == 1:
        yield Team(work, 1)
        return
    dist.init_process_group("gloo", timeout=_PATIENCE)
    team = Team(work, size)
    try:
        yield team
    finally:
        team.dismiss()
        dist.destroy_process_group()


def _deal(shares: list[Any] | None) -> Any:
    received = [None]
    dist.scatter_object_list(received, shares)
    return received[0]
