"""Carries out a study's runs, or says what that would take."""

import json
import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from accelerate import PartialState
from transformers import set_seed

from ..baselines import BASELINES, Decisions
from ..dataset_builder.errors import InputError, require
from ..evaluation import decisions, score_decisions, score_logits
from ..training.encoders import Encoder, load_encoder
from ..training.fitting import Fitting, build
from ..training.output import OutputFolder
from ..training.settings import resolve
from .design import RECIPE_FILE, Study
from .rows import Row
from .statistics import sample_of
from .store import Outcome, Run

logger = logging.getLogger(__name__)

_PATENTS_TO_LOOK_UP = 200  # of each split, to estimate what is cached


class Runner:
    def __init__(self, study: Study) -> None:
        self.study = study
        self._load_encoder = lru_cache(maxsize=1)(load_encoder)

    def check(self, runs: Sequence[Run]) -> None:
        """Refuse before the first run what would spoil a later one."""
        study = self.study
        OutputFolder(str(study.tuned_model), overwrite=True).check()
        for run in runs:
            if (changes := study.changes(run)) and not study.settings.overwrite:
                raise InputError(
                    f"{study.folder} holds {run.name} from a study that differs in: {', '.join(changes)}. "
                    "Repeat that study's command, choose another --output_dir, or add --overwrite to run it again."
                )
        if not all(run.row.neural for run in runs):
            require("sklearn", "baselines")
        if any(run.row.neural and not study.needs_first_stage(run) for run in runs):
            self._load_encoder(study.settings.encoder)

    def carry_out(self, runs: Sequence[Run]) -> None:
        """A run that fails is recorded as failed, and the rest go on."""
        study, state = self.study, PartialState()
        state.wait_for_everyone()
        for number, run in enumerate(runs, start=1):
            if not run.row.neural and not state.is_main_process:
                return
            logger.info(f"Run {number} of {len(runs)}: {run.name}")
            start = time.perf_counter()
            try:
                figures, decided = self._train(run) if run.row.neural else self._baseline(run.row)
            except Exception as error:
                logger.error(f"{run.name} failed: {error}", exc_info=not isinstance(error, InputError))
                cause = f"{type(error).__name__}: {error}"
                study.store.write(run, Outcome(study.recipe(run), time.perf_counter() - start, error=cause))
                if run.row.neural and state.num_processes > 1:  # the others may be waiting in the middle of a step
                    logger.error("The processes cannot go on together. Launch again; --rows can leave this row out.")
                    raise
                continue
            if state.is_main_process:
                names = study.config.labels
                labels = [[names[node] for node in nodes] for nodes in decided]
                study.store.write(run, Outcome(study.recipe(run), time.perf_counter() - start, figures, labels))
                logger.info(f"Macro-F1 {100 * figures['macro_f1']:.1f}, micro-F1 {100 * figures['micro_f1']:.1f}")
            if run.row.neural:
                state.wait_for_everyone()

    def cached_share(self, field: str) -> float:
        """About how much of a field the frozen rows' encoder has embedded already."""
        study = self.study
        if study.staged and not study.has_tuned_model():
            return 0.0
        fitting = self._fitting(Run(Row("flat", (field,)), study.seeds[0]))
        known = total = 0.0
        for name, split in fitting.corpus.splits.items():
            records = sample_of(split, _PATENTS_TO_LOOK_UP)
            inputs, weight = fitting.processor(records), len(split) / len(records)
            lengths = inputs["attention_mask"].sum(-1)
            used = lengths > 0
            known += weight * fitting.cache(exact=name == "test").count_known(inputs["input_ids"][used], lengths[used])
            total += weight * int(used.sum())
        return known / max(total, 1)

    def _baseline(self, row: Row) -> tuple[dict[str, Any], Decisions]:
        corpus = self.study.corpus
        test = corpus.splits["test"]
        decided = BASELINES[row.kind](corpus, row.fields, test)
        return score_decisions(self.study.config, decided, test.truth(corpus.taxonomy), groups=True), decided

    def _train(self, run: Run) -> tuple[dict[str, Any], Decisions]:
        state, output, fitting = PartialState(), self._output(run), self._fitting(run)
        if state.is_main_process:
            output.begin(self.study.recipe(run) | {"processes": state.num_processes})
        state.wait_for_everyone()
        fitting.run()
        logits, truth, has_text = fitting.test()
        config = fitting.model.config
        figures = score_logits(config, logits, truth, has_text, groups=True)
        state.wait_for_everyone()
        if state.is_main_process and run == self.study.first_stage:
            files = {"test_results.json": figures, RECIPE_FILE: self.study.recipe(run)}
            texts = {name: json.dumps(content, indent=2) + "\n" for name, content in files.items()}
            output.finish(fitting.model, fitting.processor, texts)
        elif state.is_main_process:
            shutil.rmtree(output.path)
        return figures, decisions(config, logits, has_text)

    def _output(self, run: Run) -> OutputFolder:
        study = self.study
        return OutputFolder(str(study.tuned_model if run == study.first_stage else study.store.folder / run.name), True)

    def _encoder(self, run: Run) -> Encoder:
        study = self.study
        if not study.needs_first_stage(run):
            return self._load_encoder(study.settings.encoder)
        if not study.has_tuned_model():
            raise InputError("It reads the encoder of the first stage, which failed.")
        return self._load_encoder(str(study.tuned_model))

    def _fitting(self, run: Run) -> Fitting:
        settings, args = resolve(self.study.options(run))
        # A model reads a patent's other text when its own fields are empty. A row must not, so it is shown no other.
        splits = {
            name: replace(split, data=split.data.with_format(columns=list(run.row.fields)))
            for name, split in self.study.corpus.splits.items()
        }
        corpus, encoder = replace(self.study.corpus, splits=splits, fields=settings.fields), self._encoder(run)
        set_seed(args.seed)
        model, processor = build(settings, corpus, encoder)
        return Fitting(model.to(args.device), processor, corpus, settings, args, self._output(run).checkpoints)
