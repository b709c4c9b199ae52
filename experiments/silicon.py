"""Holds the cost model against timings of real chips: `python -m experiments.silicon`.

Writes results/wormhole_gemm.csv, wormhole_fit.csv and silicon_resnet50.csv.
"""

from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.common import RESULTS
from mapper import optimize
from simulator import Context, load_chip, load_graph
from simulator.context import with_mapping
from simulator.graph import Graph, LoopKind, Operand, Origin, Output, Role, Source, Task, TensorInfo, variable
from simulator.tensor import DType

HERE = Path(__file__).parent

SIDE = 8
PEAK_DRAM_GB_S = 288
# The block formats share an exponent among 16 values, which is left out.
TYPES = {"bfloat16": "bf16", "bfloat8_b": "fp8", "bfloat4_b": "int4"}
ARRAY_ROWS = {"LoFi": 8, "HiFi2": 4, "HiFi4": 2}
TILE_COUNTS = (1, 2, 4, 8, 16)
DEPTH_OF_A_TILE = 128
EVALUATIONS = 6000


class Constants(NamedTuple):
    array_efficiency: float = 1.0
    dram_efficiency: float = 0.92
    launch_us: float = 0.0

    def overrides(self):
        """A slower clock slows the array; the links and DRAM are given in seconds, so they keep their pace."""
        dram = f"dram.bandwidth={PEAK_DRAM_GB_S * self.dram_efficiency:.3f} GB/s"
        return f"clock={self.array_efficiency:.4f} GHz", "levels.0.bandwidth=32 GB/s", "levels.0.latency=9 ns", dram


@cache
def wormhole(dtype, fidelity, constants):
    types = [f"precision.{kind}={TYPES[dtype]}" for kind in ("activation", "weight")]
    return load_chip("wormhole-like", [*types, f"core.array.0.size={ARRAY_ROWS[fidelity]}", *constants.overrides()])


@cache
def product_graph(m, k, n, in_sram):
    """Where the input and the output live in SRAM, tasks that are not timed put the one there and take the other."""

    def task(name, loops, *reads):
        kinds = {loop: LoopKind.CONTRACTED if loop == "c" else LoopKind.PARALLEL for loop in loops}
        sources = (Source(tensor, tuple(variable(loop, loops[loop]) for loop in axes)) for tensor, axes in reads)
        operands, summed = tuple(Operand((source,)) for source in sources), "c" in loops
        return Task(name, "contract" if summed else "copy", loops, kinds, operands, macs_per_point=int(summed))

    tasks = [task("product", {"y": m, "k": n, "c": k}, ("before" if in_sram else "input", "yc"), ("weights", "ck"))]
    if in_sram:
        before, after = (
            task("before", {"y": m, "k": k}, ("input", "yk")),
            task("after", {"y": m, "k": n}, ("product", "yk")),
        )
        tasks = [before, *tasks, after]
    tensors = {own.name: TensorInfo(own.output_shape, DType.F32, Role.ACTIVATION) for own in tasks}
    tensors |= {
        "input": TensorInfo((m, k), DType.F32, Role.INPUT),
        "weights": TensorInfo((k, n), DType.F32, Role.WEIGHT),
    }
    result = Operand((Source(tasks[-1].name, (variable("i0", m), variable("i1", n))),))
    return Graph("product", tuple(tasks), tensors, (Output("output", (m, n), result),), Origin("product"), k * n)


def context_of(row, constants):
    graph = product_graph(row.m, row.k, row.n, row.activations_in == "SRAM")
    return Context(graph, wormhole(row.dtype, row.fidelity, constants._replace(launch_us=0.0)))


def two_dimensional(row):
    """Rows of the output go to rows of cores and columns to columns, with the tiles that fit and read DRAM least."""
    context, options = context_of(row, Constants()), []
    for task in context.graph.tasks:
        context.split(task.name, y=SIDE, k=SIDE)
        context.place(task.name, [[x, y] for y in range(SIDE) for x in range(SIDE)])
        if context.graph.readers[task.name]:
            context.store(task.name, output="keep")
    for rows, columns in product(TILE_COUNTS, repeat=2):
        trial = context.fork()
        trial.tile("product", y=rows, k=columns, c=row.k // DEPTH_OF_A_TILE)
        if not (metrics := trial.evaluate("product")).overflow_bytes:
            options.append(((metrics.dram_bytes, rows * columns), trial))
    best = min(options, key=lambda option: option[0])[1]
    assert best.evaluate().legal
    return best.mapping


def predicted_us(rows, mappings, constants):
    contexts = (with_mapping(context_of(row, constants), mappings[row.Index]) for row in rows.itertuples())
    seconds = [context.evaluate("product").latency_cycles / context.chip.clock for context in contexts]
    return np.array(seconds) * 1e6 + constants.launch_us


def fit(rows, mappings):
    """The constants with the least mean |log(predicted / measured)|, on grids that close in."""
    launches, measured = np.arange(0, 20.05, 0.1), rows["time_us"].to_numpy()

    @cache
    def scored(array, dram):
        times = predicted_us(rows, mappings, Constants(array, dram)) + launches[:, None]
        losses = np.abs(np.log(times / measured)).mean(axis=1)
        return losses.min(), Constants(array, dram, round(float(launches[losses.argmin()]), 1))

    best = Constants(0.6, 0.6)
    for step in (0.2, 0.05, 0.02, 0.01):
        near = ([round(middle + step * away, 2) for away in range(-2, 3)] for middle in best[:2])
        best = min(scored(*point) for point in product(*near) if min(point) > 0 and max(point) <= 1)[1]
    return best


def products():
    table = pd.read_csv(HERE / "data" / "wormhole_gemm.csv", comment="#")
    table["fitted_on"] = table.groupby(["m", "k", "n"], sort=False).ngroup() % 2 == 0
    mappings = {row.Index: two_dimensional(row) for row in table.itertuples()}
    constants, summary = fit(table[table["fitted_on"]], mappings), []
    for name, own in {"preset": Constants(), "fitted": constants}.items():
        table[f"{name}_us"] = predicted_us(table, mappings, own).round(2)
        errors = table[f"{name}_error"] = (table[f"{name}_us"] / table["time_us"] - 1).round(4)
        held_out, seen = errors[~table["fitted_on"]].abs(), errors[table["fitted_on"]].abs()
        figures = {"median_error_fitted_on": seen.median(), "median_error": held_out.median(), "worst": held_out.max()}
        summary.append({"constants": name, **own._asdict(), "held_out": len(held_out), **figures})
    return constants, table, pd.DataFrame(summary).round(4)


def resnet50(constants):
    """Simba's own SRAM is smaller than the weights, so it is given more."""
    graph, table = load_graph("resnet50"), []
    cases = [
        ("wormhole-like", "none", (), 16, 16 / 4700),
        ("wormhole-like", "fitted efficiencies", constants.overrides(), 16, 16 / 4700),
        ("simba-like", "core.sram=86KiB", ["core.sram=86KiB"], 1, 0.5e-3),
        ("simba-like", "core.sram=1MiB", ["core.sram=1MiB"], 1, 0.5e-3),
    ]
    for name, change, overrides, batch, published in cases:
        chip = load_chip(name, overrides)
        metrics = optimize(graph, chip, batch, objective="latency", evals=EVALUATIONS).metrics
        times = {"ms": metrics.latency_cycles / chip.clock * 1e3, "published_ms": published * 1e3}
        rates = {"images_per_s": metrics.throughput_per_s, "published_images_per_s": batch / published}
        table.append({"chip": name, "change": change, "batch": batch, "legal": metrics.legal, **times, **rates})
    return pd.DataFrame(table).round(3)


def main():
    constants, table, summary = products()
    table.to_csv(RESULTS / "wormhole_gemm.csv", index=False)
    summary.to_csv(RESULTS / "wormhole_fit.csv", index=False)
    print(summary.to_string(index=False), flush=True)
    networks = resnet50(constants)
    networks.to_csv(RESULTS / "silicon_resnet50.csv", index=False)
    print(networks.to_string(index=False))


if __name__ == "__main__":
    main()
