"""Memories: ranges of byte addresses on a device, backed on first use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.errors import StmapError
from simulator.tensor.device import Device
from simulator.tensor.dtype import DType
from simulator.tensor.layout import Layout
from simulator.tensor.nibbles import read_nibbles, write_nibbles


class Memory:
    """Real bytes, which start as zeros. Tensors check their bounds, so `read` and `write` do not."""

    def __init__(self, device: Device, size: int) -> None:
        if size < 0:
            raise StmapError(f"a memory on {device} cannot have {size:,} bytes; use 0 or more")
        self.device = device
        self.size = size
        self._cells: NDArray[Any] | None = None

    @staticmethod
    def over(data: NDArray[np.uint8], device: Device) -> "Memory":
        """A memory whose bytes are the flat array `data` itself."""
        memory = Memory(device, data.size)
        memory._cells = data
        return memory

    def like(self, device: Device, size: int) -> "Memory":
        """A new memory of the same kind."""
        return Memory(device, size)

    @property
    def is_backed(self) -> bool:
        return self._cells is not None

    @property
    def cells(self) -> NDArray[Any]:
        if self._cells is None:
            self._cells = self._back()
        return self._cells

    def read(self, address: int, dtype: DType, layout: Layout) -> NDArray[Any]:
        if dtype.bits == 4:
            return read_nibbles(self.cells[address:], dtype, layout)
        return self._view(dtype.numpy, address, dtype.bits // 8, layout)

    def write(self, address: int, dtype: DType, layout: Layout, values: NDArray[Any]) -> None:
        if not self.cells.flags.writeable:
            raise StmapError(f"this memory on {self.device} wraps read-only data; write to a clone of the tensor")
        values = self._convert(values, dtype)
        if dtype.bits == 4:
            write_nibbles(self.cells[address:], layout, np.broadcast_to(values, layout.shape))
        else:
            self.read(address, dtype, layout)[...] = values

    def poison(self, address: int, size: int) -> None:
        """Makes a range read as NaN in every float type, so that a use after it was freed shows."""
        self.check_range(address, address + size)
        self.cells[address : address + size] = 0xFF

    def check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.size:
            raise StmapError(
                f"addresses [{start:,}, {stop:,}) are outside the {self.size:,} bytes on {self.device}; "
                "check the address and the size"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size:,} bytes on {self.device})"

    def _back(self) -> NDArray[Any]:
        return np.zeros(self.size, np.uint8)

    def _view(self, element: np.dtype[Any], start: int, pitch: int, layout: Layout) -> NDArray[Any]:
        """The array whose element at position p lies `start + p * pitch` host bytes into the cells."""
        if 0 in layout.shape:
            return np.empty(layout.shape, element)
        strides = [stride * pitch for stride in layout.strides]
        return np.ndarray(layout.shape, element, self.cells, start + layout.offset * pitch, strides)

    def _convert(self, values: NDArray[Any], dtype: DType) -> NDArray[Any]:
        if values.dtype == dtype.numpy:
            return values
        if not dtype.is_float and not np.isfinite(values).all():
            raise StmapError(
                f"{dtype} on {self.device} cannot hold NaN or infinity; was the source freed or unwritten?"
            )
        # ml_dtypes lacks direct casts between some of its own types, all of which float32 holds exactly.
        return (values.astype(np.float32) if values.dtype.kind == "V" else values).astype(dtype.numpy)


class ShadowMemory(Memory):
    """One float64 for each address, so that any element, even of an integer type, can be unwritten: NaN.

    An element is the cell at its first byte, and is not rounded to its type. `nibbles` gives each address two cells,
    which 4-bit types need.
    """

    def __init__(self, device: Device, size: int, *, nibbles: bool = False) -> None:
        super().__init__(device, size)
        self._cells_per_byte = 2 if nibbles else 1

    def like(self, device: Device, size: int) -> "ShadowMemory":
        return ShadowMemory(device, size, nibbles=self._cells_per_byte == 2)

    def read(self, address: int, dtype: DType, layout: Layout) -> NDArray[Any]:
        cells_per_element = dtype.bits * self._cells_per_byte // 8
        if cells_per_element == 0:
            raise StmapError(f"the shadow memory on {self.device} cannot hold {dtype}; create it with nibbles=True")
        cell = DType.F64.numpy
        start = address * self._cells_per_byte * cell.itemsize
        return self._view(cell, start, cells_per_element * cell.itemsize, layout)

    def write(self, address: int, dtype: DType, layout: Layout, values: NDArray[Any]) -> None:
        self.read(address, dtype, layout)[...] = values

    def poison(self, address: int, size: int) -> None:
        self.check_range(address, address + size)
        self.cells[address * self._cells_per_byte : (address + size) * self._cells_per_byte] = np.nan

    def _back(self) -> NDArray[Any]:
        return np.full(self.size * self._cells_per_byte, np.nan)
