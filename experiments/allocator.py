"""Compares first fit with `best` on a folder of buffer tables, and writes results/allocator.csv.

python -m experiments.allocator FOLDER [--seconds 10]
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from experiments.common import publish
from simulator import StmapError
from simulator.memory import find_overlap, live_bytes, peak_bytes, plan
from simulator.memory.table import read_table


def measure(path: Path, seconds: float) -> dict[str, object]:
    table = read_table(path)
    problem = table.lower, table.upper, table.size
    plan(*problem, strategy="best", effort=1)  # Keeps compiling and loading the kernels out of the time.
    start = time.process_time()
    offsets = plan(*problem, strategy="best", seconds=seconds)
    elapsed = time.process_time() - start
    if overlap := find_overlap(*problem, offsets):
        raise RuntimeError(f"{path}: {overlap}")
    return {
        "problem": path.stem,
        "buffers": len(table.ids),
        "live_bytes": live_bytes(*problem),
        "first_fit_bytes": peak_bytes(table.size, plan(*problem)),
        "best_bytes": peak_bytes(table.size, offsets),
        "best_cpu_seconds": elapsed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds CSV files with the columns id, lower, upper and size")
    parser.add_argument("--seconds", type=float, default=10, help="the most that `best` spends on each")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.csv"))
    if not paths:
        parser.error(f"{options.folder} has no CSV files")
    try:
        results = pd.DataFrame([measure(path, options.seconds) for path in paths])
        publish("allocator", results)
    except StmapError as error:
        parser.error(str(error))
    for column in ("first_fit_bytes", "best_bytes"):
        ratio = geometric_mean(results[column] / results.live_bytes)
        print(f"{column} over live_bytes, geometric mean: {ratio:.3f}")


if __name__ == "__main__":
    main()
