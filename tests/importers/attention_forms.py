"""Small models with attention in each form that the importer knows. Each says what task it should give."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

ROWS, HEADS, SIZE = 6, 4, 4
LOWEST = float(np.finfo(np.float32).min)
CAUSAL = np.tri(ROWS, dtype=bool)
SLIDING = CAUSAL & ~np.tri(ROWS, k=-3, dtype=bool)
EVERY = np.ones((ROWS, ROWS), bool)
PLAIN = {"y": ROWS, "g": HEADS, "k": SIZE, "c": ROWS}
GROUPED = {"y": ROWS, "g": 2, "x": 2, "k": SIZE, "c": ROWS}
MICROSOFT = {"domain": "com.microsoft"}

FORMS = {}


class Form(NamedTuple):
    outputs: list[str]
    loops: dict[str, int]
    seen: np.ndarray = EVERY  # the pairs of a query and a key that count
    biases: int = 0


def form(**variants):
    """Registers a model, once for each variant of its second argument."""

    def register(build):
        for name, value in variants.items():
            FORMS[f"{build.__name__}-{name}"] = lambda net, value=value: build(net, value)
        FORMS.update({} if variants else {build.__name__: build})
        return build

    return register


def projected(net, heads=(HEADS,) * 3, rows=ROWS, batch=1):
    x = net.input(batch, rows, 5)
    return [net.MatMul(x, net.weight(5, count * SIZE)) for count in heads]


def in_heads(net, heads=(HEADS,) * 3, rows=ROWS, batch=1):
    cut = (net.Reshape(x, [batch, rows, -1, SIZE]) for x in projected(net, heads, rows, batch))
    return [net.Transpose(x, perm=[0, 2, 1, 3]) for x in cut]


def scores_of(net, queries, keys):
    return net.MatMul(queries, net.Transpose(keys, perm=[0, 1, 3, 2]))


def repeated(net, x, rows, batch=1):
    """Two key heads as four, as transformers repeats them."""
    return net.Reshape(net.Expand(net.Unsqueeze(x, [2]), [batch, 2, 2, rows, SIZE]), [batch, HEADS, rows, SIZE])


def bias_of(seen, hidden=LOWEST):
    return np.where(seen, 0, hidden).astype(np.float32)


def padding(net, keys=ROWS):
    return net.Cast(net.input(1, 1, 1, keys, dtype=np.int64, name="mask"), to=TensorProto.BOOL)


def projected_again(net, heads, rows=ROWS, batch=1):
    joined = net.Reshape(net.Transpose(heads, perm=[0, 2, 1, 3]), [batch, rows, -1])
    return net.MatMul(joined, net.weight(HEADS * SIZE, 3))


_HOLED = CAUSAL & ~np.eye(ROWS, k=-2, dtype=bool)


@form(
    bare=(lambda net, s: s, EVERY, 0),
    divided=(lambda net, s: net.Div(s, 2.0), EVERY, 0),
    causal=(lambda net, s: net.Add(net.Mul(s, 0.5), bias_of(CAUSAL)), CAUSAL, 0),
    sliding=(lambda net, s: net.Add(bias_of(SLIDING, -np.inf), s), SLIDING, 0),
    subtracted=(lambda net, s: net.Sub(s, bias_of(CAUSAL, 1e4)), CAUSAL, 0),
    chosen=(lambda net, s: net.Where(CAUSAL, s, -1e4), CAUSAL, 0),
    filled=(lambda net, s: net.Where(~SLIDING, LOWEST, s), SLIDING, 0),
    raised=(lambda net, s: net.Max(net.Add(s, bias_of(CAUSAL)), LOWEST), CAUSAL, 0),
    holed=(lambda net, s: net.Add(s, bias_of(_HOLED)), EVERY, 1),
    mild=(lambda net, s: net.Add(s, bias_of(CAUSAL, -3)), EVERY, 1),
    padded=(lambda net, s: net.Where(padding(net), s, -np.inf), EVERY, 1),
    both=(lambda net, s: net.Add(s, net.Where(net.And(CAUSAL, padding(net)), 0.0, LOWEST)), CAUSAL, 1),
    either=(lambda net, s: net.Add(s, net.Where(net.Or(CAUSAL, padding(net)), 0.0, LOWEST)), EVERY, 1),
    summed=(lambda net, s: net.Add(s, net.Add(bias_of(CAUSAL), net.input(1, 1, 1, ROWS))), CAUSAL, 1),
    sloped=(lambda net, s: net.Add(s, bias_of(CAUSAL) + np.arange(ROWS, dtype=np.float32)), CAUSAL, 1),
    two=(lambda net, s: net.Where(padding(net), net.Add(s, net.weight(HEADS, ROWS, ROWS)), LOWEST), EVERY, 2),
    scaled_late=(lambda net, s: net.Mul(net.Add(s, net.input(ROWS, ROWS)), 0.3), EVERY, 1),
    capped=(lambda net, s: net.Add(net.Mul(net.Tanh(net.Div(s, 3.0)), 2.0), bias_of(CAUSAL)), CAUSAL, 0),
)
def spelt_out(net, variant):
    between, seen, biases = variant
    queries, keys, values = in_heads(net)
    weights = net.Softmax(between(net, scores_of(net, queries, keys)))
    return Form([projected_again(net, net.MatMul(weights, values))], PLAIN, seen, biases)


@form(one=1, two=2)
def torch_sdpa(net, batch):
    queries, keys, values = in_heads(net, (HEADS, 2, 2), batch=batch)
    keys, values = (repeated(net, x, ROWS, batch) for x in (keys, values))
    scores = scores_of(net, net.Mul(queries, 0.7), net.Mul(0.7, keys))
    weights = net.Softmax(net.Add(scores, bias_of(CAUSAL, -np.inf)))
    result = net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), values)
    return Form([net.Relu(result)], ({"b": 2} if batch > 1 else {}) | GROUPED, CAUSAL)


@form()
def in_double_precision(net):
    queries, keys, values = in_heads(net)
    weights = net.Softmax(net.Cast(scores_of(net, queries, keys), to=TensorProto.DOUBLE))
    return Form([net.MatMul(net.Cast(weights, to=TensorProto.FLOAT), values)], PLAIN)


@form()
def flat_heads(net):
    queries, keys, values = (net.Reshape(x, [HEADS, ROWS, SIZE]) for x in in_heads(net))
    scores = net.Reshape(net.MatMul(queries, net.Transpose(keys, perm=[0, 2, 1])), [1, HEADS, ROWS, ROWS])
    weights = net.Softmax(net.Reshape(net.Add(scores, bias_of(CAUSAL)), [HEADS * ROWS, ROWS]))
    return Form([net.MatMul(net.Reshape(weights, [HEADS, ROWS, ROWS]), values)], PLAIN, CAUSAL)


@form()
def einsum(net):
    queries, keys, values = (net.Reshape(x, [ROWS, HEADS, SIZE]) for x in projected(net))
    weights = net.Softmax(net.Einsum(keys, queries, equation="chk,yhk->cyh"), axis=0)
    return Form([net.Einsum(values, weights, equation="chk,cyh->khy")], PLAIN)


@form()
def one_key_head(net):
    queries, keys, values = in_heads(net, (HEADS, 1, 1))
    scores = net.FusedMatMul(queries, keys, transB=1, alpha=0.5, **MICROSOFT)
    return Form([net.MatMul(net.Softmax(scores), values)], {"y": ROWS, "x": HEADS, "k": SIZE, "c": ROWS})


@form()
def windows(net):
    queries, keys, values = (net.Reshape(x, [2, HEADS, 3, SIZE]) for x in projected(net))
    result = net.MatMul(net.Softmax(scores_of(net, queries, keys)), values)
    return Form([result], {"g1": 2} | PLAIN | {"y": 3, "c": 3}, EVERY[:3, :3])


@form(every=8, sliding=3)
def decoding(net, window):
    queries, *new = in_heads(net, (HEADS, 2, 2), rows=1)
    present = [net.Concat(net.input(1, 2, 7, SIZE), x, axis=2) for x in new]
    keys, values = (repeated(net, x, 8) for x in present)
    seen = np.arange(8)[None] >= 8 - window
    result = net.MatMul(net.Softmax(net.Add(scores_of(net, queries, keys), bias_of(seen))), values)
    return Form([projected_again(net, result, 1), *present], {"g": 2, "x": 2, "k": SIZE, "c": window}, seen)


@form(
    plain=({}, EVERY),
    causal=({"is_causal": 1, "scale": 0.3}, CAUSAL),
    capped=({"softcap": 1.5}, EVERY),
    sliding=({"is_causal": 1, "left_window_size": 2}, SLIDING),
    around=({"left_window_size": 1, "right_window_size": 2}, np.tri(ROWS, k=2) > np.tri(ROWS, k=-2)),
)
def standard(net, variant):
    attributes, seen = variant
    net.opset = 25 if "left_window_size" in attributes else 23
    result = net.Attention(*projected(net, (HEADS, 2, 2)), q_num_heads=HEADS, kv_num_heads=2, **attributes)
    return Form([result], GROUPED, seen)


@form(constant=(lambda net: CAUSAL, CAUSAL, 0), given=(lambda net: net.input(HEADS, ROWS, ROWS), EVERY, 1))
def standard_with_mask(net, variant):
    mask, seen, biases = variant
    net.opset = 23
    return Form([net.Attention(*in_heads(net), mask(net))], PLAIN, seen, biases)


@form()
def standard_with_repeated_heads(net):
    net.opset = 23
    queries, keys, values = in_heads(net, (HEADS, 2, 2))
    return Form([net.Attention(queries, repeated(net, keys, ROWS), repeated(net, values, ROWS))], GROUPED)


@form()
def standard_with_past(net):
    net.opset = 23
    pasts = net.input(1, 2, 3, SIZE), net.input(1, 2, 3, SIZE)
    outputs = net.Attention(*in_heads(net, (HEADS, 2, 2)), "", *pasts, is_causal=1, outputs=3)
    return Form(outputs, GROUPED | {"c": 9}, np.tri(ROWS, 9, 3, bool))


def _given(net, *shape):
    return net.input(*shape, dtype=np.int32, name="mask")


@form(
    plain=(lambda net: [], 0, 0),
    causal=(lambda net: [net.weight(3 * HEADS * SIZE)], 1, 0),
    padded=(lambda net: ["", _given(net, 1, ROWS)], 1, 1),
    lengths=(lambda net: ["", np.int32([4]), net.input(1, HEADS, ROWS, ROWS)], 0, 2),
)
def multi_head(net, variant):
    more, causal, biases = variant
    result = net.MultiHeadAttention(*projected(net), *more(net), num_heads=HEADS, unidirectional=causal, **MICROSOFT)
    return Form([result], PLAIN, CAUSAL if causal else EVERY, biases)


@form()
def multi_head_with_past(net):
    pasts = net.input(1, HEADS, 3, SIZE), net.input(1, HEADS, 3, SIZE)
    inputs = *projected(net), "", "", "", *pasts
    outputs = net.MultiHeadAttention(*inputs, num_heads=HEADS, unidirectional=1, outputs=3, **MICROSOFT)
    return Form(outputs, PLAIN | {"c": 9}, np.tri(ROWS, 9, 3, bool))


@form()
def multi_head_across(net):
    given = *projected(net, [HEADS]), net.input(1, HEADS, 9, SIZE), net.input(1, HEADS, 9, SIZE)
    result = net.MultiHeadAttention(*given, net.weight(3 * HEADS * SIZE), num_heads=HEADS, **MICROSOFT)
    return Form([result], PLAIN | {"c": 9}, np.ones((ROWS, 9), bool))


@form()
def with_projections(net):
    given = net.input(1, ROWS, 5), net.weight(5, 3 * HEADS * SIZE), net.weight(3 * HEADS * SIZE), _given(net, 1, 9)
    past = net.input(2, 1, HEADS, 3, SIZE)
    outputs = net.Attention(*given, past, num_heads=HEADS, unidirectional=1, outputs=2, **MICROSOFT)
    return Form(outputs, PLAIN | {"c": 9}, np.tri(ROWS, 9, 3, bool), 1)


_WIDE = 16  # onnxruntime's GroupQueryAttention needs a multiple of this to rotate


def _group_query(net, rows, room, counts, *more, packed=False, **attributes):
    given = projected(net, [32] if packed else [16, 8, 8], rows) + ["", ""] * packed
    pasts = [net.input(1, 2, room, _WIDE) if room else "" for _ in range(2)]
    heads = {"num_heads": HEADS, "kv_num_heads": 2}
    return net.GroupQueryAttention(*given, *pasts, *counts, *more, outputs=3, **heads, **attributes, **MICROSOFT)


def _counts(total):
    return np.int32([total - 1]), np.int32(total)


@form(
    causal=({}, CAUSAL),
    packed=({"packed": True, "scale": 0.2}, CAUSAL),
    sliding=({"local_window_size": 3, "softcap": 2.0}, SLIDING),
    bidirectional=({"causal": 0}, EVERY),
)
def group_query_prompt(net, variant):
    attributes, seen = variant
    return Form(_group_query(net, ROWS, 0, _counts(ROWS), **attributes), GROUPED | {"k": _WIDE}, seen)


@form(halves=(0, 0, False), interleaved=(1, 3, False), placed=(0, 3, True), placed_first=(0, 0, True))
def group_query_rotary(net, variant):
    interleaved, past, placed = variant
    positions = [net.Mod(net.input(1, ROWS, dtype=np.int64), 9)] if placed else []
    more = net.weight(20, _WIDE // 2), net.weight(20, _WIDE // 2), *positions
    outputs = _group_query(net, ROWS, past, _counts(past + ROWS), *more, do_rotary=1, rotary_interleaved=interleaved)
    return Form(outputs, GROUPED | {"k": _WIDE, "c": past + ROWS}, np.tri(ROWS, past + ROWS, past, bool))


def _counts_of_a_mask(net):
    """As onnxruntime's model builder writes them."""
    mask = net.input(1, 8, dtype=np.int64, name="attention_mask")
    last, total = net.Sub(net.ReduceSum(mask, [1], keepdims=0), [1]), net.Gather(net.Shape(mask), 1)
    return [net.Cast(count, to=TensorProto.INT32) for count in (last, total)]


@form(
    from_a_mask=(7, _counts_of_a_mask, -1),
    from_inputs=(7, lambda net: [net.input(1, dtype=np.int32), net.input(dtype=np.int32)], -1),
    with_room=(12, lambda net: _counts(8), -1),
    sliding=(7, lambda net: _counts(8), 3),
)
def group_query_decoding(net, variant):
    room, counts, window = variant
    keys = 8 if window < 0 else window
    outputs = _group_query(net, 1, room, counts(net), local_window_size=window)
    return Form(outputs, {"g": 2, "x": 2, "k": _WIDE, "c": keys}, np.ones(keys, bool))
