"""`thmm classify`: patent files in, labels out."""

import argparse
import os

from ..dataset_builder.columns import parse_columns
from .options import add_column_option, add_model_options


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="thmm classify", description="Classify patent files.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, an archive, or - for stdin")
    add_model_options(parser)
    parser.add_argument(
        "--output",
        help="an .xlsx, .csv, .tsv, .parquet or .jsonl file; if the job is killed, the same command resumes it "
        "(default: JSON Lines on stdout, or a table on a terminal)",
    )
    parser.add_argument(
        "--explain", action="store_true", help="add the fields, passages and training patents behind each label"
    )
    add_column_option(parser)
    args = parser.parse_intermixed_args(argv)
    columns = parse_columns(args.column)

    from ..classifying.inputs import check_not_an_input, open_rows
    from ..writers import check_output

    rows = None
    if os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1":
        if args.output is not None:
            check_not_an_input(args.output, args.files)
            check_output(args.output)
        rows = open_rows(args.files, columns)

    from ..classifying.job import run_job
    from ..classifying.lines import Options

    run_job(args.model, rows, args.output, Options(args.threshold, args.top_k, args.fast, args.explain))
