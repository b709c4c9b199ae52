"""Element types, and the bytes that elements take."""

from enum import StrEnum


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

    @property
    def bits(self) -> int:
        return 8 if self is DType.BOOL else int(self.value.lstrip("bfinptu"))

    def nbytes(self, count: int) -> int:
        return packed_bytes(count, self.bits)
