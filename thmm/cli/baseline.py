"""`thmm baseline`: train a tf-idf baseline and print its test results."""

import argparse

from ..dataset_builder.errors import require
from ..reports.terminal import print_result
from .options import add_column_option


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="thmm baseline", description="Train and score a tf-idf baseline. Prints JSON when piped."
    )
    parser.add_argument("system", choices=["twistbytes", "svm"], help="the paper's baseline, or a flat tuned SVM")
    parser.add_argument("--dataset", required=True, help="a file, a folder of splits, a Hub id or uspto70k")
    parser.add_argument("--fields", nargs="+", default=[], metavar="FIELD", help="default: all that have text")
    add_column_option(parser)
    parser.add_argument("--level", choices=["section", "class", "subclass", "main_group"], default="subclass")
    parser.add_argument("--taxonomy", metavar="FILE", help="your own tree, as for thmm train")
    parser.add_argument("--seed", type=int, default=42, help="splits a data set that lacks splits, as in thmm train")
    options = vars(parser.parse_args(argv))
    system, seed = options.pop("system"), options.pop("seed")
    require("sklearn", "baselines")

    from ..baselines import score_baseline
    from ..training.corpus import load_corpus
    from ..training.settings import Settings, check_settings

    settings = Settings(**options, titles="none")
    check_settings(settings)
    print_result(score_baseline(system, load_corpus(settings, seed)))
