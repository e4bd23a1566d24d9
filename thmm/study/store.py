"""Each run's outcome on disk, so that a study goes on where it stopped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..dataset_builder.atomic import atomic_file
from .rows import Row


@dataclass(frozen=True)
class Run:
    """A row with one seed. The baselines draw no random numbers, and have none."""

    row: Row
    seed: int | None

    @property
    def name(self) -> str:
        return self.row.name if self.seed is None else f"{self.row.name}.seed{self.seed}"


@dataclass
class Outcome:
    recipe: dict[str, str]  # whatever decides the result
    seconds: float
    figures: dict[str, Any] | None = None  # the metric's
    decided: list[list[str]] | None = None  # the labels of each test patent
    error: str | None = None

    def differs_from(self, recipe: dict[str, str]) -> list[str]:
        names = self.recipe.keys() | recipe.keys()
        return sorted(name for name in names if self.recipe.get(name) != recipe.get(name))


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, run: Run) -> Outcome | None:
        try:
            return Outcome(**json.loads(self._path(run).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):  # a damaged file counts as none, and its row is run again
            return None

    def write(self, run: Run, outcome: Outcome) -> None:
        with atomic_file(self._path(run)) as temporary:
            temporary.write_text(json.dumps(vars(outcome)), encoding="utf-8")

    def _path(self, run: Run) -> Path:
        return self.folder / f"{run.name}.json"
