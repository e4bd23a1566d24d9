"""Hierarchical precision, recall and F1, as a plain function and as an `evaluate` module.

The Hub serves this file alone, so it uses nothing else in the project, and bad input raises a plain ValueError.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from math import fsum, inf
from typing import Any, NamedTuple

import datasets
import evaluate

MEASURES = ("precision", "recall", "f1")
# The paper's bins of training frequency: name, lowest count, highest count.
FREQUENCY_BINS = (("1-10", 1, 10), ("11-50", 11, 50), ("51-100", 51, 100), ("over 100", 101, inf))
SUBCLASS_LEVEL = 3

# Section, class, subclass, main group. Offices print a version date or flags after a full symbol.
_CODE = re.compile(
    r"([A-HY])(?:\s*(\d\d)(?:\s*([A-Z])(?:\s*0*([1-9]\d{0,3})(?:\s*/\s*\d{1,6}(?:[\s(].*)?)?)?)?)?", re.ASCII
)

DESCRIPTION = """\
Precision, recall and F1 for multi-label classification in a tree, such as CPC or IPC. Predicted and true labels are
both closed over their ancestors, so a wrong subclass in the right class earns part of the credit.
"""

INPUTS = """
Args:
    predictions: One list of labels per document.
    references: One list of true labels per document.
    labels: The labels to score, of every level that is to count. Others are dropped once their ancestors have been
        added. By default, those that occur in the predictions or the references.
    parents: A custom tree, as label -> parent or None. By default the labels are CPC or IPC codes.
    train_counts: Label -> number of training documents, for the groups by frequency.
    per_label: Add `per_label`, with each label's precision, recall, f1, support and predicted.
    groups: Add `groups`, with the micro and macro figures by level, by section and by frequency.
Returns:
    micro_, macro_ (mean over labels) and samples_ (mean over documents) precision, recall and f1, in 0..1.
"""

CITATION = """\
@inproceedings{pujari2022multifield,
    title = {Evaluating Neural Multi-Field Document Representations for Patent Classification},
    author = {Pujari and Mantiuk and Giereth and Str{\\"o}tgen and Friedrich},
    booktitle = {BIR 2022},
    year = {2022},
}
"""


class _Counts(NamedTuple):
    """The tally of one label, of one document, or of everything pooled."""

    correct: int
    predicted: int
    support: int

    def scores(self) -> tuple[float, float, float]:
        if not self.correct:
            return 0.0, 0.0, 0.0
        correct, predicted, support = self
        return correct / predicted, correct / support, 2 * correct / (predicted + support)


class _Tree:
    """Finds a label's path from its root, in a custom tree or from the shape of a CPC or IPC code."""

    def __init__(self, parents: Mapping[str, str | None] | None) -> None:
        self.parents = parents
        self.inner_nodes = set(parents.values()) if parents else set()

    def __contains__(self, label: str) -> bool:
        return self.parents is None or label in self.parents or label in self.inner_nodes

    def path(self, label: str) -> list[str]:
        if self.parents is None:
            return _code_path(label)
        if label not in self:
            raise ValueError(f"The label {label!r} is not in `parents`. Add it there, with None if it has no parent.")
        path = [label]
        while parent := self.parents.get(path[-1]):
            if parent in path:
                raise ValueError(f"`parents` has a cycle: {' -> '.join([*path[path.index(parent) :], parent])}.")
            path.append(parent)
        return path[::-1]

    def node(self, label: str) -> str:
        """The label as the results spell it."""
        return self.path(label)[-1]

    def has_frequency_group(self, node: str) -> bool:
        return len(self.path(node)) == SUBCLASS_LEVEL if self.parents is None else node not in self.inner_nodes


def hierarchical_scores(
    predictions: Iterable[Iterable[str]],
    references: Iterable[Iterable[str]],
    labels: Iterable[str] | None = None,
    parents: Mapping[str, str | None] | None = None,
    train_counts: Mapping[str, int] | None = None,
    per_label: bool = False,
    groups: bool = False,
) -> dict[str, Any]:
    """Score label lists after closing both sides over their ancestors. `INPUTS` describes the arguments."""
    predicted_rows, true_rows = _documents(predictions, references)
    if not true_rows:
        raise ValueError("There are no documents to score.")

    tree = _Tree(parents)
    occurring = sorted(set(chain(*predicted_rows, *true_rows)))
    if labels is None:
        nodes = sorted({node for label in occurring for node in tree.path(label)})
    else:
        nodes = list(dict.fromkeys(tree.node(label) for label in _label_list(labels, "labels")))
    scored = set(nodes)
    closures = {label: scored.intersection(tree.path(label) if label in tree else ()) for label in occurring}

    predicted = [{node for label in row for node in closures[label]} for row in predicted_rows]
    true = [{node for label in row for node in closures[label]} for row in true_rows]
    correct = [one & other for one, other in zip(predicted, true, strict=True)]
    by_document = [_Counts(*map(len, sets)) for sets in zip(correct, predicted, true, strict=True)]
    tallies = [Counter(chain.from_iterable(sets)) for sets in (correct, predicted, true)]
    by_label = {node: _Counts(*(tally[node] for tally in tallies)) for node in nodes}

    result: dict[str, Any] = _micro_and_macro(by_label.values()) | _mean("samples", by_document)
    if per_label:
        result["per_label"] = {
            node: dict(zip(MEASURES, counts.scores(), strict=True), support=counts.support, predicted=counts.predicted)
            for node, counts in by_label.items()
        }
    if groups:
        result["groups"] = _groups(by_label, tree, train_counts)
    return result


class HierarchicalF1(evaluate.Metric):
    """`hierarchical_scores` as an `evaluate` module.

    The base class checks only the first row and splits a later bare string into characters, so rows are checked here.
    """

    def _info(self) -> evaluate.MetricInfo:
        label_list = datasets.List(datasets.Value("string"))
        return evaluate.MetricInfo(
            description=DESCRIPTION,
            citation=CITATION,
            inputs_description=INPUTS,
            features=datasets.Features({"predictions": label_list, "references": label_list}),
        )

    def add(self, *, prediction: Any = None, reference: Any = None, **kwargs: Any) -> None:
        """Add one document's predicted and true labels."""
        super().add(
            prediction=_label_list(kwargs.pop("predictions", prediction), "prediction"),
            reference=_label_list(kwargs.pop("references", reference), "reference"),
            **kwargs,
        )

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Add several documents' predicted and true labels."""
        predictions, references = _documents(predictions, references)
        super().add_batch(predictions=predictions, references=references, **kwargs)

    def _compute(self, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any]:
        return hierarchical_scores(predictions, references, **options)


def _code_path(label: str) -> list[str]:
    """`H04L 9/32` -> H, H04, H04L, H04L9/00. A subgroup's parents cannot be read off its code, so it ends there."""
    match = _CODE.fullmatch(" ".join(label.upper().split()))
    if not match:
        raise ValueError(
            f"{label!r} is not a CPC or IPC code such as 'H04L' or 'H04L 9/32'. For labels of your own, pass `parents`."
        )
    section, class_, subclass, group = match.groups()
    parts = [part for part in (section, class_, subclass, group and f"{group}/00") if part]
    return ["".join(parts[: level + 1]) for level in range(len(parts))]


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _label_list(row: Any, place: str) -> list[str]:
    if not _is_list(row):
        raise ValueError(f"{place} must be a list of labels, such as ['A01B'] or [], but it is {row!r}.")
    row = list(row)
    for label in row:
        if not isinstance(label, str):
            raise ValueError(f"{place} holds {label!r}. Labels must be strings, such as 'A01B', not ids or scores.")
    return row


def _documents(predictions: Any, references: Any) -> tuple[list[list[str]], list[list[str]]]:
    """Both arguments as checked lists of equal length."""
    sides = []
    for name, rows in (("predictions", predictions), ("references", references)):
        if not _is_list(rows):
            raise ValueError(f"{name} must hold one list of labels per document, but it is {rows!r}.")
        sides.append([_label_list(row, f"{name}[{index}]") for index, row in enumerate(rows)])
    predicted, true = sides
    if len(predicted) != len(true):
        raise ValueError(f"There are {len(predicted)} predictions and {len(true)} references. Give one per document.")
    return predicted, true


def _mean(prefix: str, tallies: Collection[_Counts]) -> dict[str, float]:
    scores = [counts.scores() for counts in tallies]
    return {
        f"{prefix}_{measure}": fsum(row[column] for row in scores) / max(len(scores), 1)
        for column, measure in enumerate(MEASURES)
    }


def _micro_and_macro(tallies: Collection[_Counts]) -> dict[str, float]:
    pooled = _Counts(*(sum(counts[column] for counts in tallies) for column in range(len(_Counts._fields))))
    return _mean("micro", [pooled]) | _mean("macro", tallies)


def _groups(by_label: dict[str, _Counts], tree: _Tree, train_counts: Mapping[str, int] | None) -> dict[str, Any]:
    levels, sections = defaultdict(list), defaultdict(list)
    for node, counts in by_label.items():
        path = tree.path(node)
        levels[len(path)].append(counts)
        sections[path[0]].append(counts)
    groupings = {
        "level": {str(level): levels[level] for level in sorted(levels)},
        "section": dict(sorted(sections.items())),
    }
    if train_counts is not None:
        seen = {tree.node(label): count for label, count in train_counts.items() if label in tree}
        binned = [node for node in by_label if tree.has_frequency_group(node)]
        groupings["frequency"] = {
            name: [by_label[node] for node in binned if lowest <= seen.get(node, 0) <= highest]
            for name, lowest, highest in FREQUENCY_BINS
        }
    return {
        kind: {name: {**_micro_and_macro(group), "labels": len(group)} for name, group in grouping.items() if group}
        for kind, grouping in groupings.items()
    }
