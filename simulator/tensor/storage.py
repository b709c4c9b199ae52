"""Devices and their memories: ranges of byte addresses, which are allocated on first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simulator.errors import StmapError
from simulator.tensor.dtype import DType
from simulator.tensor.layout import Layout


@dataclass(frozen=True, slots=True)
class Device:
    kind: Literal["host", "dram", "core"]
    index: int = 0

    @classmethod
    def core(cls, index: int) -> "Device":
        return cls("core", index)

    def __str__(self) -> str:
        return f"core {self.index}" if self.kind == "core" else self.kind


HOST = Device("host")
DRAM = Device("dram")


class Memory:
    """Real bytes, which start as zeros. Tensors check their bounds, so `read` and `write` do not."""

    def __init__(self, device: Device, size: int) -> None:
        if size < 0:
            raise StmapError(f"a memory on {device} cannot have {size:,} bytes; use 0 or more")
        self.device = device
        self.size = size

    @staticmethod
    def over(data: NDArray[np.uint8], device: Device) -> "Memory":
        """A memory whose bytes are the flat array `data` itself."""
        memory = Memory(device, data.size)
        memory.cells = data
        return memory

    def like(self, device: Device, size: int) -> "Memory":
        """A new memory of the same kind."""
        return Memory(device, size)

    @property
    def is_backed(self) -> bool:
        return "cells" in vars(self)

    @cached_property
    def cells(self) -> NDArray[Any]:
        return np.zeros(self.size, np.uint8)

    def read(self, address: int, dtype: DType, layout: Layout) -> NDArray[Any]:
        if dtype.bits == 4:
            return _read_nibbles(self.cells[address:], dtype, layout)
        return self._view(dtype.numpy, address, dtype.bits // 8, layout)

    def write(self, address: int, dtype: DType, layout: Layout, values: NDArray[Any]) -> None:
        if not self.cells.flags.writeable:
            raise StmapError(f"this memory on {self.device} wraps read-only data; write to a clone of the tensor")
        values = self._convert(values, dtype)
        if dtype.bits == 4:
            _write_nibbles(self.cells[address:], layout, np.broadcast_to(values, layout.shape))
        else:
            self.read(address, dtype, layout)[...] = values

    def poison(self, address: int, size: int) -> None:
        """Makes a range read as NaN in every float type, so that a use after it was freed shows."""
        self.check_range(address, address + size)
        self.cells[address : address + size] = 0xFF

    def check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.size:
            cause = f"addresses [{start:,}, {stop:,}) are outside the {self.size:,} bytes on {self.device}"
            raise StmapError(f"{cause}; check the address and the size")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size:,} bytes on {self.device})"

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
            cause = f"{dtype} on {self.device} cannot hold NaN or infinity"
            raise StmapError(f"{cause}; was the source freed or unwritten?")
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

    @cached_property
    def cells(self) -> NDArray[Any]:
        return np.full(self.size * self._cells_per_byte, np.nan)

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


def _read_nibbles(data: NDArray[np.uint8], dtype: DType, layout: Layout) -> NDArray[Any]:
    """Unpacks 4-bit elements. The copy is read-only, so that a write meant for `data` fails instead of being lost."""
    addresses, halves = _nibble_positions(layout)
    codes = (data[addresses] >> 4 * halves) & 15
    values: NDArray[Any] = codes.astype(np.uint8).view(dtype.numpy).reshape(layout.shape)
    values.flags.writeable = False
    return values


def _write_nibbles(data: NDArray[np.uint8], layout: Layout, values: NDArray[Any]) -> None:
    addresses, halves = _nibble_positions(layout)
    codes = values.ravel().view(np.uint8) & 15
    # Low and high halves are written in turn, since an indexed write keeps only the last value for a byte.
    for half, other_half in enumerate((0xF0, 0x0F)):
        chosen = halves == half
        data[addresses[chosen]] = data[addresses[chosen]] & other_half | codes[chosen] << 4 * half


def _nibble_positions(layout: Layout) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each element's byte, and its half of that byte. The earlier element is in the low half, as in ONNX."""
    axes = zip(np.indices(layout.shape, sparse=True), layout.strides, strict=True)
    return np.divmod(np.ravel(layout.offset + sum(index * stride for index, stride in axes)), 2)
