"""Matrix products on 8 × 8 Wormhole cores, against their times: `python -m experiments.trust.wormhole_products`.

Each is mapped as the measured kernel is. The array's efficiency and the launch are fitted on every other size. The
preset has that efficiency, and the longer launch of whole networks.
"""

from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.trust.wormhole import COLUMNS, PEAK_RATES, PRESET, ROWS, UNFITTED
from simulator import Context, load_chip
from simulator.context import with_mapping
from simulator.graph import Graph, LoopKind, Operand, Origin, Output, Role, Source, Task, TensorInfo, variable
from simulator.tensor import DType

MEASURED = Path(__file__).parents[1] / "data" / "wormhole_gemm.csv"
TYPES = {"bfloat16": "bf16", "bfloat8_b": "bfp8", "bfloat4_b": "bfp4"}
TILE_COUNTS = (1, 2, 4, 8, 16)
DEPTH_OF_A_TILE = 128


class Constants(NamedTuple):
    efficiency: float
    launch_us: float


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


def context_of(row, efficiency, overrides):
    """Without a launch, which adds to the time once."""
    dtype = TYPES[row.dtype]
    own = {"precision.activation": dtype, "precision.weight": dtype, "core.launch": 0}
    chip = load_chip(PRESET, overrides | own | {"core.rates": {dtype: efficiency * PEAK_RATES[row.fidelity]}})
    return Context(product_graph(row.m, row.k, row.n, row.activations_in == "SRAM"), chip)


def two_dimensional(row):
    """Rows of the output go to rows of cores and columns to columns, with the tiles that fit and read DRAM least."""
    context, options = context_of(row, 1.0, {}), []
    for task in context.graph.tasks:
        context.split(task.name, y=len(ROWS), k=len(COLUMNS))
        context.place(task.name, [[x, y] for y in ROWS for x in COLUMNS])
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


@cache
def measurements():
    rows = pd.read_csv(MEASURED, comment="#")
    rows["held_out"] = rows.groupby(["m", "k", "n"], sort=False).ngroup() % 2 == 1
    rows["mapping"] = [two_dimensional(row) for row in rows.itertuples()]
    return rows


def predicted_us(rows, constants, overrides):
    contexts = (
        with_mapping(context_of(row, constants.efficiency, overrides), row.mapping) for row in rows.itertuples()
    )
    seconds = [context.evaluate("product").latency_cycles / context.chip.clock for context in contexts]
    return np.array(seconds) * 1e6 + constants.launch_us


def fit(overrides):
    """The constants with the least mean |log(predicted / measured)|, on grids that close in."""
    rows, launches = measurements().query("not held_out"), np.arange(0, 20.05, 0.1)

    @cache
    def scored(efficiency):
        times = predicted_us(rows, Constants(efficiency, 0.0), overrides) + launches[:, None]
        losses = np.abs(np.log(times / rows["time_us"].to_numpy())).mean(axis=1)
        return losses.min(), Constants(efficiency, round(float(launches[losses.argmin()]), 1))

    best = Constants(0.6, 0.0)
    for step in (0.2, 0.05, 0.01):
        near = (round(best.efficiency + step * away, 2) for away in range(-2, 3))
        best = min(scored(efficiency) for efficiency in near if 0 < efficiency <= 1)[1]
    return best


def table(overrides=()):
    """A row for each product. The constants are fitted for the preset with these overrides."""
    rows, overrides = measurements(), dict(overrides)
    columns = {
        "table": "Wormhole, products (µs)",
        "case": [f"{row.m}×{row.k}×{row.n} {TYPES[row.dtype]} {row.fidelity}" for row in rows.itertuples()],
        "measured": rows["time_us"],
        "predicted": predicted_us(rows, fit(overrides), overrides),
        "unfitted": predicted_us(rows, Constants(1.0, 0.0), UNFITTED | overrides),
        "held_out": rows["held_out"],
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    print(table().round(1).to_string(index=False))
    for relay in (True, False):
        found = table({"noc.relay": relay}).query("held_out")
        errors = (found["predicted"] / found["measured"] - 1).abs()
        print(
            f"relay {relay}: {fit({'noc.relay': relay})}; median error {errors.median():.1%}, worst {errors.max():.0%}"
        )
