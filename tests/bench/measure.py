"""Timing and tables for the benchmarks."""

import json
import os
import random
import subprocess
import sys
import time
from types import SimpleNamespace

from bench import make


def write_family(folder, family, size, leaky=False):
    folder = folder / f"{family}-{size}{'-leaky' * leaky}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, document in getattr(make, family)(size, leaky, random.Random(1)).items():
        (folder / f"{name}.json").write_text(json.dumps(document, indent=1))
    return folder


def best_of(runs, work):
    """The fewest seconds that `work` took, and what it gave."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - started)
    return min(times), value


def command(folder, *arguments):
    """A whole policyfuzz command in a new process: seconds, CPU seconds, peak megabytes and what it printed."""
    started = time.perf_counter()
    line = [sys.executable, "-m", "policyfuzz", *map(str, arguments)]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return SimpleNamespace(seconds=seconds, cpu=cpu, megabytes=round(megabytes), out=printed)


def table(header, rows):
    for row in (header, ["---"] * len(header)):
        print("| " + " | ".join(row) + " |")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
    print()
