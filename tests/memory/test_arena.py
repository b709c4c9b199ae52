import numpy as np
import pytest

from simulator.errors import StmapError
from simulator.memory import Arena, plan
from simulator.tensor import Device, DType, Layout, Memory, ShadowMemory

CORE = Device.core(0)


@pytest.mark.parametrize("backing", [Memory, ShadowMemory])
def test_a_matmul_with_an_in_place_relu_peaks_at_64_bytes(backing):
    layouts = [Layout.contiguous(shape) for shape in ((2, 3), (3, 2), (2, 2))]
    size = [layout.nbytes(DType.F32) for layout in layouts]
    arena = Arena(CORE, size, plan([0, 0, 0], [1, 1, 2], size), backing)
    left, right, product = (arena.bind(index, DType.F32, layout) for index, layout in enumerate(layouts))
    result = arena.bind(2, DType.F32, layouts[2])
    assert (arena.memory.size, arena.memory.is_backed) == (64, False)
    assert [tensor.address for tensor in (left, right, product, result)] == [0, 24, 48, 48]

    left.copy_from([[1, 2, 3], [-4, -5, -6]])
    right.copy_from([[1, 0], [0, 1], [1, -1]])
    np.matmul(left.numpy(), right.numpy(), out=product.numpy())
    arena.free(0)
    arena.free(1)
    np.maximum(product.numpy(), 0, out=result.numpy())
    assert result.numpy().tolist() == [[4, 0], [0, 1]]
    assert np.isnan(left.numpy()).all()
    assert np.isnan(right.numpy()).all()


def test_a_tensor_cannot_outgrow_its_buffer():
    with pytest.raises(StmapError, match=r"f32\[3\] needs 12 bytes, but buffer 0 on core 0 has 8"):
        Arena(CORE, [8, 8], [0, 8]).bind(0, DType.F32, Layout.contiguous((3,)))
