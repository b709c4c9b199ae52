"""Element types, and the bytes that elements take."""

from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from simulator.errors import StmapError

_NUMPY_NAMES = {"fp8": "float8_e4m3fn", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}


def packed_bytes(count: int, bits: int) -> int:
    """The bytes that `count` elements of `bits` each take, packed tightly. The cost kernels compile this too."""
    return (count * bits + 7) // 8


class DType(StrEnum):
    BOOL = "bool"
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
    FP8 = "fp8"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"

    @cached_property
    def bits(self) -> int:
        return 8 if self is DType.BOOL else int(self.value.lstrip("bfinptu"))

    def nbytes(self, count: int) -> int:
        return packed_bytes(count, self.bits)

    @property
    def is_float(self) -> bool:
        return self.value in _NUMPY_NAMES

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's type for the same values. Its 4-bit types take a whole byte each."""
        import ml_dtypes  # noqa: F401 (it registers the 4-bit, fp8 and bf16 types with NumPy)

        return np.dtype(_NUMPY_NAMES.get(self.value, self.value))

    @classmethod
    def from_numpy(cls, dtype: DTypeLike) -> "DType":
        name = np.dtype(dtype).name
        for member in cls:
            if _NUMPY_NAMES.get(member.value, member.value) == name:
                return member
        raise StmapError(f"NumPy's {name} has no element type here; convert it to one of {', '.join(cls)}")
