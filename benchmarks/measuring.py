"""What the benchmarks share: the clock, the hardware's name and the table."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parents[1]


class Stopwatch:
    """With `cpu_time` it counts the CPU seconds of this process and its children, which a busy machine upsets less."""

    def __init__(self, cpu_time: bool, rounds: int = 3) -> None:
        self.cpu_time, self.rounds = cpu_time, rounds

    def now(self) -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        if self.cpu_time:
            return time.process_time() + os.times().children_user + os.times().children_system
        return time.perf_counter()

    def race(self, *contenders: Callable[[], Any], warm_ups: int = 1) -> list[float]:
        """The median seconds of each. They take turns, so that a slow spell of the machine falls on all of them."""
        laps: list[list[float]] = [[] for _ in contenders]
        for _ in range(warm_ups + self.rounds):
            for contender, own in zip(contenders, laps, strict=True):
                start = self.now()
                contender()
                own.append(self.now() - start)
        return [statistics.median(own[warm_ups:]) for own in laps]


def python(*arguments: Any) -> str:
    """Run Python in the checkout, in a process of its own, and return its stderr."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stderr


def hardware() -> str:
    description = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", description)
    features = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if flag in description.split()]
    cpu = f"{name[1] if name else platform.machine()} ({', '.join(features)})".removesuffix(" ()")
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{cpu}, {torch.get_num_threads()} of {os.cpu_count()} cores, {gpu}; torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
