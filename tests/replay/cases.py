"""Random small models and chips, and ways to replay a context."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from simulator import Context, StmapError, load_chip, load_graph
from simulator.context import cost_model
from simulator.importers import load_reference
from simulator.verification import check_program, lowered, verify
from tests.importers.models import Net
from tests.strategies import edit_at_random, random_precision, with_memories_and_kinds

DATA = Path(__file__).parents[1] / "data"


def planned(ctx):
    model = cost_model(ctx)
    return model.problem, ctx.mapping, model.addresses(ctx.mapping)


def verified(ctx, **options):
    return verify(*planned(ctx), ctx.evaluate(), **options)


def program_of(ctx):
    return lowered(*planned(ctx))


def checked(ctx, program, **options):
    return check_program(program, ctx.evaluate(), load_reference(ctx.graph.origin), **options)


def two_conv(*overrides, batch=1):
    return Context(load_graph(DATA / "two_conv.onnx"), load_chip(DATA / "pair.yaml", overrides), batch)


def worked_example(*overrides, batch=1):
    ctx = two_conv(*overrides, batch=batch)
    ctx.split("*", y=2)
    ctx.fuse("a", "b", name="both")
    return ctx


def random_chip(rng):
    level = "{{name: {}, grid: {}, topology: {}, bandwidth: {} GB/s, latency: {}, energy: 1 pJ/B, multicast: {}}}"

    def some_level(name, grid):
        traits = rng.choice(["mesh", "torus"]), rng.choice([1, 4, 9]), rng.choice([0, 3]), rng.random() < 0.7
        return level.format(name, grid, *traits)

    levels = rng.choice([[some_level("core", [4, 4])], [some_level("core", [2, 2]), some_level("chip", [2, 2])]])
    always = [
        f"levels=[{', '.join(levels)}]",
        "core.array=[{size: 4, over: [c, y, n]}, {size: 3, over: [k, x, g]}]",
        f"core.overlap={rng.random() < 0.6}",
        f"core.alignment={rng.choice([1, 8])}",
        f"dram.ports={rng.choice(['[[0, 0]]', '[west]', '[[0, 0], [2, 1], [3, 3]]'])}",
        f"precision.activation={rng.choice(['int8', 'int8', 'int4', 'f16'])}",
        f"precision.accumulator={rng.choice(['int32', 'int32', 'int4'])}",
        f"precision.weight={rng.choice(['int8', 'int4'])}",
    ]
    sometimes = ["dram.capacity=0", "faults={cores: [[1, 1]], links: [[[0, 0], [1, 0]], [[2, 2], [2, 3]]]}"]
    chip = load_chip(DATA / "pair.yaml", always + [override for override in sometimes if rng.random() < 0.2])
    return with_memories_and_kinds(chip, rng) if rng.random() < 0.5 else chip


def random_model(rng, folder):
    net = Net(folder)
    return net.save(*rng.choice([_image_model, _image_model, _sequence_model])(net, rng))


def random_context(rng, folder):
    graph, batch = load_graph(random_model(rng, folder)), rng.choice([1, 2, 4, 4, 6])
    ctx = Context(graph, random_chip(rng), batch, warm=rng.random() < 0.3, precision=random_precision(graph, rng))
    if rng.random() < 0.4:  # random verbs alone seldom get as far as bands
        first = rng.randrange(len(graph.tasks))
        with suppress(StmapError):
            rng.choice([ctx.fuse, ctx.pipeline])(*(task.name for task in graph.tasks[first : first + 3]), name="rows")
            ctx.steps("rows", n=rng.choice([1, batch]), y=rng.randint(2, 4))
    return edit_at_random(ctx, rng, rng.randint(10, 60))


def _image_model(net, rng):
    shape = [rng.choice([2, 3, 4]), rng.randint(5, 11), rng.randint(3, 7)]
    x, results = net.input(1, *shape), []
    for _ in range(rng.randint(2, 4)):
        x, shape = rng.choice([_conv, _conv, _conv, _pool, _residual, _concat, _view, _upsample])(net, rng, x, shape)
        results += [x] * (rng.random() < 0.1)
    x, shape = _conv(net, rng, x, shape)
    if rng.random() < 0.3:
        x = net.Gemm(net.Flatten(x), net.weight(int(np.prod(shape)), 5), net.weight(5))
    return [*results, x]


def _conv(net, rng, x, shape):
    channels, *sides = shape
    groups = rng.choice([1, 1, *(count for count in (2, channels) if channels % count == 0)])
    features = groups * rng.randint(1, 3) if groups > 1 else rng.randint(2, 5)
    taps, strides, gaps = ([rng.choice(options) for _ in sides] for options in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 2]))
    spans = [gap * (count - 1) + 1 for gap, count in zip(gaps, taps, strict=True)]
    before = [rng.randrange(span) for span in spans]
    after = [max(rng.randrange(span), span - side - pad) for span, side, pad in zip(spans, sides, before, strict=True)]
    weights = [net.weight(features, channels // groups, *taps), *[net.weight(features)] * rng.randint(0, 1)]
    y = net.Conv(x, *weights, group=groups, strides=strides, dilations=gaps, pads=before + after)
    sides = [
        (s + b + a - span) // by + 1 for s, b, a, span, by in zip(sides, before, after, spans, strides, strict=True)
    ]
    return net.LeakyRelu(y) if rng.random() < 0.5 else y, [features, *sides]


def _pool(net, rng, x, shape):
    stride = rng.randint(1, 2)
    y = rng.choice([net.MaxPool, net.AveragePool])(x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)
    return y, [shape[0], *((side - 1) // stride + 1 for side in shape[1:])]


def _branch(net, x, channels, features):
    return net.Conv(x, net.weight(features, channels, 3, 3), pads=[1] * 4)


def _residual(net, rng, x, shape):
    return net.Add(_branch(net, x, shape[0], shape[0]), x), shape


def _concat(net, rng, x, shape):
    joined = net.Concat(x, _branch(net, x, shape[0], 2), axis=1)
    return net.Tanh(joined) if rng.random() < 0.5 else joined, [shape[0] + 2, *shape[1:]]


def _view(net, rng, x, shape):
    channels, height, width = shape
    match rng.randrange(3):
        case 0:
            return net.Transpose(x, perm=[0, 1, 3, 2]), [channels, width, height]
        case 1:
            return net.Slice(x, [height - 1], [-99], [2], [-2]), [channels, (height + 1) // 2, width]
        case _:
            return net.Reshape(x, [1, width, height, channels]), [width, height, channels]


def _upsample(net, rng, x, shape):
    channels, height, width = shape
    if rng.random() < 0.5:
        return net.Resize(x, "", np.float32([1, 1, 2, 1])), [channels, 2 * height, width]
    return net.ConvTranspose(x, net.weight(channels, 3, 3, 2), strides=[2, 1]), [3, 2 * height + 1, width + 1]


def _sequence_model(net, rng):
    rows, width = rng.randint(3, 5), rng.randint(3, 6)
    x = net.Gather(net.weight(9, width), net.input(rows, dtype=np.int64)) if rng.random() < 0.5 else None
    x = x or net.input(rows, width)
    for _ in range(rng.randint(2, 3)):
        x = rng.choice([_recurrent, _recurrent, _attention, _norm, _centred])(net, rng, x, rows, width)
    return [x]


def _recurrent(net, rng, x, rows, width):
    op, gates = rng.choice([(net.LSTM, 4), (net.LSTM, 4), (net.GRU, 3)])
    weights = [net.weight(1, gates * width, width) for _ in range(2)]
    y = op(net.Unsqueeze(x, [1]), *weights, net.weight(1, 2 * gates * width), hidden_size=width)
    return net.Reshape(y, [rows, width])


def _attention(net, rng, x, rows, width):
    queries = net.MatMul(x, net.weight(width, width))
    return net.MatMul(net.Softmax(net.MatMul(queries, net.Transpose(x))), x)


def _norm(net, rng, x, rows, width):
    return net.LayerNormalization(x, net.weight(width), net.weight(width))


def _centred(net, rng, x, rows, width):
    return net.Sub(x, rng.choice([net.ReduceMax, net.ReduceMean, net.ReduceLogSumExp])(x, [1]))
