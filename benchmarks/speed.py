"""Times thmm beside its peers, and measures what each shortcut costs in accuracy. docs/speed.md has the figures."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from benchmarks import speed_losses, speed_ratios
from benchmarks.measuring import Stopwatch, hardware, print_table
from benchmarks.speed_inputs import Inputs, NotGiven

RATIOS = {
    "classify": speed_ratios.classify,
    "fast": speed_ratios.fast,
    "scoring": speed_ratios.scoring,
    "training": speed_ratios.training,
    "help": speed_ratios.start_up,
    "convert": speed_ratios.convert,
    "gpu": speed_ratios.gpu,
}
LOSSES = {"export-loss": speed_losses.export, "pruning-loss": speed_losses.pruning}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rows = [*RATIOS, *LOSSES, "fast-curve"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(RATIOS), help="default: those up to gpu")
    parser.add_argument("--model", help="a default model (default: one trained now, on the bundled example)")
    parser.add_argument("--dataset", help="its data set")
    parser.add_argument("--long_model", help="a model of several long fields, for the fast setting")
    parser.add_argument("--long_dataset", help="its data set")
    parser.add_argument("--paper_model", help="a model with the paper's heads, for scoring")
    parser.add_argument("--paper_dataset", help="its data set")
    parser.add_argument("--xml", nargs="+", type=Path, help="USPTO XML files, repeated to make a weekly file")
    parser.add_argument("--split", default="test")
    parser.add_argument("--plot", type=Path, help="an image file for fast-curve")
    parser.add_argument("--cpu_time", action="store_true", help="for a busy machine; set OMP_NUM_THREADS=1 with it")
    args = parser.parse_args()

    print(hardware() + ("; timed in CPU seconds" if args.cpu_time else ""))
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(args, Path(scratch), Stopwatch(args.cpu_time))
        tables = (
            (("work", "thmm", "peer", "its figure", "ratio", "target"), RATIOS),
            (("model", "patents", "macro-F1", "micro-F1"), LOSSES),
            (("read in full under", "read in full", "speed", "accuracy"), {"fast-curve": speed_losses.fast_curve}),
        )
        for header, measures in tables:
            if chosen := {name: measure for name, measure in measures.items() if name in args.rows}:
                print_table(header, _rows(chosen, inputs))


def _rows(measures: dict, inputs: Inputs) -> Iterator[tuple[str, ...]]:
    for name, measure in measures.items():
        torch.manual_seed(0)
        try:
            yield from measure(inputs)
        except NotGiven as missing:
            print(f"Skipped {name}: it needs {missing}.", file=sys.stderr)


if __name__ == "__main__":
    main()
