"""Prints the metric's result: JSON for a pipe, a table for a person."""

import json
import sys
from collections.abc import Mapping
from typing import Any

FIGURES = tuple(f"{mean}_{measure}" for mean in ("macro", "micro") for measure in ("precision", "recall", "f1"))
HEADINGS = ("macro P", "macro R", "macro F1", "micro P", "micro R", "micro F1")


def print_result(result: Mapping[str, Any]) -> None:
    print(_table(result) if sys.stdout.isatty() else json.dumps(result, indent=2), flush=True)


def _table(result: Mapping[str, Any]) -> str:
    groups = {"all": result}
    for kind, grouping in result["groups"].items():
        groups |= {f"{kind} {name}": figures for name, figures in grouping.items()}
    width = max(map(len, groups))
    lines = ["in %".ljust(width) + "".join(f"{heading:>10}" for heading in ("labels", *HEADINGS))]
    for name, figures in groups.items():
        cells = "".join(f"{100 * figures[figure]:10.1f}" for figure in FIGURES)
        lines.append(f"{name:{width}}{figures['labels']:10,}{cells}")
    lines.append(f"\n{result['rows']:,} patents. The labels scored: {result['label_set']}.")
    if "top1_accuracy" in result:
        lines.append(f"The best label is right for {result['top1_accuracy']:.1%} of them.")
    return "\n".join(lines)
