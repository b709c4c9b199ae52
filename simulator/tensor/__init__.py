"""Element types, strided layouts and tensors."""

from simulator.tensor.dtype import DType, packed_bytes

__all__ = ["DType", "packed_bytes"]
