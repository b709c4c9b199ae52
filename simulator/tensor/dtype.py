"""Element types, and the bytes that elements take."""

from enum import StrEnum
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from simulator.errors import StmapError

_FLOATS = {
    "fp4": "float4_e2m1fn",
    "fp8": "float8_e4m3fn",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
# For each scaled type: the type of its elements, and how many of them share a scale of one byte.
_SCALED = {"bfp8": ("int8", 16), "bfp4": ("int4", 16), "mxfp8": ("fp8", 32), "mxfp4": ("fp4", 32)}


def packed_bytes(count: int, bits: float) -> int:
    """The bytes that `count` elements of `bits` each take, packed tightly. The cost kernels compile this too.

    A fraction of a bit is an element's share of a scale. Elements and scales are each rounded up to whole bytes.
    """
    whole = int(bits)
    return (count * whole + 7) // 8 + ceil(count * (bits - whole) / 8)


class DType(StrEnum):
    BOOL = "bool"
    INT2 = "int2"
    INT4 = "int4"
    UINT4 = "uint4"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    FP4 = "fp4"
    FP8 = "fp8"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"
    BFP4 = "bfp4"
    BFP8 = "bfp8"
    MXFP4 = "mxfp4"
    MXFP8 = "mxfp8"

    @cached_property
    def bits(self) -> float:
        """Of an element, with its share of a scale. For a type without scales this is an int."""
        if self.scale_block:
            return self.element.bits + 8 / self.scale_block
        return 8 if self is DType.BOOL else int(self.value.lstrip("bfinptu"))

    @cached_property
    def element(self) -> "DType":
        """The type of what a scale multiplies; the type itself if it has no scales."""
        return DType(_SCALED[self][0]) if self in _SCALED else self

    @cached_property
    def scale_block(self) -> int:
        """How many consecutive elements share a scale; 0 if there are no scales."""
        return _SCALED[self][1] if self in _SCALED else 0

    def nbytes(self, count: int) -> int:
        return packed_bytes(count, self.bits)

    @property
    def is_float(self) -> bool:
        return self in _FLOATS or self in _SCALED

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's type for the same values. Its narrow types take a whole byte each, and it has no scaled ones."""
        import ml_dtypes  # noqa: F401 (it registers bf16 and the types of 8 bits and fewer with NumPy)

        return np.dtype(np.float32 if self.scale_block else _FLOATS.get(self.value, self.value))

    @classmethod
    def from_numpy(cls, dtype: DTypeLike) -> "DType":
        name = np.dtype(dtype).name
        unscaled = [member for member in cls if not member.scale_block]
        for member in unscaled:
            if _FLOATS.get(member.value, member.value) == name:
                return member
        raise StmapError(f"NumPy's {name} has no element type here; convert it to one of {', '.join(unscaled)}")
