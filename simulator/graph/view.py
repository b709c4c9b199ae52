"""Views: arrays that take no room, because each element is an element of some stored tensor."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.graph.index import Clamp, Index, Var, constant, variable
from simulator.graph.task import Operand, Source

Array = NDArray[Any]
Read = Callable[[Source, tuple[Array, ...]], Array]
"""Gives the elements of a source's tensor at index arrays that broadcast together."""

LONGEST_INDEX = 48
"""The most terms that an index may have. Each shuffle doubles its length, so a view that exceeds this is copied."""


@lru_cache(maxsize=4096)
def axes(shape: tuple[int, ...]) -> tuple[Index, ...]:
    """The variables i0, i1… that run over the axes of a view."""
    return tuple(variable(f"i{axis}", extent) for axis, extent in enumerate(shape))


def flatten(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    flat = constant(0)
    for index, extent in zip(indices, shape, strict=True):
        flat = flat * extent + index
    return flat


def unflatten(flat: Index, shape: Sequence[int]) -> tuple[Index, ...]:
    return tuple(flat // prod(shape[axis + 1 :]) % extent for axis, extent in enumerate(shape))


def substitute(
    sources: Iterable[Source], values: Mapping[str, Index], guards: Sequence[Clamp] = ()
) -> tuple[Source, ...]:
    """`sources` with variables replaced and `guards` added. Those whose guards can never hold are dropped."""
    found = []
    for source in sources:
        own = (Clamp(guard.inner.substitute(values), guard.low, guard.high) for guard in source.guards)
        conditions = _simplified((*own, *guards))
        if conditions is not None:
            found.append(Source(source.tensor, tuple(axis.substitute(values) for axis in source.index), conditions))
            if not conditions:
                break
    return tuple(found)


def _simplified(guards: Iterable[Clamp]) -> tuple[Clamp, ...] | None:
    """The same condition with one guard per expression, or None if it never holds."""
    limits: dict[Index, tuple[int, int]] = {}
    for guard in guards:
        inner, low, high = guard.inner, guard.low, guard.high
        while True:
            first, last = inner.bounds
            low, high = max(low, first), min(high, last)
            if low > high:
                return None
            inner, low, high = inner - inner.const, low - inner.const, high - inner.const
            match inner.terms:
                case ((Clamp(unclamped, _, _), 1),):
                    # A limit that the clamp already enforces says nothing about what is inside it.
                    low = unclamped.bounds[0] if low == inner.bounds[0] else low
                    high = unclamped.bounds[1] if high == inner.bounds[1] else high
                    inner = unclamped
                case _:
                    break
        first, last = limits.get(inner, (low, high))
        limits[inner] = max(low, first), min(high, last)
    if any(low > high for low, high in limits.values()):
        return None
    return tuple(Clamp(inner, *limit) for inner, limit in limits.items() if limit != inner.bounds)


def index_length(sources: Iterable[Source]) -> int:
    """The number of terms in the longest index."""
    return max((_terms(axis) for source in sources for axis in source.index), default=0)


def _terms(index: Index) -> int:
    return sum(1 if isinstance(atom, Var) else 1 + _terms(atom.inner) for atom, _ in index.terms)


def even_runs(positions: Sequence[int]) -> list[range]:
    """Compresses `positions` to a few arithmetic progressions."""
    runs: list[range] = []
    for position in positions:
        last = runs[-1] if runs else range(0)
        if len(last) == 1 and position != last.start:
            step = position - last.start
            runs[-1] = range(last.start, position + step, step)
        elif len(last) > 1 and position == last.stop:
            runs[-1] = range(last.start, position + last.step, last.step)
        else:
            runs.append(range(position, position + 1))
    return runs


def grid(box: Mapping[str, range]) -> dict[str, Array]:
    """The coordinates of a box, each along an axis of its own."""
    return dict(zip(box, np.ix_(*(np.arange(r.start, r.stop, r.step) for r in box.values())), strict=True))


def sample(operand: Operand, point: Mapping[str, Array], read: Read, dtype: np.dtype[Any]) -> Array:
    """An operand's values at coordinates that broadcast together. It reads no source that supplies none of them."""
    values: Array = np.asarray(operand.fill).astype(dtype)
    missing: Array = np.asarray(True)
    for source in operand.sources:
        holds = missing
        for guard in source.guards:
            position = guard.inner.at(point)
            holds = holds & (guard.low <= position) & (position <= guard.high)
        if holds.any():
            found = np.asarray(read(source, tuple(np.asarray(axis.at(point)) for axis in source.index)), dtype)
            values = found if holds.all() else np.where(holds, found, values)
            missing = missing & ~holds
    return values


@dataclass(frozen=True, eq=False)
class View:
    """An array whose elements are read from stored tensors, through sources over the variables `axes(shape)`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    sources: tuple[Source, ...] = ()
    fill: float = 0.0
    padded: bool = True  # some element may have no source, and so be `fill`

    @staticmethod
    def of(tensor: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        """The whole of a stored tensor."""
        return View(shape, dtype, (Source(tensor, axes(shape)),), padded=False) if prod(shape) else View(shape, dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def at(self, indices: Sequence[Index]) -> Operand:
        """The operand that reads this view at `indices`, which lie inside it."""
        return Operand(substitute(self.sources, self._named(indices)), self.fill)

    def around(self, indices: Sequence[Index], guards: Sequence[Clamp] = ()) -> tuple[Source, ...]:
        """The sources at `indices`, which may lie outside this view. No source holds there, or where a guard fails."""
        inside = [Clamp(index, 0, extent - 1) for index, extent in zip(indices, self.shape, strict=True)]
        clamped = [guard.inner.clamp(guard.low, guard.high) for guard in inside]
        can_fail = [g for g in (*inside, *guards) if g.inner.bounds[0] < g.low or g.inner.bounds[1] > g.high]
        return substitute(self.sources, self._named(clamped), can_fail)

    def remap(self, shape: tuple[int, ...], indices: Sequence[Index]) -> View:
        """The view whose element at `axes(shape)` is this one's at `indices`."""
        if not prod(shape):
            return View(shape, self.dtype)
        sources = self.at(indices).sources
        return View(shape, self.dtype, sources, self.fill, self.padded and all(s.guards for s in sources))

    def reshape(self, shape: Sequence[int]) -> View:
        shape = tuple(shape)
        if prod(shape) != self.size or min(shape, default=0) < 0:
            raise ValueError(f"shape {list(self.shape)} cannot become {list(shape)}")
        if shape == self.shape:
            return self
        if not self.size:
            return View(shape, self.dtype)
        # Runs of axes with equal products are reshaped on their own, which keeps the other axes' indices plain.
        indices: list[Index] = []
        new = 0
        while len(indices) < self.rank:
            old = len(indices)
            old_end, new_end = old + 1, new
            while (had := prod(self.shape[old:old_end])) != (has := prod(shape[new:new_end])):
                old_end, new_end = old_end + (had < has), new_end + (has < had)
            indices += unflatten(flatten(axes(shape)[new:new_end], shape[new:new_end]), self.shape[old:old_end])
            new = new_end
        return self.remap(shape, indices)

    def transpose(self, order: Sequence[int]) -> View:
        if sorted(order) != list(range(self.rank)):
            raise ValueError(f"{list(order)} is not an order of {self.rank} axes")
        shape = tuple(self.shape[axis] for axis in order)
        return self.remap(shape, [axes(shape)[list(order).index(axis)] for axis in range(self.rank)])

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> View:
        if count and not (0 <= start < self.shape[axis] and 0 <= start + step * (count - 1) < self.shape[axis]):
            raise ValueError(f"{count} elements from {start} do not lie in an axis of {self.shape[axis]}")
        shape = self.resized(axis, count)
        indices = list(axes(shape))
        indices[axis] = indices[axis] * step + start
        return self.remap(shape, indices)

    def select(self, axis: int, position: int) -> View:
        return self.narrow(axis, position, 1).squeeze([axis])

    def flip(self, axis: int) -> View:
        return self.narrow(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def squeeze(self, dropped: Container[int]) -> View:
        return self.reshape([extent for axis, extent in enumerate(self.shape) if axis not in dropped])

    def unsqueeze(self, axis: int) -> View:
        return self.reshape([*self.shape[:axis], 1, *self.shape[axis:]])

    def broadcast(self, shape: Sequence[int]) -> View:
        shape = tuple(shape)
        if shape == self.shape:
            return self
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise ValueError(f"shape {list(self.shape)} does not broadcast to {list(shape)}")
        # An axis of extent 1 has no variable, so what is put in its place does not matter.
        return self.remap(shape, axes(shape)[len(shape) - self.rank :])

    def resized(self, axis: int, extent: int) -> tuple[int, ...]:
        """This view's shape with one extent changed."""
        return (*self.shape[:axis], extent, *self.shape[axis + 1 :])

    def evaluate(self, stored: Callable[[str], Array]) -> Array:
        """The elements, given those of each stored tensor."""
        match self.sources:
            case (Source(tensor, index, ()),) if index == axes(self.shape) and stored(tensor).shape == self.shape:
                return stored(tensor)
        point = grid({f"i{axis}": range(extent) for axis, extent in enumerate(self.shape)})
        values = sample(Operand(self.sources, self.fill), point, lambda s, at: stored(s.tensor)[at], self.dtype)
        return np.broadcast_to(values, self.shape)

    def _named(self, indices: Sequence[Index]) -> dict[str, Index]:
        if len(indices) != self.rank:
            raise ValueError(f"expected {len(indices)} axes, and found shape {list(self.shape)}")
        return {f"i{axis}": index for axis, index in enumerate(indices)}
