"""A whole study, from options to its report."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from accelerate import PartialState

from ..dataset_builder.errors import InputError, require
from ..reports.study import write_study_report
from .design import Study
from .rows import LETTERS
from .running import Runner
from .store import Run
from .summary import summarise

logger = logging.getLogger(__name__)


def reproduce(given: Mapping[str, Any], rows: Sequence[str] = (), seeds: Sequence[int] = ()) -> list[str]:
    """Carry out what is left of the wanted rows, report on all that are finished, and name the runs that failed."""
    require("matplotlib", "report")
    study = Study(given, seeds)
    runner, runs = Runner(study), study.pending(rows)
    runner.check(runs)
    try:
        runner.carry_out(runs)
    except Exception:
        _report(study)
        raise
    if not PartialState().is_main_process:
        return []
    _report(study)
    return [run.name for run in runs if study.status(run) == "failed"]


def _report(study: Study) -> None:
    logger.info(f"The report is in {write_study_report(summarise(study), study.folder)}")


def dry_run(given: Mapping[str, Any], rows: Sequence[str] = (), seeds: Sequence[int] = ()) -> None:
    """Print each run's state and what is cached. Nothing is trained or embedded."""
    study = Study(given, seeds)
    pending = study.pending(rows)
    if PartialState().is_main_process:
        print(*_runs(study, pending), "", *_embeddings(study), sep="\n", flush=True)


def _runs(study: Study, pending: Sequence[Run]) -> Iterator[str]:
    runs = [run for row in study.rows for run in study.runs_of(row)]
    width = max(len(run.name) for run in runs)
    for run in runs:
        state = study.status(run)
        if changes := study.changes(run):
            state = f"run before with other {', '.join(changes)}"
        if run in pending:
            state = "to run" if state == "not run" else f"to run again ({state})"
        yield f"{run.name:{width}}  {state}"
    yield f"\n{len(pending)} of {len(runs)} to run on {study.corpus.name}."
    if absent := [field for field in LETTERS if field not in study.fields]:
        yield f"Left out of every row: {', '.join(absent)}."


def _embeddings(study: Study) -> list[str]:
    runner = Runner(study)
    try:
        shares = [f"  {field}: {runner.cached_share(field):.0%}" for field in LETTERS if field in study.fields]
    except InputError as error:
        return [f"What is cached is unknown. {error}"]
    return [f"Embeddings cached for {'the first stage' if study.staged else study.settings.encoder}:", *shares]
