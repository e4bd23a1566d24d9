"""Do the passages that `--explain` names matter more than random ones?

For each patent's best label, the named passages are deleted from the text, and the patent is classified again from
scratch. The controls delete as many passages drawn at random: from all the text that the model uses, and from the
part that the encoder reads, which in a long patent is the harder test.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from thmm.dataset_builder.reading import read_rows
from thmm.dataset_builder.records import FIELDS
from thmm.explaining import Explainer
from thmm.explaining.occlusion import Occlusion
from thmm.explaining.passages import Passage
from thmm.loading import load_classifier
from thmm.pipeline_thmm import PatentClassificationPipeline


def without(record: Mapping[str, Any], passages: Iterable[Passage]) -> dict[str, str]:
    texts = {field: record[field] for field in FIELDS}
    for field, start, text in sorted(passages, reverse=True):
        texts[field] = texts[field][:start] + texts[field][start + len(text) :]
    return texts


@torch.inference_mode()
def falls(explainer: Explainer, classifier: PatentClassificationPipeline, record: Any, seed: int) -> dict | None:
    """How far the score falls under each kind of deletion. None if deleting would leave no text, or nothing to draw."""

    def scores(records: list[Any]) -> torch.Tensor:
        return torch.cat([output["logits"] for output in classifier.scores(records)]).sigmoid()

    start = time.process_time()
    before, taxonomy = scores([record])[0], classifier.model.config.taxonomy
    classified = time.process_time()
    node = max(taxonomy.leaves, key=lambda leaf: before[leaf])
    evidence = explainer(record, [taxonomy.labels[node]])[0]
    explained = time.process_time()

    named = [Passage(passage["field"], passage["start"], passage["text"]) for passage in evidence["passages"]]
    occlusion = Occlusion(classifier.model, classifier.processor, record)
    read = [occlusion.passages[i] for i in occlusion.encoded]
    if not named or len(read) <= len(named):
        return None
    draw = random.Random(seed).sample
    deleted = {"named": named, "random": draw(occlusion.passages, len(named)), "random_read": draw(read, len(named))}
    after = scores([without(record, passages) for passages in deleted.values()])[:, node]
    result = {name: float(before[node] - score) for name, score in zip(deleted, after, strict=True)}
    result |= {f"{name}_characters": sum(len(p.text) for p in passages) for name, passages in deleted.items()}
    return result | {"explaining_over_classifying": (explained - classified) / (classified - start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--patents", type=int, default=100)
    parser.add_argument("file", help="validation patents")
    args = parser.parse_args()

    records = [row.record for row in read_rows(args.file) if not row.error]
    sample = random.Random(0).sample(records, min(args.patents, len(records)))
    classifier = load_classifier(args.model)
    explainer = Explainer(classifier)
    results = [found for seed, record in enumerate(sample) if (found := falls(explainer, classifier, record, seed))]
    report: dict[str, Any] = {"sampled": len(sample), "tested": len(results)}
    for name in results[0]:
        values = [result[name] for result in results]
        error = statistics.stdev(values) / len(values) ** 0.5
        report[name] = {"mean": round(statistics.mean(values), 3), "standard_error": round(error, 3)}
    for control in ("random", "random_read"):
        report[control]["named_fall_further"] = sum(result["named"] > result[control] for result in results)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
