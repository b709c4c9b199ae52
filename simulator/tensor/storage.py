"""Devices and their memories: ranges of byte addresses, which are allocated on first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simulator.errors import StmapError
from simulator.tensor.dtype import DType
from simulator.tensor.layout import Layout
from simulator.tensor.packing import is_packed, pack, unpack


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
        if is_packed(dtype):
            return unpack(self.cells[address:], dtype, layout)
        return self._view(dtype.numpy, address, dtype.numpy.itemsize, layout)

    def write(self, address: int, dtype: DType, layout: Layout, values: NDArray[Any], count: int = 0) -> None:
        """If `layout` is a view, `count` is the span of the whole tensor, whose other elements share its scales."""
        if not self.cells.flags.writeable:
            raise StmapError(f"this memory on {self.device} wraps read-only data; write to a clone of the tensor")
        values = self._convert(values, dtype)
        if is_packed(dtype):
            pack(self.cells[address:], dtype, layout, values, max(count, layout.span[1]))
        else:
            self.read(address, dtype, layout)[...] = values

    def poison(self, address: int, size: int) -> None:
        """Makes a range read as NaN in every type that has one, so that a use after it was freed shows."""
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
        if (dtype is DType.FP4 or not dtype.is_float) and not np.isfinite(values).all():
            cause = f"{dtype} on {self.device} cannot hold NaN or infinity"
            raise StmapError(f"{cause}; was the source freed or unwritten?")
        # ml_dtypes lacks direct casts between some of its own types, all of which float32 holds exactly.
        return (values.astype(np.float32) if values.dtype.kind == "V" else values).astype(dtype.numpy)


class ShadowMemory(Memory):
    """One float64 for each address, so that any element, even of an integer type, can be unwritten: NaN.

    An element is the cell at its first byte, and is not rounded to its type. Types narrower than a byte need
    several `cells_per_byte`; `nibbles` stands for two. The room for a tensor's scales follows its elements, unused.
    """

    def __init__(self, device: Device, size: int, *, nibbles: bool = False, cells_per_byte: int = 1) -> None:
        super().__init__(device, size)
        self._cells_per_byte = max(cells_per_byte, 2 if nibbles else 1)

    def like(self, device: Device, size: int) -> "ShadowMemory":
        return ShadowMemory(device, size, cells_per_byte=self._cells_per_byte)

    @cached_property
    def cells(self) -> NDArray[Any]:
        return np.full(self.size * self._cells_per_byte, np.nan)

    def read(self, address: int, dtype: DType, layout: Layout) -> NDArray[Any]:
        cells_per_element = int(dtype.bits) * self._cells_per_byte // 8
        if cells_per_element == 0:
            remedy = f"create it with cells_per_byte={8 // int(dtype.bits)}"
            raise StmapError(f"the shadow memory on {self.device} cannot hold {dtype}; {remedy}")
        cell = DType.F64.numpy
        start = address * self._cells_per_byte * cell.itemsize
        return self._view(cell, start, cells_per_element * cell.itemsize, layout)

    def write(self, address: int, dtype: DType, layout: Layout, values: NDArray[Any], count: int = 0) -> None:
        self.read(address, dtype, layout)[...] = values

    def poison(self, address: int, size: int) -> None:
        self.check_range(address, address + size)
        self.cells[address * self._cells_per_byte : (address + size) * self._cells_per_byte] = np.nan
