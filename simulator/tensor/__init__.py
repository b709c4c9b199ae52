"""Element types, strided layouts and tensors."""

from simulator.tensor.dtype import DType, packed_bytes
from simulator.tensor.layout import Layout
from simulator.tensor.storage import DRAM, HOST, Device, Memory, ShadowMemory
from simulator.tensor.tensor import Tensor

__all__ = ["DRAM", "HOST", "DType", "Device", "Layout", "Memory", "ShadowMemory", "Tensor", "packed_bytes"]
