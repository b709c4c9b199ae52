"""Inlines the branches and unrolls the loops whose conditions are known at import."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from simulator.graph.view import View
from simulator.importers.builder import Undescribed
from simulator.importers.node import Node, Value, from_front

Body = Callable[[Sequence[Value]], Sequence[Value]]
"""Describes a subgraph once more, for these inputs, and gives its outputs."""

Prepare = Callable[[onnx.GraphProto], Body]

_MAX_TRIPS = 4096


def _stacked(node: Node, parts: Sequence[Value], axis: int = 0) -> View:
    views = [part for part in parts if isinstance(part, View)]
    axis = from_front(axis, views[0].rank + 1)
    return node.builder.concat([view.unsqueeze(axis) for view in views], axis)


def _holds(node: Node, condition: Value) -> bool:
    if not isinstance(condition, View) or not node.builder.constants.is_known(condition):
        raise Undescribed(f"{node.op} has a condition that depends on the input's values")
    return bool(node.builder.known(condition).item())


def _if(node: Node, prepare: Prepare) -> Sequence[Value]:
    return prepare(node.attribute("then_branch" if _holds(node, node.input(0)) else "else_branch"))([])


def _loop(node: Node, prepare: Prepare) -> Sequence[Value]:
    builder, body, limit = node.builder, prepare(node.attribute("body")), node.optional(0)
    if limit is not None and not builder.constants.is_known(limit):
        raise Undescribed("Loop has a number of trips that depends on the input's values")
    (most,) = node.numbers(0, default=[np.inf])
    condition: Value = node.optional(1) or builder.literal(True)
    carried = [value for value in node.values[2:] if value is not None]
    trips: list[Sequence[Value]] = []
    while len(trips) < most and (node.optional(1) is None or _holds(node, condition)):
        if len(trips) == _MAX_TRIPS:
            raise Undescribed(f"Loop makes over {_MAX_TRIPS:,} trips")
        condition, *results = body([builder.literal(len(trips), np.int64), condition, *carried])
        carried = results[: len(carried)]
        trips.append(results[len(carried) :])
    if not trips and len(node.proto.output) > len(carried):
        raise Undescribed("Loop makes no trips")
    return [*carried, *(_stacked(node, parts) for parts in zip(*trips, strict=True))]


def _scan(node: Node, prepare: Prepare) -> Sequence[Value]:
    if node.opset < 9:
        raise Undescribed("Scan of opset 8 has no description")
    body, count = prepare(node.attribute("body")), node.attribute("num_scan_inputs")
    carried: Sequence[Value] = node.inputs[:-count]
    scanned = []
    for view, axis, backward in zip(node.inputs[-count:], *_directions(node, "input", count), strict=True):
        axis = from_front(axis, view.rank)
        view = view.transpose([axis, *(other for other in range(view.rank) if other != axis)])
        scanned.append(view.flip(0) if backward else view)
    if not 0 < scanned[0].shape[0] <= _MAX_TRIPS:
        raise Undescribed(f"Scan makes no trips, or over {_MAX_TRIPS:,}")
    trips = []
    for trip in range(scanned[0].shape[0]):
        results = body([*carried, *(view.select(0, trip) for view in scanned)])
        carried = results[: len(carried)]
        trips.append(results[len(carried) :])
    gathered = zip(zip(*trips, strict=True), *_directions(node, "output", len(trips[0])), strict=True)
    return [*carried, *(_stacked(node, parts[::-1] if backward else parts, axis) for parts, axis, backward in gathered)]


def _directions(node: Node, side: str, count: int) -> tuple[list[int], list[int]]:
    return node.attribute(f"scan_{side}_axes", [0] * count), node.attribute(f"scan_{side}_directions", [0] * count)


CONTROL_FLOW = {"If": _if, "Loop": _loop, "Scan": _scan}
