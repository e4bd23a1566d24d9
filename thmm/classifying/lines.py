"""A line for each row: its labels, or the reason why it has none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..configuration_thmm import THMMConfig
from ..dataset_builder.records import FIELDS, Row
from ..decisions_thmm import Threshold, most_specific
from ..pipeline_thmm import Labels, PatentClassificationPipeline
from ..processing_thmm import Patent, text_of

# `patent_id` and `labels`, and where it applies an `error` or a `warning`.
Line: TypeAlias = dict[str, Any]

REVIEW_BELOW = 0.5


@dataclass(frozen=True)
class Options:
    threshold: Threshold = None
    top_k: int | None = None
    fast: bool = False
    explain: bool = False


def classify_rows(classifier: PatentClassificationPipeline, rows: Sequence[Row], options: Options) -> list[Line]:
    config = classifier.model.config
    lines: list[Line] = [{"patent_id": row.record["patent_id"], "labels": []} for row in rows]
    readable = [i for i, row in enumerate(rows) if not row.error]
    patents = [_patent(config, rows[i].record) for i in readable]
    for i, patent, labels in zip(readable, patents, _labels(classifier, patents, options), strict=True):
        if labels is None:
            lines[i]["error"] = (
                f"{rows[i].place}: there is no text to classify. Give it a title, an abstract or claims."
            )
            continue
        lines[i]["labels"] = labels
        if isinstance(patent, str):
            lines[i]["warning"] = f"It has none of the fields that the model was trained on ({trained_on(config)})."
    for row, line in zip(rows, lines, strict=True):
        if row.error:
            line["error"] = row.error
    return lines


def specific_labels(config: THMMConfig, line: Line) -> Labels:
    """The line's labels that have no child among them, the best first."""
    by_node = {config.taxonomy.index[entry["label"]]: entry for entry in line["labels"]}
    return sorted((by_node[node] for node in most_specific(config, list(by_node))), key=lambda entry: -entry["score"])


def needs_review(config: THMMConfig, line: Line) -> bool:
    """Whether a person should look at this one. docs/classifying.md states the rule, and how well it sorts."""
    labels = specific_labels(config, line)
    return "warning" in line or not labels or labels[0]["score"] < REVIEW_BELOW


def trained_fields(config: THMMConfig) -> list[str]:
    return [name for name in FIELDS if any(name in field.split("+") for field in config.fields)]


def trained_on(config: THMMConfig) -> str:
    return ", ".join(trained_fields(config))


def _patent(config: THMMConfig, record: Mapping[str, Any]) -> Patent:
    """The record or, if the model knows none of its fields, all its text as one string."""
    return record if any(record[field] for field in trained_fields(config)) else text_of(record, "+".join(FIELDS))


def _labels(classifier: PatentClassificationPipeline, patents: list[Patent], options: Options) -> list[Labels | None]:
    """None for a patent in which the tokenizer finds no text."""
    results: list[Labels | None] = []
    for outputs in classifier.scores(patents, fast=options.fast):
        has_text = outputs["has_text"]
        kept = {name: values[has_text] for name, values in outputs.items()}
        decided = iter(classifier.postprocess(kept, options.threshold, options.top_k) if has_text.any() else ())
        results += [next(decided) if read else None for read in has_text]
    return results
