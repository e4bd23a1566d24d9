"""`thmm evaluate`: a model and labelled patents in, the metric's result out."""

import argparse
from pathlib import Path

from ..dataset_builder.columns import parse_columns
from ..dataset_builder.errors import InputError, require
from ..reports.terminal import print_result
from .options import add_column_option, add_model_options


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="thmm evaluate", description="Score a model on labelled patents. Prints JSON when piped."
    )
    add_model_options(parser)
    parser.add_argument("--dataset", required=True, help="a file, a folder of splits, a Hub id or uspto70k")
    parser.add_argument("--split", help="default: test, or all of a file that names no splits")
    add_column_option(parser)
    parser.add_argument("--report", type=Path, metavar="PAGE.html", help="also write a page of plots and mistakes")
    args = parser.parse_args(argv)
    columns = parse_columns(args.column)
    if args.report:
        if args.report.suffix.lower() not in (".html", ".htm") or args.report.is_dir():
            raise InputError(f"--report {args.report}: give the name of an .html file to write.")
        require("matplotlib", "report")

    from ..evaluation import decisions, predict, read_split, score_logits
    from ..loading import load_classifier
    from ..reports.model import write_model_report

    classifier = load_classifier(args.model, threshold=args.threshold, fast=args.fast)
    config = classifier.model.config
    split = read_split(config, args.dataset, args.split, columns)
    logits, has_text = predict(classifier, split)
    truth = split.truth(config.taxonomy)
    result = score_logits(config, logits, truth, has_text, args.threshold, args.top_k, groups=True, per_label=True)
    try:
        if args.report:
            title = f"{Path(args.model).resolve().name} on {Path(args.dataset).resolve().name}"
            decided = decisions(config, logits, has_text, args.threshold, args.top_k)
            logits = logits.masked_fill(~has_text[:, None], -float("inf"))
            write_model_report(args.report, title, config, result, decided, logits, truth)
    finally:  # a page that cannot be written does not cost the figures, nor a closed pipe the page
        print_result({name: value for name, value in result.items() if name != "per_label"})
