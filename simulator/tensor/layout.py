"""Where each element of a tensor lies. Views change the layout and never the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from simulator.errors import StmapError
from simulator.tensor.dtype import DType


@dataclass(frozen=True, slots=True)
class Layout:
    """The element at `index` lies at `offset + sum(index * strides)`, all counted in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    def __post_init__(self) -> None:
        if len(self.shape) != len(self.strides):
            raise StmapError(f"shape {self.shape} has strides {self.strides}; give one stride for each axis")
        if self.shape and min(self.shape) < 0:
            raise StmapError(f"shape {self.shape} has a negative length; use 0 or more")

    @classmethod
    def contiguous(cls, shape: Sequence[int], offset: int = 0) -> "Layout":
        """Row-major order, with no gaps."""
        lengths = [length or 1 for length in shape]
        return cls(tuple(shape), tuple(prod(lengths[axis + 1 :]) for axis in range(len(shape))), offset)

    @property
    def count(self) -> int:
        return prod(self.shape)

    def nbytes(self, dtype: DType) -> int:
        """The bytes that the elements take once packed, whatever the strides."""
        return dtype.nbytes(self.count)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest position used, and one past the highest; (0, 0) if there are no elements."""
        if 0 in self.shape:
            return 0, 0
        extents = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(extent for extent in extents if extent < 0)
        return low, low + sum(map(abs, extents)) + 1

    @property
    def is_contiguous(self) -> bool:
        return self.count <= 1 or self._runs() == [(self.count, 1)]

    @property
    def is_broadcast(self) -> bool:
        """Whether an axis repeats one element."""
        return 0 in self.strides and self.count > 0 and any(stride == 0 for _, stride in self._runs())

    def view(self, shape: Sequence[int]) -> "Layout":
        """The same elements in the same order under another shape, in which one length may be -1."""
        lengths = self._resolve(shape)
        if self.count <= 1:
            return Layout.contiguous(lengths, self.offset)
        runs = self._runs()
        strides = []
        left = stride = 1
        for length in reversed(lengths):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % length:
                cause = f"shape {self.shape} with strides {self.strides} cannot be viewed as {lengths}"
                raise StmapError(f"{cause}; make it contiguous first")
            strides.append(stride)
            left //= length
            stride *= length
        return Layout(lengths, tuple(reversed(strides)), self.offset)

    def permute(self, order: Sequence[int]) -> "Layout":
        axes = [_axis(axis, len(self.shape)) for axis in order]
        if sorted(axes) != list(range(len(self.shape))):
            raise StmapError(f"{tuple(order)} does not permute shape {self.shape}; name each axis once")
        return self._select(axes)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "Layout":
        """Keeps `length` elements along `axis`, `step` apart from `start` on. A negative step runs backwards."""
        axis = _axis(axis, len(self.shape))
        if step == 0:
            raise StmapError(f"cannot narrow axis {axis} with a step of 0; use broadcast_to to repeat an element")
        whole = self.shape[axis]
        last = start + (length - 1) * step
        if not (0 <= start < whole and 0 <= last < whole if length else 0 <= start <= whole):
            cause = f"{length} elements from {start} in steps of {step} leave axis {axis} of shape {self.shape}"
            raise StmapError(f"{cause}; stay below {whole} and not below 0")
        shape, strides = list(self.shape), list(self.strides)
        shape[axis] = length
        strides[axis] *= step
        return Layout(tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def squeeze(self, axis: int | None = None) -> "Layout":
        """Drops one axis of length 1, or all of them."""
        if axis is None:
            return self._select([kept for kept, length in enumerate(self.shape) if length != 1])
        axis = _axis(axis, len(self.shape))
        if self.shape[axis] != 1:
            raise StmapError(f"cannot squeeze axis {axis} of shape {self.shape}; narrow it to one element first")
        return self._select([kept for kept in range(len(self.shape)) if kept != axis])

    def unsqueeze(self, axis: int) -> "Layout":
        axis = _axis(axis, len(self.shape) + 1)
        shape, strides = self.shape, self.strides
        return Layout((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 1, *strides[axis:]), self.offset)

    def broadcast_to(self, shape: Sequence[int]) -> "Layout":
        """Repeats axes of length 1 and adds leading ones, by NumPy's rule."""
        added = len(shape) - len(self.shape)
        if added < 0 or any(old not in (1, new) for old, new in zip(self.shape, shape[added:], strict=True)):
            raise StmapError(f"cannot broadcast shape {self.shape} to {tuple(shape)}; only lengths of 1 can grow")
        kept = [0 if length == 1 else stride for length, stride in zip(self.shape, self.strides, strict=True)]
        return Layout(tuple(shape), (0,) * added + tuple(kept), self.offset)

    def as_strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "Layout":
        """Any layout that stays inside this one's span. `offset` counts from this one's first element."""
        result = Layout(tuple(shape), tuple(strides), self.offset + offset)
        low, high = result.span
        floor, ceiling = self.span
        if low < high and (low < floor or high > ceiling):
            cause = f"shape {result.shape} with strides {result.strides} covers positions [{low}, {high})"
            raise StmapError(f"{cause}, outside [{floor}, {ceiling}); shorten an axis or a stride")
        return result

    def _select(self, axes: Sequence[int]) -> "Layout":
        return Layout(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes), self.offset)

    def _runs(self) -> list[tuple[int, int]]:
        """The length and stride of each axis, outermost first, after merging adjacent axes that one stride covers."""
        runs: list[tuple[int, int]] = []
        for length, stride in zip(self.shape, self.strides, strict=True):
            if length == 1:
                continue
            joins = runs and runs[-1][1] == length * stride
            runs.append((runs.pop()[0] * length if joins else length, stride))
        return runs

    def _resolve(self, shape: Sequence[int]) -> tuple[int, ...]:
        lengths = list(shape)
        if lengths.count(-1) == 1 and (known := -prod(lengths)) > 0:
            lengths[lengths.index(-1)] = self.count // known
        if prod(lengths) != self.count or min(lengths, default=0) < 0:
            raise StmapError(f"cannot view shape {self.shape} as {tuple(shape)}; keep its {self.count} elements")
        return tuple(lengths)


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise StmapError(f"there is no axis {axis} among {rank}; count from 0, or back from -1")
    return axis % rank
