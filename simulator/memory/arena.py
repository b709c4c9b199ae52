"""Binds tensors to the addresses of a plan."""

from collections.abc import Callable

from simulator.errors import StmapError
from simulator.jit import Ints
from simulator.memory.bounds import peak_bytes
from simulator.tensor import Device, DType, Layout, Memory, Tensor


class Arena:
    """One memory that holds all of a plan's buffers. It is allocated when a tensor in it is first used."""

    def __init__(
        self, device: Device, size: Ints, offsets: Ints, backing: Callable[[Device, int], Memory] = Memory
    ) -> None:
        self.memory = backing(device, peak_bytes(size, offsets))
        self._sizes = list(map(int, size))
        self._offsets = list(map(int, offsets))

    def bind(self, buffer: int, dtype: DType, layout: Layout) -> Tensor:
        """A tensor at the start of a buffer, which it must not outgrow. Several may share one, to work in place."""
        needed = dtype.nbytes(layout.span[1])
        if needed > self._sizes[buffer]:
            room = f"buffer {buffer} on {self.memory.device} has {self._sizes[buffer]:,}"
            raise StmapError(f"{dtype}{list(layout.shape)} needs {needed:,} bytes, but {room}; plan a larger buffer")
        return Tensor(self.memory, self._offsets[buffer], dtype, layout)

    def free(self, buffer: int) -> None:
        """Poisons a buffer, so that any later read of it shows in the results."""
        self.memory.poison(self._offsets[buffer], self._sizes[buffer])
