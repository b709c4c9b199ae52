"""Small NIR graphs, written by hand and at random."""

from itertools import pairwise
from pathlib import Path

import nir
import numpy as np

from simulator import load_chip, load_graph
from simulator.importers import load_reference

DATA = Path(__file__).parents[1] / "data"


def save(folder, nodes, edges=None, name="net", **more):
    """Without edges, the nodes form a chain."""
    graph = nir.NIRGraph(nodes, list(pairwise(nodes)) if edges is None else edges, type_check=False, **more)
    nir.write(path := folder / f"{name}.nir", graph)
    return path


def source(*shape):
    return nir.Input(np.array(shape))


def sink(*shape):
    return nir.Output(np.array(shape))


def integrate_and_fire(*shape, threshold=1.0):
    return nir.IF(np.ones(shape), np.full(shape, threshold))


def ring(folder, inputs=4, neurons=8):
    """One layer, which also hears its own spikes."""
    nodes = {
        "in": source(inputs),
        "feed": nir.Linear(np.full((neurons, inputs), 0.3)),
        "cells": integrate_and_fire(neurons),
        "back": nir.Linear(np.eye(neurons)[::-1] * np.arange(neurons) / 8),
        "out": sink(neurons),
    }
    return save(
        folder, nodes, [("in", "feed"), ("feed", "cells"), ("cells", "back"), ("back", "cells"), ("cells", "out")]
    )


def pair(*overrides):
    """Two cores and no DRAM."""
    return load_chip(DATA / "pair.yaml", ["dram.capacity=0", *overrides])


def simulated(path, trains, node="out", **options):
    """A node's values in each timestep of the unsplit network, whose input is called `in`."""
    simulation = load_reference(load_graph(path, **options).origin).start()
    return np.array([simulation.advance({"in": np.asarray(spikes, float)}).values[node] for spikes in trains])


def random_neurons(rng, shape):
    def some(low, high):
        return rng.uniform(low, high, shape) if rng.random() < 0.5 else np.full(shape, rng.uniform(low, high))

    leak, firing = (some(0.5, 2), some(-0.1, 0.1)), (some(0.2, 0.8), some(-0.2, 0.1))
    makers = [
        lambda: nir.I(some(0.2, 1)),
        lambda: nir.IF(some(0.5, 2), *firing),
        lambda: nir.LI(some(1, 4), *leak),
        lambda: nir.LIF(some(1, 4), *leak, *firing),
        lambda: nir.CubaLI(some(1, 3), some(1, 3), *leak, some(1, 2)),
        lambda: nir.CubaLIF(some(1, 3), some(1, 3), *leak, *firing, some(1, 2)),
    ]
    return makers[rng.integers(len(makers))]()


def random_node(rng, shape):
    """Any node that suits an input of `shape`, and the shape of its output."""
    kind = rng.choice(["neurons", "neurons", "synapses", "synapses", "pool", "scale", "threshold", "delay", "flatten"])
    if kind == "scale":
        return nir.Scale(rng.normal(size=shape)), shape
    if kind == "threshold":
        return nir.Threshold(rng.uniform(0, 1, shape)), shape
    if kind == "delay":
        return nir.Delay(rng.integers(0, 4, shape) * 1.0 if rng.random() < 0.5 else np.full(shape, 2.0)), shape
    if kind == "flatten":
        return nir.Flatten({"input": np.array(shape)}, 0), (int(np.prod(shape)),)
    if kind == "pool" and len(shape) == 3 and min(shape[1:]) > 2:
        pool = (nir.SumPool2d, nir.AvgPool2d)[rng.integers(2)](np.array([2, 3]), np.array([2, 1]), np.array([0, 1]))
        return pool, (shape[0], shape[1] // 2, shape[2])
    if kind != "synapses":
        return random_neurons(rng, shape), shape
    if len(shape) == 1:
        weight = rng.normal(size=(int(rng.integers(1, 9)), *shape))
        node = nir.Linear(weight) if rng.random() < 0.5 else nir.Affine(weight, rng.normal(size=len(weight)))
        return node, weight.shape[:1]
    groups, rank = int(rng.choice([1, shape[0]])), len(shape) - 1
    weight = rng.normal(size=(groups * int(rng.integers(1, 3)), shape[0] // groups, *[3] * rank))
    stride, dilation = (int(number) for number in rng.integers(1, 3, 2))
    make, size = (nir.Conv1d, shape[1]) if rank == 1 else (nir.Conv2d, shape[1:])
    node = make(size, weight, stride, dilation, dilation, groups, rng.normal(size=len(weight)))
    return node, (len(weight), *(-(-extent // stride) for extent in shape[1:]))


def random_network(rng, folder):
    """A chain, with edges that skip forwards or loop back between nodes of one shape, in any order."""
    shape = [(6,), (2, 7), (2, 6, 5)][rng.integers(3)]
    nodes, outputs, inputs = {"in": source(*shape)}, {"in": shape}, {}
    for name in (f"n{number}" for number in range(rng.integers(1, 8))):
        inputs[name] = shape
        nodes[name], shape = random_node(rng, shape)
        outputs[name] = shape
    nodes["out"], inputs["out"] = sink(*shape), shape
    edges = list(pairwise(nodes))
    alike = [(tail, head) for tail in outputs for head in inputs if outputs[tail] == inputs[head]]
    for tail, head in (alike[number] for number in rng.integers(len(alike), size=rng.integers(4))):
        if len(inputs[head]) == 1 and rng.random() < 0.5:
            nodes[f"{tail}_{head}"] = nir.Linear(rng.normal(size=inputs[head] * 2) / 2)
            edges += [(tail, f"{tail}_{head}"), (f"{tail}_{head}", head)]
        else:
            edges.append((tail, head))
    return save(folder, nodes, [edges[number] for number in rng.permutation(len(edges))])
