"""Narrow and scaled types, byte for byte."""

from math import ceil

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.tensor import DType, Tensor

SCALED = [DType.BFP8, DType.BFP4, DType.MXFP8, DType.MXFP4]


def test_bits_include_the_scales():
    assert [dtype.bits for dtype in (*SCALED, DType.INT2, DType.FP4)] == [8.5, 4.5, 8.25, 4.25, 2, 4]


@given(st.integers(0, 2**40))
def test_a_block_that_is_begun_has_a_whole_scale(count):
    sizes = [count + ceil(count / 16), ceil(count / 2) + ceil(count / 16)]
    sizes += [count + ceil(count / 32), ceil(count / 2) + ceil(count / 32)]
    assert [dtype.nbytes(count) for dtype in SCALED] == sizes


@pytest.mark.parametrize(("dtype", "values"), [(DType.INT2, [1, -2, 0, -1, 1]), (DType.FP4, [0.5, -6, 3, 1.5, -1])])
def test_narrow_elements_are_packed_as_in_onnx(dtype, values):
    array = np.array(values, np.float32).astype(dtype.numpy)
    assert Tensor.from_numpy(array).tobytes() == onnx.numpy_helper.from_array(array).raw_data


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 100))
@pytest.mark.parametrize(
    ("dtype", "element", "top_exponent", "largest"),
    [(DType.MXFP8, ml_dtypes.float8_e4m3fn, 8, 448), (DType.MXFP4, ml_dtypes.float4_e2m1fn, 2, 6)],
)
def test_microscaling_rounds_block_by_block(dtype, element, top_exponent, largest, seed, count):
    rng = np.random.default_rng(seed)
    values = np.float32(rng.standard_normal(count) * 10.0 ** rng.integers(-6, 6))
    expected = []
    for block in np.split(values, range(32, count, 32)):
        scale = 2.0 ** (np.floor(np.log2(np.abs(block).max())) - top_exponent)
        expected += list(np.clip(block / scale, -largest, largest).astype(element).astype(float) * scale)
    assert Tensor.empty((count,), dtype).copy_from(values).numpy().tolist() == expected


def test_a_block_starts_with_its_exponent():
    tensor = Tensor.empty((18,), DType.BFP8).copy_from([64, -3, *[0] * 14, 0.5, 0.25])
    assert list(tensor.tobytes()) == [127, 64, 253, *[0] * 14, 120, 64, 32]


def test_a_write_through_a_view_rescales_only_its_own_block():
    tensor = Tensor.empty((20,), DType.BFP4).fill(3)
    tensor.narrow(0, 1, 1).fill(14)
    assert tensor.numpy().tolist() == [4, 14, *[4] * 14, 3, 3, 3, 3]


@pytest.mark.parametrize("dtype", SCALED)
def test_a_poisoned_scale_makes_its_block_nan(dtype):
    tensor = Tensor.ones((40,), dtype)
    tensor.memory.poison(0, 1)
    assert np.flatnonzero(np.isnan(tensor.numpy())).tolist() == list(range(dtype.scale_block))
