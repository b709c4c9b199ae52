"""A sample of ONNX's own operator test cases, computed in random boxes."""

from tests.importers.node_cases import DISPUTED, cases, outcome

DESCRIBED = (
    "Attention AveragePool Clip Conv ConvInteger ConvTranspose CumSum DequantizeLinear Einsum GRU Gather GatherND Gemm "
    "LRN LSTM LayerNormalization MatMul Pad QLinearMatMul QuantizeLinear ReduceMean RotaryEmbedding Slice Softmax TopK"
)


def test_no_case_gives_a_wrong_result(tmp_path):
    chosen = [case for case in cases()[::4] if case.name not in DISPUTED]
    results = [(case.model.graph.node[0].op_type, outcome(case, tmp_path)) for case in chosen]
    assert not [op for op, result in results if op in DESCRIBED.split() and result == "opaque"]
    assert sum(result == "described" for _, result in results) > 0.8 * len(results)
