"""`thmm convert`: patent files in, records out."""

import argparse
import json
import logging
import sys
from collections.abc import Iterable, Iterator

from ..dataset_builder.columns import parse_columns
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import Record, Row
from .options import add_column_option

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="thmm convert", description="Turn patent files into records.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, an archive, or - for stdin")
    parser.add_argument(
        "--output", help="an .xlsx, .csv, .tsv, .jsonl or .parquet file (default: JSON Lines on stdout)"
    )
    add_column_option(parser)
    args = parser.parse_args(argv)

    from ..dataset_builder.reading import read_rows

    records = _good_records(read_rows(args.files, parse_columns(args.column)))
    if args.output:
        from ..writers import write_table

        logger.info("Wrote %s records to %s", f"{write_table(args.output, records):,}", args.output)
    else:
        for record in records:
            print(json.dumps(record))
        sys.stdout.flush()


def _good_records(rows: Iterable[Row]) -> Iterator[Record]:
    good = bad = 0
    for row in rows:
        if row.error:
            bad += 1
            logger.warning("Left out: %s", row.error)
        else:
            good += 1
            yield row.record
    if not good:
        raise InputError("No record could be read. The lines above say why.")
    if bad:
        logger.warning("%s of %s records could not be read.", f"{bad:,}", f"{good + bad:,}")
