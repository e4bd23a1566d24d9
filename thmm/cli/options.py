"""Options that several commands share."""

import argparse

from ..dataset_builder.records import KEYS


def add_column_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="KEY=HEADER",
        help=f"read KEY from the column HEADER, as in title=Bezeichnung; may be repeated. Keys: {', '.join(KEYS)}",
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a model's folder or Hub id")
    parser.add_argument(
        "--threshold",
        help="a score from 0 to 1, or an aim: balanced, macro, micro or precision=0.9 (default: the model's)",
    )
    parser.add_argument(
        "--top_k", type=_count, metavar="K", help="the K best leaves; with --threshold, at most K that pass it"
    )
    parser.add_argument("--fast", action="store_true", help="read less of long patents, and skip unlikely branches")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text}")
    return int(text)
