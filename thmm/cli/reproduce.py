"""`thmm reproduce`: the paper's study, on any corpus."""

import argparse
import logging

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="thmm reproduce",
        usage="%(prog)s --dataset D --output_dir OUT [options]",
        description="Run the paper's study and write its report. The same command goes on with an unfinished study.",
        epilog="The flags of `thmm train` go to the neural rows, which start from --preset paper.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--dataset", metavar="D", help="a folder of splits, a file, a Hub id or uspto70k")
    parser.add_argument("--output_dir", metavar="OUT", help="the folder for the rows and the report")
    parser.add_argument(
        "--rows",
        nargs="+",
        default=[],
        metavar="ROW",
        help="names such as sum-t+a, or kinds: twistbytes, svm, finetuned, single, concat, sum, unlinked, flat",
    )
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=[], metavar="N", help="repeat each neural row with these"
    )
    parser.add_argument("--dry_run", action="store_true", default=False, help="list the rows and what is cached")
    args, for_training = parser.parse_known_args(argv)
    if not all(0 <= seed < 2**32 for seed in args.seeds):
        parser.error("--seeds are whole numbers from 0 to under 2**32")

    from ..study.command import dry_run, reproduce
    from ..threads import use_all_cores
    from ..training.settings import parse_options

    given = parse_options(for_training, parser.prog)
    given |= {name: value for name, value in vars(args).items() if name in ("dataset", "output_dir")}
    if args.dry_run:
        dry_run(given, args.rows, args.seeds)
        return 0
    use_all_cores()
    if failed := reproduce(given, args.rows, args.seeds):
        logger.error(f"These runs failed, and the same command tries them again: {', '.join(failed)}")
    return 1 if failed else 0
