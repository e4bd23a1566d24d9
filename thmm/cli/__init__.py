"""The `thmm` command. Each subcommand is a module here with `main(argv)`, imported only when it is called."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence

from .. import __version__
from ..dataset_builder.errors import InputError

COMMANDS = {
    "train": "train a model on labelled patents",
    "classify": "classify patent files, to a spreadsheet or JSON Lines",
    "evaluate": "score a model on labelled patents",
    "convert": "turn patent files into records",
    "dataset": "build, publish or enrich a data set",
    "publish": "put a trained model, the metric or the app on the Hub",
    "baseline": "train and score a tf-idf baseline",
    "reproduce": "run the paper's study on a corpus",
    "export": "write an int8 ONNX copy of a model",
    "app": "classify in the browser",
}


def run(command: Callable[[list[str]], int | None], argv: Sequence[str]) -> int:
    """Call a command with logs on stderr, and turn the failures a user can put right into one message."""
    logger = logging.getLogger("thmm")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        return command(list(argv)) or 0
    except BrokenPipeError:  # `thmm convert ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"thmm: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        logger.removeHandler(handler)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="thmm", description="Classify patents in CPC, IPC or your own taxonomy.")
    parser.add_argument("--version", action="version", version=f"thmm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(arguments[:1]).command
    return run(importlib.import_module(f".{name}", __name__).main, arguments[1:])
