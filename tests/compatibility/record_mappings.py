"""Searches for mappings, makes others at random, and records their figures."""

import json
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from random import Random

import numpy as np

from mapper import optimize
from simulator import Context, StmapError, load_chip, load_graph
from tests.compatibility.figures import V1, measure, open_mapping, write_lines
from tests.spiking import networks
from tests.strategies import SHAPING, VERBS, edit_at_random

SMALL = ("two_conv", "tiny_mlp", "tiny_rescnn", "tiny_unet", "tiny_transformer", "tiny_cnn_int8_qdq")
DIMS = {"tiny_transformer": {"sequence": 12}}
SPIKING = ("ring", "random4", "random10", "random21")
PRESETS = ("tile16", "tile64", "wormhole-like", "simba-like", "tianjicx-like", "loihi-like", "crossbar")
FAULTS = ["faults.cores=[[1,1],[2,0]]", "faults.links=[[[0,0],[1,0]],[[2,2],[2,3]]]"]

# For each name, a preset or a file of tests/data, and its overrides.
CHIPS = {name: (name, []) for name in PRESETS} | {
    "cramped": ("cramped.yaml", []),
    "overlap": ("cramped.yaml", ["core.overlap=true", "core.sram=1KiB"]),
    "no_overlap": ("tile16", ["core.overlap=false", "core.sram=8KiB", "energy.static=5mW"]),
    "latencies": ("tile16", ["levels.0.latency=300", "levels.0.multicast=false"]),
    "torus": ("cramped.yaml", ["levels.1.topology=torus", "core.overlap=true"]),
    "faults": ("tile16", [*FAULTS, "core.sram=16KiB"]),
    "int4": ("cramped.yaml", ["precision={activation: int4, weight: int4, accumulator: int16}"]),
    "no_dram": ("cramped.yaml", ["dram.capacity=0", "core.sram=16KiB"]),
    "few_arrays": ("crossbar", ["levels.0.grid=[4,4]", "core.crossbar={arrays: 4, rows: 32, columns: 16, cycles: 10}"]),
    "few_neurons": ("loihi-like", ["levels.1.grid=[2,2]", "core.neurons=24"]),
}
SEARCHES = (
    {"flow": "auto"},
    {"flow": "pipelined", "objective": "throughput"},
    {"flow": "fused", "objective": "energy"},
    {"flow": "auto", "objective": "tolerance"},
    {"flow": "sequential", "objective": "memory"},
    {"flow": "auto", "objective": "latency", "warm": True},
    {"flow": "pipelined", "warm": True},
)
# Each has a model, a chip, a batch and the options of its search.
BUILT_IN = (
    ("resnet18", "tile16", 4, {"flow": "auto"}),
    ("resnet18", "tile64", 64, {"flow": "pipelined"}),
    ("resnet18", "crossbar", 2, {"flow": "auto"}),
    ("resnet18", "simba-like", 1, {"flow": "rule"}),
    ("resnet18", "wormhole-like", 8, {"flow": "auto", "warm": True}),
    ("resnet18", "no_overlap", 1, {"flow": "rule"}),
    ("resnet50", "tile64", 8, {"flow": "auto"}),
    ("mobilenet_v2", "tile16", 2, {"flow": "fused"}),
    ("mobilenet_v2", "tianjicx-like", 1, {"flow": "rule"}),
    ("vgg16", "tile16", 1, {"flow": "fused"}),
    ("vgg16", "latencies", 2, {"flow": "auto", "objective": "tolerance"}),
    ("bert", "tile16", 2, {"flow": "rule"}),
    ("gpt", "wormhole-like", 1, {"flow": "rule"}),
)


def record_mappings(scratch):
    graphs = {name: load_graph(V1.parent / f"{name}.onnx", DIMS.get(name)) for name in SMALL}
    graphs |= {name: load_graph(name) for name, *_ in BUILT_IN}
    graphs |= {name: _spiking_graph(name, scratch) for name in SPIKING}
    rng = Random(0)
    stored_graphs = {}
    records = []
    for model, chip, origin, context in _mappings(graphs, rng):
        context.save(scratch / "saved")
        document = json.loads((scratch / "saved" / "mapping.json").read_text())
        document["graph"]["model"] = Path(document["graph"]["model"]).name
        target = rng.choice(sorted(context.mapping.root.child_with))
        core = rng.choice(context.mapping.node(rng.choice(context.graph.tasks).name).cores)
        figures = measure(open_mapping(document, scratch), target, core)
        assert figures == measure(context, target, core)
        stored_graphs[model] = document.pop("graph")
        name = f"{len(records):03}-{model}-{chip}-{origin}"
        print(name)
        records.append(
            {"name": name, "model": model, "mapping": document, "target": target, "core": core, "figures": figures}
        )
    write_lines("mappings.jsonl.gz", [stored_graphs, *records])


def _spiking_graph(name, scratch):
    if name == "ring":
        return load_graph(networks.ring(scratch, 24, 40), timesteps=10, rate={"in": 0.3, "cells": 0.15})
    seed = int(name.removeprefix("random"))
    path = networks.random_network(np.random.default_rng(seed), scratch)
    return load_graph(path, timesteps=seed, dt=1.0, rate=0.2)


def _chip(name):
    source, overrides = CHIPS[name]
    return load_chip(V1.parent / source if source.endswith(".yaml") else source, overrides)


def _mappings(graphs, rng):
    """Yields the names of a model and a chip, how the mapping was made, and its context."""
    searches = cycle(SEARCHES)
    problems = [(model, chip) for chip in CHIPS for model in rng.sample(SMALL, 4)]
    problems += [(model, chip) for model in SPIKING for chip in ("loihi-like", "few_neurons", "overlap")]
    problems += [("ring", "few_arrays")]
    for model, chip in problems:
        batch = rng.choice([1, 2, 4, 6, 8])
        with suppress(StmapError):  # the model cannot fit on the chip
            searched = optimize(graphs[model], _chip(chip), batch, evals=200, **next(searches)).context
            yield model, chip, "searched", searched
            yield model, chip, "edited", _edited(searched.fork(), rng, 25)
        for _ in range(rng.choice([1, 2])):
            context = Context(graphs[model], _chip(chip), batch, warm=rng.random() < 0.3)
            yield model, chip, "random", _edited(context, rng, rng.choice([40, 80, 160]))
    for model, chip, batch, options in BUILT_IN:
        with suppress(StmapError):
            searched = optimize(graphs[model], _chip(chip), batch, evals=300, **options).context
            yield model, chip, "searched", searched
            if len(searched.graph.tasks) < 30:
                yield model, chip, "edited", _edited(searched.fork(), rng, 60)


def _edited(context, rng, count):
    logical = rng.random() < 0.2
    if logical:
        context.unbind()
    return edit_at_random(context, rng, count, SHAPING if logical else VERBS)
