"""How many cores a process uses."""

import os
from contextlib import suppress

import psutil
import torch


def use_all_cores() -> None:
    """`accelerate launch` gives a process one thread unless told otherwise. If it was not told, share out the cores."""
    with suppress(psutil.Error):
        launcher = psutil.Process(os.getppid())
        told = "OMP_NUM_THREADS" in launcher.environ() or "num_cpu_threads" in " ".join(launcher.cmdline())
        if "ACCELERATE_MIXED_PRECISION" in os.environ and "launch" in " ".join(launcher.cmdline()) and not told:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
