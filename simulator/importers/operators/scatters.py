"""Operators that write where indices say. A task can only read, so each output asks which updates land on it."""

from functools import reduce
from math import inf, prod

import numpy as np

from simulator.graph.view import View
from simulator.importers.builder import Builder, Undescribed
from simulator.importers.node import Node, describes
from simulator.importers.operators.lookups import lookup, placed
from simulator.importers.operators.reductions import reduce_over
from simulator.importers.operators.views import along

# For each reduction: how updates combine, the operation that applies them to the data, and its identity element.
_REDUCTIONS = {
    "add": ("sum", "Add", 0.0),
    "mul": ("product", "Mul", 1.0),
    "max": ("max", "Max", -inf),
    "min": ("min", "Min", inf),
}
_MAX_PAIRS = 2**24


def _hits(builder: Builder, indices: View, axis: int, extent: int) -> View:
    """Whether each index names each position along `axis`."""
    places = along(builder.literal(np.arange(extent), indices.dtype), axis, indices.rank)
    return builder.apply("Equal", builder.apply("Mod", indices, extent), places)


def _scattered(node: Node, hits: View, updates: View, table: View, axis: int) -> View:
    """`hits` and `updates` broadcast to the data with a last axis of updates. `table` lists them along `axis`."""
    builder, data, reduction = node.builder, node.input(0), node.attribute("reduction", "none")
    if reduction not in ("none", *_REDUCTIONS):
        raise Undescribed(f"reduction {reduction}")
    count = hits.shape[-1]
    if (hits.size if reduction == "none" else data.size * count) > _MAX_PAIRS:
        raise Undescribed(f"over {_MAX_PAIRS:,} pairs of a place and an update")
    if reduction == "none":
        numbers = builder.apply("Where", hits, builder.literal(np.arange(count)), -1)
        last = reduce_over(builder, numbers, [data.rank], "max", suffix=".last").reshape(hits.shape[:-1])
        written = lookup(builder, table, data.shape, axis, builder.apply("Max", last, 0).broadcast(data.shape))
        return builder.apply("Where", builder.apply("Less", last, 0), data, written)
    how, operation, neutral = _REDUCTIONS[reduction]
    # The data itself is as neutral as an infinity, which integers lack.
    absent = data.reshape([*data.shape, 1]) if abs(neutral) == inf else neutral
    total = reduce_over(builder, builder.apply("Where", hits, updates, absent), [data.rank], how, suffix=f".{how}")
    return builder.apply(operation, data, total.reshape(data.shape))


@describes("ScatterElements", "Scatter")
def _scatter_elements(node: Node) -> View:
    builder, data, indices, updates, axis = node.builder, node.input(0), node.input(1), node.input(2), node.axis(0)
    if indices.resized(axis, 0) != data.resized(axis, 0) or not indices.size:
        raise Undescribed("indices that cover a part of the other axes")
    order = [*range(axis), data.rank, *range(axis + 1, data.rank), axis]
    listed, values = (view.reshape([*view.shape, 1]).transpose(order) for view in (indices, updates))
    hits = _hits(builder, listed, axis, data.shape[axis])
    return _scattered(node, hits, values, updates, axis)


@describes("ScatterND")
def _scatter_nd(node: Node) -> View:
    builder, data, indices = node.builder, node.input(0), node.input(1)
    is_assignment = node.attribute("reduction", "none") == "none"
    count, depth = prod(indices.shape[:-1]), indices.shape[-1]
    if not count:
        return data
    rows = node.input(2).reshape([count, *data.shape[depth:]])
    if is_assignment and builder.constants.is_known(indices):
        # As when a slice is assigned to: each element's origin is known.
        origin = np.full(data.shape[:depth], -1)
        origin[tuple(builder.known(indices).reshape(count, depth).T)] = np.arange(count)
        written = lookup(builder, rows, data.shape, 0, placed(builder.literal(np.maximum(origin, 0)), 0, data.shape))
        return builder.apply("Where", placed(builder.literal(origin >= 0), 0, data.shape), written, data)
    components = (indices.narrow(indices.rank - 1, axis, 1).reshape([*[1] * data.rank, count]) for axis in range(depth))
    matches = [_hits(builder, component, axis, data.shape[axis]) for axis, component in enumerate(components)]
    values = rows.transpose([*range(1, rows.rank), 0]).reshape([*[1] * depth, *rows.shape[1:], count])
    return _scattered(node, reduce(lambda a, b: builder.apply("And", a, b), matches), values, rows, 0)
