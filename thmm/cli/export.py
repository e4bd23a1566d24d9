"""`thmm export`: a copy of a model that runs faster on a CPU."""

import argparse
import logging

from ..dataset_builder.columns import parse_columns
from .options import add_column_option

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="thmm export", description="Write a copy of a model with an int8 ONNX encoder. It then serves as --model."
    )
    parser.add_argument("--model", required=True, help="a trained model: a folder or a Hub id")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--dataset", help="patents to compare the two models on (default: the bundled example)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export in DIR")
    add_column_option(parser)
    args = parser.parse_args(argv)
    columns = parse_columns(args.column)

    from ..exporting import export

    print(export(args.model, args.output, args.dataset, columns, args.overwrite))
    logger.info("The export is in %s", args.output)
