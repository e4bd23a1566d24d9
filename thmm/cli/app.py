"""`thmm app`: the page, on this machine alone."""

import argparse
import logging
import signal
import time

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="thmm app", description="Classify patents in the browser.")
    parser.add_argument("--model", required=True, help="a model's folder or Hub id")
    parser.add_argument("--port", type=int, help="the port on 127.0.0.1 (default: the first free one from 7860)")
    args = parser.parse_args(argv)
    if args.port is not None and not 0 < args.port < 2**16:
        parser.error(f"--port is a number from 1 to 65535, not {args.port}")

    from ..app import serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are removed then too
    with serving(args.model, args.port) as address:
        logger.info("The page is at %s (Ctrl+C stops it).", address)
        while True:
            time.sleep(3600)
