"""How much SRAM does ResNet-50 need, at each DRAM bandwidth? Writes results/memory_sizing.csv and .png.

python -m experiments.memory_sizing [--workers N]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from experiments.common import RESULTS, STMAP, publish
from mapper import load_results

SWEEP = {
    "models": ["resnet50"],
    "chips": ["tile16"],
    "batch": 8,
    "objective": "latency",
    "evals": 2000,
    "set": {
        "core.sram": [f"{2**power} KiB" for power in range(5, 13)],
        "dram.bandwidth": [f"{2**power} B/cycle" for power in range(2, 7)],  # GB/s, at the chip's 1 GHz
    },
}
ENOUGH = 1.10  # times the lowest latency that any size of SRAM gives at the same bandwidth


def measure(workers: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.yaml").write_text(json.dumps(SWEEP))
        command = [STMAP, "sweep", "sweep.yaml", "--out", "sweep", "--workers", str(workers)]
        subprocess.run(command, cwd=folder, check=True)
        table = load_results(Path(folder, "sweep"))
    table = table.assign(sram_kib=table["core.sram"] // 1024, dram_gb_per_s=table["dram.bandwidth"].astype(int))
    return table[["sram_kib", "dram_gb_per_s", "latency_cycles", "latency_bound_cycles", "dram_bytes"]]


def knees(table: pd.DataFrame) -> pd.DataFrame:
    """For each bandwidth, the row with the least SRAM that is enough."""
    lowest = table.groupby("dram_gb_per_s").latency_cycles.transform("min")
    enough = table[table.latency_cycles <= ENOUGH * lowest]
    return enough.loc[enough.groupby("dram_gb_per_s").sram_kib.idxmin()]


def plot(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 4), dpi=100, layout="constrained")
    axes = figure.add_subplot(xlabel="SRAM a core, KiB", ylabel="latency, ms", xscale="log", yscale="log")
    lines = table.groupby("dram_gb_per_s")
    for place, (bandwidth, rows) in enumerate(lines):
        colour = colormaps["viridis"](place / len(lines))
        axes.plot(rows.sram_kib, rows.latency_cycles / 1e6, ".-", color=colour, label=f"{bandwidth} GB/s")
    marked, ring = knees(table), {"s": 110, "facecolors": "none", "edgecolors": "crimson", "zorder": 3}
    axes.scatter(marked.sram_kib, marked.latency_cycles / 1e6, label=f"first within {ENOUGH - 1:.0%} of best", **ring)
    sizes, times = table.sram_kib.unique(), [t for t in (2, 3, 5, 10, 20, 50, 100) if t < axes.get_ylim()[1]]
    axes.set_xticks(sizes, sizes)
    axes.set_yticks(times, times)
    axes.minorticks_off()
    axes.grid(color="0.92")
    axes.legend(title="DRAM", frameon=False)
    axes.set_title(f"ResNet-50, batch {SWEEP['batch']}, on 16 cores")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="processes; the results do not depend on it")
    table = measure(parser.parse_args().workers)
    publish("memory_sizing", table)
    plot(table).savefig(RESULTS / "memory_sizing.png")
    print(f"\nThe least SRAM that is enough:\n{knees(table).to_string(index=False)}")


if __name__ == "__main__":
    main()
