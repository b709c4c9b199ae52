"""Hands out addresses one request at a time."""

from bisect import bisect_left
from math import inf

from simulator.errors import InfeasibleError, StmapError
from simulator.memory.bounds import check_alignment, round_up


class Pool:
    """A first-fit allocator of addresses. Each block is padded to the alignment, and free neighbours merge.

    `used` is the bytes now allocated, without padding, and `peak` is the highest end that a block has had.
    """

    def __init__(self, capacity: int | None = None, *, alignment: int = 1) -> None:
        check_alignment(alignment)
        self.capacity = capacity
        self.alignment = alignment
        self.used = 0
        self.peak = 0
        self._sizes: dict[int, int] = {}
        self._gaps: list[tuple[int, float]] = [(0, inf)]

    def alloc(self, size: int) -> int:
        """The lowest address at which `size` bytes are free."""
        if size < 1:
            raise StmapError(f"cannot allocate {size:,} bytes; ask for 1 or more")
        padded = round_up(size, self.alignment)
        index, (start, stop) = next((i, gap) for i, gap in enumerate(self._gaps) if gap[1] - gap[0] >= padded)
        if self.capacity is not None and start + size > self.capacity:
            cause = f"no gap holds {size:,} bytes, with {self.used:,} of {self.capacity:,} in use"
            raise InfeasibleError(f"{cause}; free a block, or raise the capacity to {start + size:,}")
        self._gaps[index : index + 1] = [(start + padded, stop)] if start + padded < stop else []
        self._sizes[start] = size
        self.used += size
        self.peak = max(self.peak, start + size)
        return start

    def free(self, address: int) -> None:
        if address not in self._sizes:
            raise StmapError(f"no block starts at address {address:,}; free each address from alloc once")
        size = self._sizes.pop(address)
        self.used -= size
        stop: float = address + round_up(size, self.alignment)
        index = bisect_left(self._gaps, (address, stop))
        if self._gaps[index][0] == stop:
            stop = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == address:
            self._gaps[index - 1] = (self._gaps[index - 1][0], stop)
        else:
            self._gaps.insert(index, (address, stop))
