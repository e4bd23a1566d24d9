"""How well does `thmm_needs_review` sort wrong rows from right ones?

A row is right if its best leaf is among the patent's true labels.
"""

import argparse
import json

from thmm.classifying.inputs import in_batches
from thmm.classifying.lines import Labeller, Options, needs_review, specific_labels
from thmm.dataset_builder.reading import read_rows
from thmm.labelled import label_reader
from thmm.loading import load_classifier
from thmm.pipeline_thmm import BATCH_SIZE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("file", help="validation patents")
    args = parser.parse_args()

    labeller = Labeller(load_classifier(args.model))
    config = labeller.config
    true_labels, leaves = label_reader(config), {config.taxonomy.labels[i] for i in config.taxonomy.leaves}
    right: dict[str, list[bool]] = {"flagged": [], "not_flagged": []}
    for batch in in_batches(read_rows(args.file, labelled=True), BATCH_SIZE):
        for row, line in zip(batch, labeller(batch, Options()), strict=True):
            best = next((entry["label"] for entry in specific_labels(config, line) if entry["label"] in leaves), None)
            group = "flagged" if needs_review(config, line) else "not_flagged"
            right[group].append(best in true_labels(row.record, row.place))
    report = {name: {"rows": len(rows), "right": sum(rows)} for name, rows in right.items()}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
