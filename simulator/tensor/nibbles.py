"""Reads and writes 4-bit elements. Two share a byte, the earlier in its low half, as in ONNX."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.tensor.dtype import DType
from simulator.tensor.layout import Layout


def read_nibbles(data: NDArray[np.uint8], dtype: DType, layout: Layout) -> NDArray[Any]:
    """A read-only copy, so that a write meant for `data` fails instead of being lost."""
    positions = _positions(layout)
    codes = (data[positions // 2] >> (positions % 2 * 4)) & 15
    values: NDArray[Any] = codes.astype(np.uint8).view(dtype.numpy).reshape(layout.shape)
    values.flags.writeable = False
    return values


def write_nibbles(data: NDArray[np.uint8], layout: Layout, values: NDArray[Any]) -> None:
    """`values` has a 4-bit type and the shape of `layout`."""
    positions, codes = _positions(layout), values.ravel().view(np.uint8) & 15
    # The halves go one after the other, since an indexed write keeps only the last value for a byte.
    for half, others in enumerate((0xF0, 0x0F)):
        chosen = positions % 2 == half
        addresses = positions[chosen] // 2
        data[addresses] = data[addresses] & others | codes[chosen] << 4 * half


def _positions(layout: Layout) -> NDArray[np.int64]:
    positions = np.array([layout.offset], np.int64)
    for length, stride in zip(layout.shape, layout.strides, strict=True):
        positions = np.add.outer(positions, np.arange(length) * stride).ravel()
    return positions
