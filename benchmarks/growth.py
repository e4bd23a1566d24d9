"""CPU time and peak memory at a tenth of USPTO-70k's size and at all of it, on generated text. See docs/speed.md."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.generated import write_corpus, write_encoder
from benchmarks.measuring import hardware, print_table, python

# A small process in between, because a child starts with the peak memory of the process that made it.
_METER = """
import resource, subprocess, sys
status = subprocess.call([sys.executable, "-m", "thmm", *sys.argv[1:]])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
sys.exit(status)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--share", type=float, default=1.0, help="the larger size, as a share of USPTO-70k (default: 1)"
    )
    args = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HF_HOME"] = scratch  # the commands start with empty caches, and leave nothing in the user's
        print_table(("command", "patents", "CPU seconds", "peak memory"), _rows(Path(scratch), args.share))


def _rows(scratch: Path, share: float) -> Iterator[tuple[str, ...]]:
    small, large = scratch / "small", scratch / "large"
    sizes = {small: write_corpus(small, share / 10), large: write_corpus(large, share)}
    for corpus, size in sizes.items():
        yield _measure(sum(size.values()), ["dataset", "build"], corpus, "--output", f"{corpus}-built")
    options = ["--encoder", write_encoder(scratch / "encoder"), "--token_budget", 96]
    options += ["--patience", 10]  # so that both sizes run all ten epochs
    for corpus, size in sizes.items():
        yield _measure(sum(size.values()), ["train"], "--dataset", corpus, "--output_dir", f"{corpus}-model", *options)
    for corpus, size in sizes.items():
        files = [corpus / "test.jsonl", "--output", f"{corpus}.parquet"]
        yield _measure(size["test"], ["classify"], "--model", f"{large}-model", *files)


def _measure(patents: int, command: list[str], *arguments: Any) -> tuple[str, ...]:
    seconds, peak = map(float, python("-c", _METER, *command, *arguments).split()[-2:])
    return f"`thmm {' '.join(command)}`", f"{patents:,}", f"{seconds:,.1f}", f"{peak / 1e9:.2f} GB"


if __name__ == "__main__":
    main()
