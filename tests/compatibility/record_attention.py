"""Runs the release on models with attention, which it imported as separate tasks, and keeps its files."""

import shutil
from contextlib import chdir

import numpy as np
import onnx
from onnx import helper

from tests.compatibility.commands import PLACEHOLDER, TEXT_SUFFIXES, answer
from tests.compatibility.figures import V1

FOLDER = V1 / "attention"
MODELS = {
    "spelt_out": "tiny_transformer.onnx --dim sequence=12",
    "standard": "standard.onnx",
    "opaque": "opaque.onnx",
}
CHIP = "--chip cramped.yaml --batch 2"
SWEEP = "models: [{model: tiny_transformer.onnx, dims: {sequence: 12}}]\nchips: cramped.yaml\nevals: 30\n"


def _save_model(path, op, **attributes):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 6, 8]) for name in "xy")
    weights = onnx.numpy_helper.from_array(np.random.default_rng(0).random((8, 8), np.float32), "w")
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["q"], "query"),
        helper.make_node(op, ["q", "x", "x"], ["y"], "attention", **attributes),
    ]
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, path.stem, [x], [y], [weights])
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def record_attention(scratch):
    scratch = scratch / "attention"
    scratch.mkdir()
    for name in ("cramped.yaml", "tiny_transformer.onnx"):
        shutil.copy(V1.parent / name, scratch)
    _save_model(scratch / "standard.onnx", "Attention", q_num_heads=2, kv_num_heads=2, is_causal=1)
    _save_model(scratch / "opaque.onnx", "MultiHeadAttention", domain="com.microsoft", num_heads=2)
    (scratch / "sweep.yaml").write_text(SWEEP)
    with chdir(scratch):
        for name, model in MODELS.items():
            answer(f"map {model} {CHIP} --evals 100 --out {name}")
        answer("sweep sweep.yaml --out sweep")
    shutil.rmtree(FOLDER, ignore_errors=True)
    ignored = shutil.ignore_patterns("*.html", "*.svg", "cramped.yaml", "tiny_transformer.onnx")
    shutil.copytree(scratch, FOLDER, ignore=ignored)
    for path in FOLDER.rglob("*"):
        if path.suffix in TEXT_SUFFIXES:
            path.write_bytes(path.read_bytes().replace(bytes(scratch), PLACEHOLDER))
