import subprocess
import sys

import numpy as np
import pytest

from simulator.errors import StmapError
from simulator.tensor import DRAM, HOST, Device, DType, Layout, Memory, ShadowMemory, Tensor

CORE = Device.core(3)
PATTERN = np.array([[1, 0, 1], [1, 1, 0], [0, 0, 1]])


def test_bytes_of_each_type():
    sizes = {"bool": 3, "int4": 2, "uint4": 2, "fp8": 3, "int16": 6, "bf16": 6, "f32": 12, "uint64": 24}
    sizes |= {"int2": 1, "fp4": 2, "bfp8": 4, "bfp4": 3, "mxfp8": 4, "mxfp4": 3}
    assert {name: Layout.contiguous((3,)).nbytes(DType(name)) for name in sizes} == sizes


@pytest.mark.parametrize("dtype", DType)
def test_every_type_is_stored_moved_and_printed(dtype):
    assert DType.from_numpy(dtype.numpy) is (DType.F32 if dtype.scale_block else dtype)
    assert Tensor.zeros((3,), dtype).numpy().tolist() == [0, 0, 0]
    assert Tensor.ones((), dtype).numpy().tolist() == 1
    tensor = Tensor.from_numpy(PATTERN.astype(dtype.numpy))
    if dtype.scale_block:
        tensor = Tensor.empty((3, 3), dtype).copy_from(tensor)
    moved = tensor.permute((1, 0)).to(CORE)
    assert (moved.device, moved.is_contiguous, moved.memory.size) == (CORE, True, dtype.nbytes(9))
    assert moved.numpy().tolist() == PATTERN.T.tolist()
    assert Tensor.from_blob(moved.tobytes(), (3, 3), dtype).numpy().tolist() == PATTERN.T.tolist()
    row = "[ True, False,  True]" if dtype is DType.BOOL else "[1., 0., 1.]" if dtype.is_float else "[1, 0, 1]"
    assert repr(tensor).startswith(f"Tensor({dtype}[3, 3] on host at 0,\n[{row}")


def test_every_type_converts_to_every_other():
    for source in DType:
        tensor = Tensor.empty((3, 3), source).copy_from(PATTERN)
        for target in DType:
            assert Tensor.empty((3, 3), target).copy_from(tensor).numpy().tolist() == PATTERN.tolist()


@pytest.mark.parametrize("dtype", DType)
def test_every_type_passes_through_a_shadow_memory(dtype):
    memory = ShadowMemory(CORE, 100, nibbles=dtype.element.bits == 4, cells_per_byte=4 if dtype is DType.INT2 else 1)
    tensor = Tensor(memory, 8, dtype, Layout.contiguous((3, 3))).copy_from(PATTERN)
    assert tensor.tobytes() == Tensor.empty((3, 3), dtype).copy_from(PATTERN).tobytes()
    assert tensor.to(DRAM).numpy().tolist() == PATTERN.tolist()
    memory.poison(8, tensor.nbytes)
    assert np.isnan(memory.cells).all()


def test_views_share_their_memory():
    tensor = Tensor.zeros((2, 6), DType.INT32)
    tensor.view((3, 4)).narrow(1, 3, 2, step=-2).unsqueeze(0).squeeze().copy_from([[1, 2], [3, 4], [5, 6]])
    tensor.numpy()[0, 0] = 9
    assert np.asarray(tensor).tolist() == [[9, 2, 0, 1, 0, 4], [0, 3, 0, 6, 0, 5]]
    assert tensor.as_strided((2, 2), (1, 1), offset=5).numpy().tolist() == [[4, 0], [0, 3]]
    assert tensor.contiguous() is tensor
    assert tensor.to(HOST) is tensor
    assert tensor.permute((1, 0)).contiguous().memory is not tensor.memory


def test_a_blob_is_not_copied():
    blob = bytearray(4)
    Tensor.from_blob(blob, (2,), DType.INT16).copy_from([1, -2])
    assert blob == b"\x01\x00\xfe\xff"


@pytest.mark.parametrize("cut", [np.s_[...], np.s_[::-1, 1::2], np.s_[1:, ::-3], np.s_[2, 3, ...]])
def test_a_strided_array_is_not_copied(cut):
    array = np.arange(24, dtype=np.float32).reshape(4, 6)[cut]
    tensor = Tensor.from_numpy(array)
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
    tensor.fill(-1)
    assert (array == -1).all()


def test_arrays_that_cannot_be_shared_are_copied():
    records = np.array([(1, 2), (3, 4)], "i1,i4")
    assert Tensor.from_numpy(records["f1"]).numpy().tolist() == [2, 4]
    assert Tensor.from_numpy(np.array([1, 2], ">i4")).numpy().tolist() == [1, 2]
    assert Tensor.from_numpy(np.empty((0, 2))).tobytes() == b""


def test_nibbles_are_packed_low_half_first_and_spare_their_neighbours():
    tensor = Tensor.empty((5,), DType.INT4).copy_from([1, -2, 7, -8, 3])
    assert tensor.tobytes() == b"\xe1\x87\x03"
    tensor.narrow(0, 1, 2).fill(-1)
    assert tensor.numpy().tolist() == [1, -1, -1, -8, 3]
    assert not tensor.numpy().flags.writeable


def test_a_copy_may_overlap_its_source():
    tensor = Tensor.from_numpy(np.arange(8))
    tensor.narrow(0, 0, 4, step=2).copy_from(tensor.narrow(0, 0, 4))
    assert tensor.numpy().tolist() == [0, 1, 1, 3, 2, 5, 3, 7]


def test_a_dump_is_in_logical_order(tmp_path):
    Tensor.from_blob(bytes(range(6)), (2, 3), DType.UINT8).permute((1, 0)).dump(tmp_path / "t.bin")
    assert list((tmp_path / "t.bin").read_bytes()) == [0, 3, 1, 4, 2, 5]


def test_a_shadow_element_is_the_cell_at_its_first_byte():
    memory = ShadowMemory(CORE, 12)
    Tensor(memory, 4, DType.F32, Layout.contiguous((2,))).numpy()[:] = [0.1, 0.2]
    assert np.flatnonzero(~np.isnan(memory.cells)).tolist() == [4, 8]
    assert memory.cells[[4, 8]].tolist() == [0.1, 0.2]


@pytest.mark.parametrize("dtype", [DType.FP8, DType.F16, DType.BF16, DType.F32, DType.F64])
def test_poisoned_bytes_are_nan(dtype):
    tensor = Tensor.ones((2,), dtype)
    tensor.memory.poison(0, dtype.nbytes(1))
    assert np.isnan(tensor.numpy()).tolist() == [True, False]


def test_storage_is_backed_on_first_use_only():
    tensor = Tensor.empty((2**20, 2**20), device=DRAM).narrow(0, 5, 1)
    assert repr(tensor) == "Tensor(f32[1, 1048576] on dram at 0, unwritten)"
    assert not tensor.memory.is_backed


PAIR = Layout.contiguous((2,))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Tensor(Memory(CORE, 8), 1, DType.F32, PAIR), r"\[1, 9\) are outside the 8 bytes on core 3"),
        (lambda: Tensor(Memory(CORE, 8), -1, DType.INT8, PAIR), "outside the 8 bytes"),
        (lambda: Tensor(Memory(CORE, 8), 0, DType.INT8, Layout((2,), (-1,))), "before its address"),
        (lambda: Memory(CORE, 8).poison(4, 5), "outside the 8 bytes"),
        (lambda: Memory(CORE, -1), "0 or more"),
        (lambda: Tensor.from_blob(b"abc", (2,), DType.F16), "outside the 3 bytes"),
        (lambda: Tensor.from_blob(b"ab", (2,), DType.INT8).fill(0), "read-only"),
        (lambda: Tensor.from_blob(PATTERN.T, (9,), DType.INT64), "from_numpy"),
        (lambda: Tensor.from_numpy(np.zeros(2, complex)), "complex128 has no element type"),
        (lambda: Tensor.empty((2,)).copy_from([1]), r"shape \(1,\) into \(2,\)"),
        (lambda: Tensor.empty((1,)).broadcast_to((2,)).copy_from([1, 2]), "broadcast view"),
        (lambda: Tensor(ShadowMemory(CORE, 8), 0, DType.INT4, PAIR).numpy(), "cells_per_byte=2"),
        (lambda: Tensor(ShadowMemory(CORE, 8), 0, DType.INT8, PAIR).tobytes(), "cannot hold NaN"),
    ],
)
def test_refusals(misuse, message):
    with pytest.raises(StmapError, match=message):
        misuse()


def test_importing_the_layer_loads_nothing_heavy():
    code = "import sys, simulator.tensor; print([m for m in ('numba', 'ml_dtypes', 'onnx') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
