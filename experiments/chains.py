"""Chains of convolutions, of any length, for measuring how stmap scales."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def conv_chain(widths: Sequence[int], size: int) -> onnx.ModelProto:
    """3 x 3 convolutions between square images with these numbers of channels. The weights have shapes only."""
    nodes, shapes = [], []
    for layer, (narrow, wide) in enumerate(pairwise(widths)):
        shapes.append(numpy_helper.from_array(np.array([wide, narrow, 3, 3]), f"shape{layer}"))
        nodes.append(helper.make_node("ConstantOfShape", [f"shape{layer}"], [f"weights{layer}"]))
        reads = [f"image{layer}", f"weights{layer}"]
        nodes.append(helper.make_node("Conv", reads, [f"image{layer + 1}"], f"conv{layer}", pads=[1, 1, 1, 1]))
    ends = [
        [helper.make_tensor_value_info(f"image{place}", TensorProto.FLOAT, [1, widths[place], size, size])]
        for place in (0, len(widths) - 1)
    ]
    return helper.make_model(
        helper.make_graph(nodes, "chain", *ends, shapes), opset_imports=[helper.make_opsetid("", 17)]
    )
