"""The default model's accuracy on a corpus: on test over three seeds, and each part's worth on validation.

    python benchmarks/accuracy.py CORPUS --titles ZIP --output_dir OUT [--rows test "no memory" ...]

CORPUS is a folder of train, validation and test files. A row that is already in OUT is not trained again.
"""

import argparse
import json
from pathlib import Path
from statistics import mean
from typing import Any

import torch

from thmm.evaluation import read_split, score_logits
from thmm.loading import load_classifier
from thmm.training.run import train

SEEDS = (1, 2, 3)
LONG_FIELDS = ("claims", "brief_summary", "fig_desc", "detail_desc")
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "no titles": {"signals": ["memory", "lexical"]},
    "no memory": {"signals": ["titles", "lexical"]},
    "no lexical": {"signals": ["titles", "memory"]},
    "heads alone": {"signals": []},
    "cut at 0.5": {"threshold": "0.5"},
    "tuned": {"preset": "tuned"},
    "fields summed": {"aggregation": "sum"},
    "no field dropout": {"field_dropout": 0.0},
    "two windows": {"max_lengths": [f"{field}=512" for field in LONG_FIELDS], "token_budget": 2304},
    "one long window": {"max_lengths": [f"{field}=512" for field in LONG_FIELDS], "token_budget": 2304, "window": 512},
}
FIGURES = ("macro_f1", "micro_f1", "top1_accuracy", "calibration_error")


def results_of(folder: Path, **options: Any) -> dict[str, Any]:
    if not (folder / "config.json").exists():
        train({"output_dir": str(folder), "disable_tqdm": True, **options})
    return json.loads((folder / "test_results.json").read_text())


def without_test(corpus: Path, folder: Path) -> Path:
    """The corpus less its test split. Training then reports on the patents that it held out."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in corpus.iterdir():
        if not file.name.startswith("test") and not (folder / file.name).exists():
            (folder / file.name).symlink_to(file.resolve())
    return folder


def on_bare_abstracts(folder: Path, data: Path) -> dict[str, Any]:
    classifier = load_classifier(str(folder))
    split = read_split(config := classifier.model.config, str(data), "validation")
    split = split.subset([row for row, text in enumerate(split.data["abstract"]) if text])
    logits = torch.cat([batch["logits"] for batch in classifier.scores(split.data["abstract"])])
    return {"split": "validation"} | score_logits(config, logits, split.truth(config.taxonomy))


def show(name: str, runs: list[dict[str, Any]]) -> None:
    figures = "  ".join(f"{key} {100 * mean(run[key] for run in runs):.1f}" for key in FIGURES)
    print(f"{name:18} {runs[0]['split']}, {runs[0]['rows']} patents:  {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--titles", required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=["test", *ABLATIONS], default=["test", *ABLATIONS])
    args = parser.parse_args()

    for row in args.rows:
        if row != "test":
            data = without_test(args.corpus, args.output_dir / "data")
            folder = args.output_dir / row.replace(" ", "-")
            show(row, [results_of(folder, dataset=str(data), titles=args.titles, **ABLATIONS[row])])
            if row in ("default", "no field dropout"):
                show("  bare abstracts", [on_bare_abstracts(folder, data)])
            continue
        options = {"dataset": str(args.corpus), "titles": args.titles}
        runs = [results_of(args.output_dir / f"seed-{seed}", seed=seed, **options) for seed in SEEDS]
        for seed, run in zip(SEEDS, runs, strict=True):
            show(f"seed {seed}", [run])
        show("mean", runs)
        for group, figures in runs[0]["groups"].get("frequency", {}).items():
            macro = mean(run["groups"]["frequency"][group]["macro_f1"] for run in runs)
            print(f"  {group} training patents, {figures['labels']} subclasses: macro_f1 {100 * macro:.1f}")


if __name__ == "__main__":
    main()
