"""Runs a graph without splitting or tiling, to give the values that any mapping of it must compute."""

from collections import ChainMap
from collections.abc import Mapping

import numpy as np

from simulator.graph import Graph, LoopKind
from simulator.graph.view import Array, Read, View
from simulator.replay.arithmetic.tasks import accumulate, finish


def reader_of(tensors: Mapping[str, Array]) -> Read:
    return lambda source, indices: np.asarray(np.asarray(tensors[source.tensor])[indices])


def interpret(graph: Graph, weights: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Computes every task's tensor. It also returns the inputs and weights that pass straight to an output."""
    tensors: dict[str, Array] = {}
    stored: Mapping[str, Array] = ChainMap(tensors, inputs, weights)  # type: ignore[arg-type]
    read = reader_of(stored)
    for task in graph.tasks:
        result = tensors[task.name] = np.full(task.output_shape, np.nan)
        boxes = [task.whole_box]
        for loop in (loop for loop in task.loops if task.kinds[loop] is LoopKind.ORDERED):
            boxes = [box | {loop: range(step, step + 1)} for box in boxes for step in range(task.loops[loop])]
        for box in boxes:
            place = tuple(slice(box[loop].start, box[loop].stop) for loop in task.output_loops)
            result[place] = finish(task, box, accumulate(task, box, read), read)
    passed_through = {source.tensor for output in graph.outputs for source in output.value.sources} - tensors.keys()
    return tensors | {name: np.asarray(stored[name]) for name in passed_through}


def outputs(graph: Graph, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """The network's outputs, from the stored tensors that they are views of."""
    views = {
        out.name: View(out.shape, np.dtype(np.float64), out.value.sources, out.value.fill) for out in graph.outputs
    }
    return {name: view.evaluate(tensors.__getitem__).astype(np.float64) for name, view in views.items()}
