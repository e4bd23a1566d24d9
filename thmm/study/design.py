"""A study as the options define it: the corpus, the runs, what each depends on, and how far it has got."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..baselines import label_config
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import FIELDS
from ..loading import load_config
from ..processing_thmm import fingerprint
from ..training.corpus import Corpus, load_corpus
from ..training.run import INCIDENTAL
from ..training.settings import resolve
from .rows import Row, fullest, plan, select
from .store import Outcome, Run, Store

RECIPE_FILE = "recipe.json"  # beside the first stage's model
_SET_BY_ROWS = ("aggregation", "heads", "freeze_encoder")
_DATA_OPTIONS = ("dataset", "column", "level", "taxonomy")  # the data's digest covers them


class Study:
    """`given` holds the options of `thmm train`, by name."""

    def __init__(self, given: Mapping[str, Any], seeds: Sequence[int] = ()) -> None:
        _check(given)
        self.given = {"preset": "paper", **given}
        self.settings, self.args = resolve(self.given)
        if not self.settings.signals:
            self.settings.titles = self.settings.titles or "none"
        self.corpus = load_corpus(self.settings, self.args.data_seed or self.args.seed)
        if "test" not in self.corpus.splits:
            raise InputError(f"{self.corpus.name} has no test split, and the study needs one. Add a test file.")
        self.config, self.digest = label_config(self.corpus), _digest(self.corpus)
        self.seeds = list(dict.fromkeys(seeds or [self.args.seed]))
        self.fields = {name for field in self.corpus.fields for name in field.split("+")}
        self.rows = plan(self.fields, len(self.corpus.taxonomy.levels))

        self.folder = Path(str(self.args.output_dir))
        self.store = Store(self.folder / "rows")
        self.tuned_model = self.folder / "first_stage"
        tuned = fullest(self.rows, "finetuned")
        self.first_stage = Run(tuned, self.seeds[0]) if tuned else None  # the one run whose model is kept
        self.staged = bool(tuned) and self.settings.first_stage and not _is_thmm_model(self.settings.encoder)

    def runs_of(self, row: Row) -> list[Run]:
        return [Run(row, seed) for seed in self.seeds] if row.neural else [Run(row, None)]

    def needs_first_stage(self, run: Run) -> bool:
        return self.staged and run.row.neural and run.row.kind != "finetuned"

    def pending(self, wanted: Sequence[str] = ()) -> list[Run]:
        """The unfinished runs of the wanted rows, after the first stage if they need it.

        The baselines come last, so that the other processes of a launch need not wait for them.
        """
        rows = select(self.rows, wanted) or [row for row in self.rows if self.staged or row.kind != "finetuned"]
        runs = [run for row in rows for run in self.runs_of(row) if self.status(run) != "done"]
        if self.first_stage and any(map(self.needs_first_stage, runs)) and not self.has_tuned_model():
            runs.insert(0, self.first_stage)
        return sorted(dict.fromkeys(runs), key=lambda run: not run.row.neural)

    def has_tuned_model(self) -> bool:
        """Whether the model on disk is that of this study's first stage."""
        note = self.tuned_model / RECIPE_FILE
        if not (self.first_stage and note.exists() and (self.tuned_model / "config.json").exists()):
            return False
        return self.status(self.first_stage) == "done" and json.loads(note.read_bytes()) == self.recipe(
            self.first_stage
        )

    def options(self, run: Run) -> dict[str, Any]:
        """The options of training for a neural run. Its encoder may yet be replaced by the first stage's."""
        options = self.given | run.row.options | {"seed": run.seed, "first_stage": False}
        epochs = options.pop("first_stage_epochs", None)
        if run.row.kind != "finetuned":
            options.pop("encoder_learning_rate", None)
        elif epochs:
            options["num_train_epochs"] = epochs
        return options

    def recipe(self, run: Run) -> dict[str, str]:
        options = self.options(run) if run.row.neural else {}
        recipe = {name: repr(value) for name, value in options.items() if not name.startswith(INCIDENTAL)}
        if self.first_stage and self.needs_first_stage(run):
            recipe["first_stage"] = repr(sorted(self.recipe(self.first_stage).items()))
        return {name: value for name, value in recipe.items() if name not in _DATA_OPTIONS} | {"data": self.digest}

    def outcome(self, run: Run) -> Outcome | None:
        """What the run gave, unless that was with other options or data."""
        outcome = self.store.read(run)
        return outcome if outcome and outcome.recipe == self.recipe(run) else None

    def status(self, run: Run) -> str:
        outcome = self.outcome(run)
        return "not run" if outcome is None else "failed" if outcome.error else "done"

    def changes(self, run: Run) -> list[str]:
        """The options in which a finished run on disk differs from this one."""
        before = self.store.read(run)
        return before.differs_from(self.recipe(run)) if before and not before.error else []


def _check(given: Mapping[str, Any]) -> None:
    if not given.get("dataset") or not given.get("output_dir"):
        raise InputError("Say what to study and where the results go: --dataset D --output_dir OUT")
    for name in _SET_BY_ROWS:
        if name in given:
            raise InputError(f"--{name} is what the study's rows differ in. Leave it out, and choose with --rows.")
    if given.get("push_to_hub"):
        raise InputError("A study pushes nothing. Leave out --push_to_hub.")


def _is_thmm_model(name: str) -> bool:
    try:
        load_config(name)
    except InputError:
        return False
    return True


def _digest(corpus: Corpus) -> str:
    """Of the content alone, so that the data may move and thmm may be upgraded while a study is under way."""
    digest = hashlib.sha256(repr((corpus.taxonomy.labels, corpus.taxonomy.parents)).encode())
    for name, split in sorted(corpus.splits.items()):
        records = (record for batch in split.batches() for record in batch)
        for record, labels in zip(records, split.labels, strict=True):
            digest.update(repr((name, fingerprint(record[field] for field in FIELDS), sorted(labels))).encode())
    return digest.hexdigest()
