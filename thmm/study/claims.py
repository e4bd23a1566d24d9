"""The paper's claims as comparisons between rows, and whether they hold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..configuration_thmm import THMMConfig
from ..evaluation import scored_labels
from .bootstrap import interval, resample_weights, resampled_f1
from .rows import Row, fullest
from .statistics import label_groups

_RARE = ("1-10", "11-50")


class Comparison(NamedTuple):
    """That one row beats another, on all labels or on a frequency group."""

    winner: Row | None
    loser: Row | None
    group: str | None = None


def claims_for(rows: Sequence[Row]) -> dict[str, list[Comparison]]:
    singles = {row.fields[0]: row for row in rows if row.kind == "single"}
    best, twistbytes, svm = fullest(rows, "sum", "single"), fullest(rows, "twistbytes"), fullest(rows, "svm")
    one_field = singles.get("abstract") or fullest(rows, "single")
    fewest = next(row for row in rows if row.kind == "twistbytes")
    return {
        "More fields help": [Comparison(best, one_field), Comparison(twistbytes, fewest)],
        "The brief summary is the best field": [
            Comparison(singles.get("brief_summary"), other) for other in singles.values()
        ],
        "Sum beats concatenation": [Comparison(fullest(rows, "sum"), fullest(rows, "concat"))],
        "Neural models win on rare labels": [Comparison(best, twistbytes, group) for group in _RARE],
        "The parent link helps": [Comparison(best, fullest(rows, "unlinked"))],
        "THMM on all fields beats TwistBytes": [Comparison(best, twistbytes)],
        "THMM on all fields beats e_f(t+a)": [Comparison(best, fullest(rows, "finetuned"))],
        "Not in the paper: THMM beats one linear layer": [Comparison(best, fullest(rows, "flat"))],
        "Not in the paper: THMM beats a tuned flat SVM": [Comparison(best, svm)],
    }


def judge_claims(
    rows: Sequence[Row], decided: Mapping[Row, Sequence[Tensor]], truth: Tensor, config: THMMConfig
) -> list[dict[str, Any]]:
    """`decided` holds the decisions [patents, labels] of each finished run, by row."""
    groups: dict[str | None, list[int]] = {None: [config.taxonomy.index[label] for label in scored_labels(config)]}
    groups.update(label_groups(config)["frequency"].items())
    weights = resample_weights(len(truth))

    def compare(winner: Row, loser: Row, group: str | None) -> dict[str, Any]:
        nodes = torch.tensor(groups[group])
        one, other = (
            resampled_f1(weights, [run[:, nodes] for run in decided[row]], truth[:, nodes]) for row in (winner, loser)
        )
        intervals = {name: interval(one[name] - other[name]) for name in one}
        return {"row": winner.name, "against": loser.name, "labels": group or "all", **intervals}

    results = []
    for claim, comparisons in claims_for(rows).items():
        possible = [(a, b, group) for a, b, group in comparisons if a and b and a != b and group in groups]
        made = [compare(a, b, group) for a, b, group in possible if decided.get(a) and decided.get(b)]
        verdict = verdict_of([comparison["macro_f1"] for comparison in made], len(possible))
        results.append({"claim": claim, "verdict": verdict, "comparisons": made})
    return results


def verdict_of(intervals: Sequence[Mapping[str, float]], needed: int) -> str:
    """A claim holds if every one of the `needed` intervals lies above 0, and is contradicted if any lies below."""
    if not intervals:
        return "not tested"
    if any(one["high"] < 0 for one in intervals):
        return "contradicted"
    return "held" if sum(one["low"] > 0 for one in intervals) == needed else "not shown"
