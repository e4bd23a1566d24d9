"""Everything that a study has found so far, as plain data. The JSON, the Markdown and the page all come from it."""

import logging
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import torch
from torch import Tensor

from .. import __version__
from ..dataset_builder.errors import InputError
from ..dataset_builder.splits import is_uspto70k
from ..evaluation import score_decisions
from ..taxonomy_thmm import Taxonomy
from ..training.encoders import load_encoder
from ..training.run import INCIDENTAL
from .claims import judge_claims
from .design import Study
from .paper import paper_figures
from .rows import LETTERS, Row, plan
from .statistics import group_sizes, missing_fields, token_lengths
from .store import Outcome

logger = logging.getLogger(__name__)


def summarise(study: Study) -> dict[str, Any]:
    corpus, config, taxonomy = study.corpus, study.config, study.corpus.taxonomy
    outcomes = {
        row: {run.seed: outcome for run in study.runs_of(row) if (outcome := study.outcome(run))} for row in study.rows
    }
    decided = {
        row: [_matrix(outcome.decided, taxonomy) for outcome in by_seed.values() if outcome.decided]
        for row, by_seed in outcomes.items()
    }
    train, truth = corpus.splits["train"], corpus.splits["test"].truth(taxonomy)
    scored = score_decisions(config, [[]], truth[:1])
    comparable = is_uspto70k(str(study.settings.dataset)) and len(taxonomy.levels) == 3
    return {
        "thmm_version": __version__,
        "dataset": corpus.name,
        "patents": {name: len(split) for name, split in corpus.splits.items()},
        "labels": scored["labels"],
        "label_set": scored["label_set"],
        "encoder": study.settings.encoder,
        "first_stage": study.staged,
        "seeds": study.seeds,
        "options": {
            name: value for name, value in study.given.items() if not name.startswith((*INCIDENTAL, "dataset"))
        },
        "fields": {field: letter for field, letter in LETTERS.items() if field in study.fields},
        "fields_left_out": [field for field in LETTERS if field not in study.fields],
        "rows_left_out": [row.name for row in plan(LETTERS, len(taxonomy.levels)) if row not in study.rows],
        "rows": [_row(row, by_seed) for row, by_seed in outcomes.items()],
        "claims": judge_claims(study.rows, decided, truth, config),
        "missing_fields": missing_fields(corpus),
        "label_groups": group_sizes(config, train.truth(taxonomy)),
        "token_lengths": _token_lengths(study),
        "paper": paper_figures() if comparable else None,
    }


def _row(row: Row, outcomes: dict[int | None, Outcome]) -> dict[str, Any]:
    finished = [outcome.figures for outcome in outcomes.values() if outcome.figures]
    errors = list(dict.fromkeys(outcome.error for outcome in outcomes.values() if outcome.error))
    spread = ("macro_f1", "micro_f1") if len(finished) > 1 else ()
    return {
        "name": row.name,
        "title": row.title,
        "kind": row.kind,
        "fields": list(row.fields),
        "status": "failed" if errors else "done" if finished else "not run",
        "errors": errors,
        "runs": [
            {"seed": seed, "seconds": round(outcome.seconds, 1)}
            | {name: outcome.figures[name] for name in ("macro_f1", "micro_f1")}
            for seed, outcome in outcomes.items()
            if outcome.figures
        ],
        "figures": _mean(finished) if finished else None,
        "deviation": {name: stdev(figures[name] for figures in finished) for name in spread},
    }


def _mean(results: Sequence[Any]) -> Any:
    """Of results that are alike in shape. Counts and names are the same in all."""
    first = results[0]
    if isinstance(first, dict):
        return {name: _mean([result[name] for result in results]) for name in first}
    return fmean(results) if isinstance(first, float) else first


def _matrix(decided: Sequence[Sequence[str]], taxonomy: Taxonomy) -> Tensor:
    matrix = torch.zeros(len(decided), len(taxonomy), dtype=torch.bool)
    for row, labels in zip(matrix.numpy(), decided, strict=True):
        row[[taxonomy.index[label] for label in labels]] = True
    return matrix


def _token_lengths(study: Study) -> dict[str, dict[str, Any]]:
    try:
        tokenizer = load_encoder(study.settings.encoder).tokenizer
    except InputError as error:  # the baselines' rows need no encoder
        logger.warning(f"The report will lack the token lengths. {error}")
        return {}
    return token_lengths(study.corpus.splits["train"], [field for field in LETTERS if field in study.fields], tokenizer)
