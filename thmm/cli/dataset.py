"""`thmm dataset build` and `thmm dataset enrich`."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

from ..dataset_builder.columns import parse_columns
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import FIELDS, Record
from .options import add_column_option

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="thmm dataset", description="Build, publish or enrich a data set.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    summary = "write a data set as Parquet with a card, for load_dataset to open"
    build = commands.add_parser("build", help=summary, description=summary)
    build.set_defaults(command=_build)
    build.add_argument(
        "source",
        nargs="?",
        default="uspto70k",
        metavar="SOURCE",
        help="uspto70k (the default), a local copy of it, or anything else that training takes as --dataset",
    )
    build.add_argument("--output", required=True, metavar="DIR", help="a new folder, or an earlier build")
    build.add_argument("--push_to_hub", action="store_true", help="publish the folder as --hub_dataset_id")
    build.add_argument("--hub_dataset_id", metavar="ID", help="such as your-name/uspto70k")
    build.add_argument("--hub_private_repo", action="store_true", help="make the repository private")
    add_column_option(build)

    summary = "join local PatentsView tables onto a list of patents"
    enrich = commands.add_parser("enrich", help=summary, description=summary)
    enrich.set_defaults(command=_enrich)
    enrich.add_argument("patents", metavar="LIST", help="one patent number a line, or a table with a column of them")
    enrich.add_argument("--tables", nargs="+", required=True, metavar="PATH", help="the tables, or their folder")
    enrich.add_argument("--output", required=True, type=Path, help="a .jsonl, .parquet, .csv, .tsv or .xlsx file")
    add_column_option(enrich)

    args = parser.parse_args(argv)
    args.command(args)


def _build(args: argparse.Namespace) -> None:
    columns = parse_columns(args.column)
    if args.push_to_hub != bool(args.hub_dataset_id):
        raise InputError("To publish, give both --push_to_hub and --hub_dataset_id your-name/NAME.")

    from ..dataset_builder.build import build
    from ..hub import check_access, push_folder

    repo_id = check_access(args.hub_dataset_id, "dataset") if args.push_to_hub else None
    sizes = build(args.source, args.output, columns)
    logger.info("Wrote %s: %s", args.output, ", ".join(f"{size:,} {split}" for split, size in sizes.items()))
    if repo_id:
        logger.info("Published %s", push_folder(args.output, repo_id, "dataset", private=args.hub_private_repo or None))


def _enrich(args: argparse.Namespace) -> None:
    from ..dataset_builder.atomic import atomic_file
    from ..dataset_builder.enrich import enrich
    from ..writers import write_table

    missing: list[str] = []

    def records() -> Iterator[Record]:
        any_found = False
        for record, found in enrich(args.patents, args.tables, args.output.parent, parse_columns(args.column)):
            any_found |= found
            if not found:
                missing.append(record["patent_id"])
            if found or any(record[field] for field in FIELDS):
                yield record
        if not any_found:
            raise InputError(
                f"None of the patents in {args.patents}, such as {missing[0]}, is in the tables. "
                "Check that they are US grants, and that the tables cover their years."
            )

    logger.info("Wrote %s records to %s", f"{write_table(args.output, records()):,}", args.output)
    report = args.output.with_name(f"{args.output.name}.missing.txt")
    report.unlink(missing_ok=True)
    if missing:
        with atomic_file(report) as temporary:
            temporary.write_text("".join(f"{patent_id}\n" for patent_id in missing), encoding="utf-8")
        shown = ", ".join(missing[:10]) + (", ..." if missing[10:] else "")
        logger.warning("Not found in any table: %s (%s in all, listed in %s)", shown, f"{len(missing):,}", report)
