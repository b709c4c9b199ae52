"""The bytes of types that NumPy cannot view in place: those narrower than a byte, and those with scales."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.tensor.dtype import DType
from simulator.tensor.layout import Layout

Bytes = NDArray[np.uint8]

# A scale is stored as the exponent of a power of two, as in the OCP's microscaling formats.
_SCALE_BIAS = 127
_NAN_SCALE = 0xFF


def is_packed(dtype: DType) -> bool:
    return dtype.bits % 8 != 0


def unpack(data: Bytes, dtype: DType, layout: Layout) -> NDArray[Any]:
    """A copy of the elements. It is read-only, so that a write meant for `data` fails instead of being lost."""
    values = _read(data, dtype, _positions(layout)).reshape(layout.shape)
    values.flags.writeable = False
    return values


def pack(data: Bytes, dtype: DType, layout: Layout, values: NDArray[Any], count: int) -> None:
    """Writes `values`, which have the type `dtype.numpy`, into a tensor of `count` elements."""
    positions = _positions(layout)
    values = np.broadcast_to(values, layout.shape).ravel()
    if not (size := dtype.scale_block):
        _write_elements(data, dtype, positions, values)
        return
    # A new scale changes the other elements of its block, so whole blocks are written again.
    blocks, rows = np.unique(positions // size, return_inverse=True)
    members = blocks[:, None] * size + np.arange(size)
    present = members < count
    merged = np.zeros(members.shape)
    merged[present] = _read(data, dtype, members[present])
    merged[rows, positions % size] = values
    data[blocks * dtype.nbytes(size)], elements = _scaled(merged, dtype.element)
    _write_elements(data, dtype, members[present], elements[present])


def _scaled(blocks: NDArray[np.float64], element: DType) -> tuple[Bytes, NDArray[Any]]:
    """The scale of each row, which gives its largest value the element type's top exponent; and the elements."""
    import ml_dtypes

    limit = float((ml_dtypes.finfo if element.is_float else ml_dtypes.iinfo)(element.numpy).max)
    finite = np.asarray(np.isfinite(blocks).all(axis=1))
    blocks = np.where(finite[:, None], blocks, 0)
    exponents = np.frexp(np.abs(blocks).max(axis=1))[1] - np.frexp(limit)[1]
    exponents = np.clip(exponents, -_SCALE_BIAS, _SCALE_BIAS)
    elements = np.clip(np.ldexp(blocks, -exponents[:, None]), -limit, limit)
    elements = elements if element.is_float else np.rint(elements)
    scales = np.where(finite, exponents + _SCALE_BIAS, _NAN_SCALE)
    return scales.astype(np.uint8), elements.astype(np.float32).astype(element.numpy)


def _read(data: Bytes, dtype: DType, positions: NDArray[np.int64]) -> NDArray[Any]:
    addresses, shifts, mask = _fields(dtype, positions)
    elements: NDArray[Any] = (data[addresses] >> shifts & mask).astype(np.uint8).view(dtype.element.numpy)
    if not (size := dtype.scale_block):
        return elements
    scales = data[positions // size * dtype.nbytes(size)].astype(int)
    factors = np.where(scales == _NAN_SCALE, np.nan, np.ldexp(1.0, scales - _SCALE_BIAS))
    with np.errstate(over="ignore"):  # bytes that were never written as this type may be beyond float32
        return np.asarray(elements.astype(np.float32) * factors, dtype.numpy)


def _write_elements(data: Bytes, dtype: DType, positions: NDArray[np.int64], elements: NDArray[Any]) -> None:
    addresses, shifts, mask = _fields(dtype, positions)
    codes = elements.view(np.uint8) & mask
    # The fields of a byte are written in turn, since an indexed write keeps only the last value for a byte.
    for shift in range(0, 8, int(dtype.bits)):
        chosen = shifts == shift
        others = data[addresses[chosen]] & (0xFF ^ mask << shift)
        data[addresses[chosen]] = others | codes[chosen] << shift


def _fields(dtype: DType, positions: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Each element's byte and its lowest bit in it, and a mask of an element's width.

    Earlier elements are in lower bits, as in ONNX. A block's scale comes before its elements.
    """
    width = int(dtype.bits)
    addresses, shifts = np.divmod(positions * width, 8)
    if dtype.scale_block:
        addresses += positions // dtype.scale_block + 1
    return addresses, shifts, (1 << width) - 1


def _positions(layout: Layout) -> NDArray[np.int64]:
    axes = zip(np.indices(layout.shape, sparse=True), layout.strides, strict=True)
    return np.ravel(layout.offset + sum(index * stride for index, stride in axes))
