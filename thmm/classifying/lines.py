"""A line for each row: its labels, or the reason why it has none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from ..configuration_thmm import THMMConfig
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import FIELDS, Row
from ..decisions_thmm import Threshold, cutoffs, most_specific
from ..explaining import Explainer
from ..pipeline_thmm import Labels, PatentClassificationPipeline
from ..processing_thmm import Patent, text_of

# `patent_id` and `labels`, and where it applies an `error` or a `warning`.
Line: TypeAlias = dict[str, Any]

REVIEW_BELOW = 0.6


@dataclass(frozen=True)
class Options:
    threshold: Threshold = None
    top_k: int | None = None
    fast: bool = False
    explain: bool = False

    def check(self, config: THMMConfig) -> None:
        try:
            cutoffs(config, self.threshold)
        except ValueError as error:
            raise InputError(str(error)) from error


class Labeller:
    """A loaded model, as a function from rows to lines."""

    def __init__(self, classifier: PatentClassificationPipeline) -> None:
        self.classifier = classifier
        self.config: THMMConfig = classifier.model.config

    def __call__(self, rows: Sequence[Row], options: Options) -> list[Line]:
        patents = [self._patent(row.record) for row in rows if not row.error]
        labels = self._labels(patents, options)
        return [_failed(row, row.error) if row.error else self._line(row, next(labels), options) for row in rows]

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.classifier)

    def _knows_a_field(self, record: Mapping[str, Any]) -> bool:
        return any(record[field] for field in trained_fields(self.config))

    def _patent(self, record: Mapping[str, Any]) -> Patent:
        """As one string, the text of other fields is read without a warning for each record."""
        return record if self._knows_a_field(record) else text_of(record, "+".join(FIELDS))

    def _labels(self, patents: list[Patent], options: Options) -> Iterator[Labels | None]:
        """None for a patent in which the tokenizer finds no text."""
        for outputs in self.classifier.scores(patents, fast=options.fast):
            has_text = outputs["has_text"]
            kept = {name: values[has_text] for name, values in outputs.items()}
            decided = iter(self.classifier.postprocess(kept, options.threshold, options.top_k) if any(has_text) else ())
            yield from (next(decided) if read else None for read in has_text)

    def _line(self, row: Row, labels: Labels | None, options: Options) -> Line:
        if labels is None:
            return _failed(row, f"{row.place}: there is no text to classify. Give it a title, an abstract or claims.")
        line: Line = {"patent_id": row.record["patent_id"], "labels": labels}
        if not self._knows_a_field(row.record):
            line["warning"] = f"It has none of the fields that the model was trained on ({trained_on(self.config)})."
        if options.explain and (entries := specific_labels(self.config, line)):
            found = self._explainer(row.record, [entry["label"] for entry in entries])
            for entry, evidence in zip(entries, found, strict=True):
                entry["evidence"] = evidence
        return line


def specific_labels(config: THMMConfig, line: Line) -> Labels:
    """The line's labels that have no child among them, the best first."""
    by_node = {config.taxonomy.index[entry["label"]]: entry for entry in line["labels"]}
    return sorted((by_node[node] for node in most_specific(config, list(by_node))), key=lambda entry: -entry["score"])


def needs_review(config: THMMConfig, line: Line) -> bool:
    """Whether a person should look at this one. docs/classifying.md states the rule, and how well it sorts."""
    labels, taxonomy = specific_labels(config, line), config.taxonomy
    if config.scheme == "cpc":  # a section or a class is no answer, as a company's inner category can be
        labels = [entry for entry in labels if taxonomy.index[entry["label"]] not in taxonomy.children]
    return "warning" in line or not labels or labels[0]["score"] < REVIEW_BELOW


def trained_fields(config: THMMConfig) -> list[str]:
    return [name for name in FIELDS if any(name in field.split("+") for field in config.fields)]


def trained_on(config: THMMConfig) -> str:
    return ", ".join(trained_fields(config))


def _failed(row: Row, error: str) -> Line:
    return {"patent_id": row.record["patent_id"], "labels": [], "error": error}
