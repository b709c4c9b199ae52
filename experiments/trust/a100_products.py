"""Matrix products on `a100-like`, against their times: `python -m experiments.trust.a100_products`.

Each is searched for latency, as the measured kernels are not known. The array's efficiency and the launch are fitted
on every other product.
"""

from itertools import product

import numpy as np
import pandas as pd

from experiments.common import DATA
from experiments.trust.wormhole_products import product_graph
from mapper import optimize
from simulator import Context, load_chip
from simulator.context import with_mapping

PRESET = "a100-like"
EVALUATIONS = 500
UNFITTED = (1.0, 21)  # the array's efficiency, and the published launch in microseconds


def constants(efficiency, launch_us):
    return {"core.rates": {"f16": efficiency}, "core.launch": f"{launch_us} us"}


def measurements():
    rows = pd.read_csv(DATA / "a100_gemm.csv", comment="#")
    return rows.assign(held_out=rows.index % 2 == 1)


def searched(rows, overrides):
    """A context with the best mapping of each product."""
    chip = load_chip(PRESET, overrides)
    graphs = (product_graph(row.m, row.k, row.n, in_sram=False) for row in rows.itertuples())
    contexts = [optimize(graph, chip, objective="latency", evals=EVALUATIONS).context for graph in graphs]
    assert all(context.evaluate().legal for context in contexts)
    return contexts


def microseconds(contexts):
    return np.array([context.evaluate().latency_s for context in contexts]) * 1e6


def fit():
    """The constants with the least mean |log(predicted / measured)|, for the mappings that are found without them."""
    rows = measurements().query("not held_out")
    contexts, times = searched(rows, constants(*UNFITTED)), {}
    for percent in range(70, 101):
        chip = load_chip(PRESET, constants(percent / 100, 0))
        times[percent / 100] = microseconds(with_mapping(Context(own.graph, chip), own.mapping) for own in contexts)

    def loss(point):
        efficiency, launch_us = point
        return np.abs(np.log((times[efficiency] + launch_us) / rows["microseconds"])).mean()

    return min(product(times, range(60)), key=loss)


def table():
    """A row for each product. `predicted` is the preset's, and `unfitted` is without its two constants."""
    rows = measurements()
    columns = {
        "table": "A100, products (µs)",
        "case": [f"{row.m}×{row.k}×{row.n}" for row in rows.itertuples()],
        "measured": rows["microseconds"],
        "predicted": microseconds(searched(rows, {})),
        "unfitted": microseconds(searched(rows, constants(*UNFITTED))),
        "held_out": rows["held_out"],
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    print(table().round(1).to_string(index=False))
    print("fitted:", constants(*fit()))
