"""Finds a causal or sliding mask in a bias that is added to the scores of attention."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from simulator.graph import KEYS, ROWS, Mask, Operand, PointwiseOp, Source
from simulator.graph.pointwise import run_pointwise
from simulator.graph.view import Array, grid, sample
from simulator.importers.builder import Builder

HIDDEN = -9984.0
"""A bias as low as this hides a key. Exporters write −10,000, which is this in bfloat16, or less."""

_LARGEST_MASK = 2**26  # elements; looking at a mask computes all of it
_BLOCK = 2**20  # elements that are looked at together
_DEEPEST = 16  # pointwise operations between a constant and the bias
_UNKNOWN = np.asarray(np.nan)  # a value that depends on the input
_FLOAT = np.dtype(np.float64)


class MaskInBias(NamedTuple):
    mask: Mask | None  # the pairs that it hides in every head, whatever the input, if they lie outside one band
    adds_more: bool  # whether it is anything but zero where that mask leaves a pair


def mask_in(builder: Builder, bias: Operand, queries: int, keys: int) -> MaskInBias:
    """`bias` is indexed by the loops of an attention task."""
    others = {v.name: v.extent for source in bias.sources for v in source.variables if v.name not in (ROWS, KEYS)}
    row_size = prod(others.values()) * keys
    if queries * row_size > _LARGEST_MASK:
        return MaskInBias(None, adds_more=True)
    low, high, seen_pairs, adds_more = keys, -queries, 0, False
    step = max(_BLOCK // row_size, 1)
    for rows in (range(queries)[first : first + step] for first in range(0, queries, step)):
        box = {loop: range(extent) for loop, extent in others.items()} | {ROWS: rows, KEYS: range(keys)}
        values = _known_values(builder, bias, grid(box), _DEEPEST)
        values = np.broadcast_to(values, [len(own) for own in box.values()]).reshape(-1, len(rows), keys)
        seen = np.asarray(~(values <= HIDDEN).all(axis=0))
        if not seen.any(axis=1).all():
            return MaskInBias(None, adds_more=True)
        low = min(low, int((seen.argmax(axis=1) - rows).min()))
        high = max(high, int((keys - 1 - seen[:, ::-1].argmax(axis=1) - rows).max()))
        seen_pairs += int(seen.sum())
        adds_more |= bool((seen & (values != 0)).any())
    mask = Mask(low, high)
    if mask.pairs(range(queries), range(keys)) != seen_pairs:
        return MaskInBias(None, adds_more=True)
    return MaskInBias(mask, adds_more)


def _known_values(builder: Builder, operand: Operand, point: Mapping[str, Array], depth: int) -> Array:
    """The operand's values, with NaN for those that depend on the input."""
    return sample(operand, point, partial(_read, builder, depth), _FLOAT)


def _read(builder: Builder, depth: int, source: Source, indices: tuple[Array, ...]) -> Array:
    if constant := builder.constants.stored.get(source.tensor):
        return np.asarray(constant.value[indices]) if constant.known else _UNKNOWN
    producer = builder.unfused.get(source.tensor)
    if producer is None or not producer.task.pointwise or not depth:
        return _UNKNOWN
    point = dict(zip(producer.task.output_loops, indices, strict=True))
    args = [_known_values(builder, operand, point, depth - 1) for operand in producer.task.operands]
    return _partly_known(producer.task.epilogue[0], np.broadcast_arrays(*args))


def _partly_known(operation: PointwiseOp, args: tuple[Array, ...]) -> Array:
    """The result is known where all the arguments are, and where one of them decides it."""
    if operation.op == "Where":
        condition, first, second = args
        either = np.where((first == second) | (np.maximum(first, second) <= HIDDEN), first, np.nan)
        return np.where(np.isnan(condition), either, np.where(condition != 0, first, second))
    unknown = np.logical_or.reduce([np.isnan(arg) for arg in args])
    result = np.where(unknown, np.nan, run_pointwise(operation, [np.where(unknown, 1, arg) for arg in args]))
    for arg in args:
        match operation.op:
            case "And" | "Mul":
                result = np.where(unknown & (arg == 0), 0, result)
            case "Or":
                result = np.where(unknown & (arg == 1), 1, result)
            case "Add" | "Min":
                result = np.where(unknown & (arg <= HIDDEN), arg, result)
    return result
