"""Gives a weight an axis for each loop that walks it, so that what a piece reads of it is a box.

A grouped convolution reads filter `16*g + k`. Stored that way, a range of `k` in all groups is covered only by nearly
all the filters. Stored as [g, k, …], it is exact, and a constant can be laid out in any way for free.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from simulator.graph import Index, Source
from simulator.graph.index import Var
from simulator.graph.view import unflatten
from simulator.importers.constants import Constant

Factors = tuple[tuple[int, ...], ...]
"""For each axis of a tensor, the extents of the axes that take its place."""


def factors_of(shape: Sequence[int], reads: Iterable[Source]) -> Factors:
    indices = [source.index for source in reads]
    return tuple(_factors(extent, [index[axis] for index in indices]) for axis, extent in enumerate(shape))


def factored_weight(weight: Constant, factors: Factors) -> Constant:
    shape = tuple(extent for extents in factors for extent in extents)
    return weight if shape == weight.shape else replace(weight, shape=shape, compute=lambda: weight.value)


def factored_index(index: Sequence[Index], factors: Factors) -> tuple[Index, ...]:
    pairs = zip(index, factors, strict=True)
    return tuple(part for axis, extents in pairs for part in (unflatten(axis, extents) if extents[1:] else (axis,)))


def _factors(extent: int, indices: Sequence[Index]) -> tuple[int, ...]:
    """Factors an axis wherever that separates two loops of one read, and leaves no read with a division."""
    for size in sorted({scale for index in indices for _, scale in index.terms[:-1]}):
        if 1 < size < extent and extent % size == 0:
            outer, inner = [index // size for index in indices], [index % size for index in indices]
            if all(isinstance(atom, Var) for index in (*outer, *inner) for atom, _ in index.terms):
                return *_factors(extent // size, outer), size
    return (extent,)
