"""AlexNet's convolutions on `eyeriss-like`, against the chip's time and power: `python -m experiments.trust.eyeriss`.

Each layer runs row-stationary, with the tiles that take the least energy, DRAM included. The measurements leave out
DRAM's time and power, so that mapping is then costed with a DRAM that takes neither.
"""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

from simulator import Context, load_chip, load_graph
from simulator.context import with_mapping

MEASURED = Path(__file__).parents[1] / "data" / "eyeriss_alexnet.csv"
PRESET = "eyeriss-like"
BATCH = 4
FITTED_ON = ("conv2", "conv4")
UNFITTED = (1.0, 6.0)  # the array's rate, and the picojoules of a MAC with its registers
QUANTITIES = {"milliseconds": "Eyeriss, time (ms)", "milliwatts": "Eyeriss, power (mW)"}
FREE_DRAM = {"dram.bandwidth": "1e6 B/cycle", "dram.energy": 0}
TILE_COUNTS = {"n": (1, 2, 4), "y": (1, 2, 4), "x": (1, 4), "k": (1, 2, 4, 8, 16), "c": (1, 2, 4, 8, 16, 32)}
ORDERS = ("nyxkc", "kcnyx")  # the sums stay in SRAM, or the weights


def constants(rate, mac_pj):
    return {"core.rates": {"int16": float(rate)}, "energy.mac": f"{mac_pj} pJ"}


def layer_graph(layer):
    weights = np.zeros((layer.k, layer.c // layer.groups, layer.kernel, layer.kernel), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"], "conv", group=layer.groups, strides=[layer.stride] * 2)],
        layer.layer,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, layer.c, layer.size, layer.size])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(weights, "w")],
    )
    with TemporaryDirectory() as folder:
        path = Path(folder) / f"{layer.layer}.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
        return load_graph(path)


def row_stationary(layer):
    """A filter's rows lie down the array and the output's rows across it. Spare rows take channels or filters."""
    context = Context(layer_graph(layer), load_chip(PRESET, constants(*UNFITTED)), BATCH)
    assert context.graph.macs * BATCH == layer.macs
    extents = {"n": BATCH, **context.graph.by_name["conv"].loops}
    groups = {"g": layer.groups} if layer.groups > 1 else {}
    options = []
    for spare_rows, order in product("rck", ORDERS):
        context.unroll("conv", "r", spare_rows, "y")
        for counts in product(*([n for n in TILE_COUNTS[loop] if n <= extents[loop]] for loop in order)):
            context.tile("conv", **groups, **dict(zip(order, counts, strict=True)))
            metrics = context.evaluate()
            if not metrics.overflow_bytes:
                options.append((metrics.energy_pj, context.mapping))
    best = with_mapping(context, min(options, key=lambda option: option[0])[1])
    assert best.evaluate().legal
    return best


def predictions(contexts, overrides):
    """The time and the power of each layer."""
    chip, rows = load_chip(PRESET, FREE_DRAM | overrides), []
    for context in contexts:
        metrics = with_mapping(Context(context.graph, chip, BATCH), context.mapping).evaluate()
        milliseconds = metrics.latency_cycles / chip.clock * 1e3
        rows.append((milliseconds, metrics.energy_pj * 1e-6 / milliseconds))
    return pd.DataFrame(rows, columns=list(QUANTITIES))


def fit():
    """The constants that the preset should have: those that leave no error on average."""
    layers = pd.read_csv(MEASURED, comment="#").query("layer in @FITTED_ON").reset_index()
    contexts = [row_stationary(layer) for layer in layers.itertuples()]
    # The time is inversely proportional to the rate, and the power is linear in the energy of a MAC.
    rate = (predictions(contexts, constants(*UNFITTED))["milliseconds"] / layers["milliseconds"]).mean()
    at_0, at_1 = (predictions(contexts, constants(rate, mac_pj))["milliwatts"].mean() for mac_pj in (0, 1))
    return round(rate, 2), round((layers["milliwatts"].mean() - at_0) / (at_1 - at_0), 1)


def table():
    """A row for each layer and quantity. `predicted` is the preset's, and `unfitted` is without its two constants."""
    layers = pd.read_csv(MEASURED, comment="#")
    contexts = [row_stationary(layer) for layer in layers.itertuples()]
    predicted, unfitted = predictions(contexts, {}), predictions(contexts, constants(*UNFITTED))
    parts = [
        {
            "table": name,
            "case": layers["layer"],
            "measured": layers[quantity],
            "predicted": predicted[quantity],
            "unfitted": unfitted[quantity],
            "held_out": ~layers["layer"].isin(FITTED_ON),
        }
        for quantity, name in QUANTITIES.items()
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


if __name__ == "__main__":
    print(table().round(1).to_string(index=False))
    print("fitted:", constants(*fit()))
