"""Operators that slide a window over an image: convolutions and pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, prod
from typing import Any

import numpy as np

from simulator.graph import Clamp, Index, LoopKind
from simulator.graph.view import View
from simulator.importers.builder import Loop, Undescribed
from simulator.importers.loop_names import positions, windows
from simulator.importers.node import Node, describes
from simulator.importers.operators.pointwise import scale_and_shift
from simulator.importers.operators.reductions import mean, reduce_over
from simulator.importers.operators.views import along


@dataclass(frozen=True)
class _WindowAxis:
    """How a window moves along one spatial axis."""

    position: Loop
    tap: Loop
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.tap.extent - 1) * self.dilation + 1

    @property
    def index(self) -> Index:
        return self.position.index * self.stride + self.tap.index * self.dilation - self.before


def image_loops(shape: Sequence[int]) -> list[Loop]:
    return [Loop(name, extent) for name, extent in zip(["b", "k", *positions(len(shape) - 2)], shape, strict=True)]


def _geometry(node: Node, x: View, kernel: Sequence[int]) -> tuple[list[_WindowAxis], str]:
    """The window as the attributes state it, with the input's extents as its positions, and the padding mode."""
    count = len(kernel)
    if x.rank != count + 2 or not count:
        raise ValueError(f"a window of {list(kernel)} does not suit an input of shape {list(x.shape)}")
    strides, dilations = (node.attribute(name, None) or [1] * count for name in ("strides", "dilations"))
    pads, mode = node.attribute("pads", None) or [0] * 2 * count, node.attribute("auto_pad", "") or "NOTSET"
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(*strides, *dilations, *kernel) < 1:
        raise ValueError(f"strides {strides}, dilations {dilations} or pads {pads} do not suit a window of {kernel}")
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"auto_pad is {mode!r}")
    pads = pads if mode == "NOTSET" else [0] * 2 * count
    pixels = map(Loop, positions(count), x.shape[2:])
    taps = (Loop(name, extent, LoopKind.WINDOW) for name, extent in zip(windows(count), kernel, strict=True))
    return list(map(_WindowAxis, pixels, taps, strides, dilations, pads[:count], pads[count:])), mode


def _slides(node: Node, x: View, kernel: Sequence[int], ceil: bool = False) -> list[_WindowAxis]:
    stated, mode = _geometry(node, x, kernel)
    slides = []
    for slide in stated:
        size, span, stride, before, after = slide.position.extent, slide.span, slide.stride, slide.before, slide.after
        if mode.startswith("SAME"):
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        count = (size + before + after - span + (stride - 1 if ceil else 0)) // stride + 1
        if ceil and (count - 1) * stride >= size + before:
            count -= 1  # no window starts in the far padding
        if count < 1:
            raise ValueError(f"a window of {span} does not fit in an axis of {size + before + after}, padding included")
        slides.append(replace(slide, position=Loop(slide.position.name, count), before=before, after=after))
    return slides


def _kernel(node: Node, weights: View) -> tuple[int, ...]:
    if tuple(node.attribute("kernel_shape", None) or weights.shape[2:]) != weights.shape[2:]:
        raise ValueError(f"kernel_shape differs from that of the weights, {list(weights.shape)}")
    return weights.shape[2:]


def convolve(node: Node, x: View, weights: View, zero: float = 0.0) -> View:
    """`zero` is taken from each element of `x`, and is what it is padded with."""
    slides, groups = _slides(node, x, _kernel(node, weights)), node.attribute("group", 1)
    if groups < 1 or weights.shape[0] % groups or x.shape[1] != weights.shape[1] * groups:
        raise ValueError(f"weights of {list(weights.shape)} in {groups} groups do not suit {x.shape[1]} channels")
    b, g, k = Loop("b", x.shape[0]), Loop("g", groups), Loop("k", weights.shape[0] // groups)
    c = Loop("c", weights.shape[1], LoopKind.CONTRACTED)
    operands = [
        node.builder.window(x, [b.index, g.index * c.extent + c.index, *(slide.index for slide in slides)], zero),
        weights.at([g.index * k.extent + k.index, c.index, *(slide.tap.index for slide in slides)]),
    ]
    loops = [b, g, k, *(slide.position for slide in slides), c, *(slide.tap for slide in slides)]
    attrs = {"zero": zero} if zero else {}
    result = node.builder.emit("contract", loops, operands, x.dtype, attrs=attrs, macs_per_point=1)
    return result.reshape([b.extent, weights.shape[0], *result.shape[3:]])


def _biased(node: Node, result: View) -> View:
    bias = node.optional(2)
    return scale_and_shift(node.builder, result, None, bias and along(bias, 1, result.rank))


@describes("Conv")
def _conv(node: Node) -> View:
    return _biased(node, convolve(node, node.input(0), node.input(1)))


def _transposed_slides(node: Node, x: View, kernel: Sequence[int]) -> list[_WindowAxis]:
    given, mode = _geometry(node, x, kernel)
    extra, stated = node.attribute("output_padding", None) or [0] * len(kernel), node.attribute("output_shape", None)
    slides = []
    for axis, slide in enumerate(given):
        size, stride, before = slide.position.extent, slide.stride, slide.before
        full = (size - 1) * stride + slide.span + extra[axis]
        count = full - before - slide.after
        if stated or mode.startswith("SAME"):
            count = stated[axis - len(kernel)] if stated else min(size * stride, full)
            total = max(full - count, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        if count < 1:
            raise ValueError(f"padding leaves nothing of an axis of {full}")
        slides.append(replace(slide, position=Loop(slide.position.name, count), before=before))
    return slides


@describes("ConvTranspose")
def _conv_transpose(node: Node) -> View:
    """The loops run over the output. A tap applies only where it lands on an input pixel, and not between two."""
    x, weights, groups = node.input(0), node.input(1), node.attribute("group", 1)
    slides = _transposed_slides(node, x, _kernel(node, weights))
    if groups < 1 or x.shape[1] % groups or x.shape[1] != weights.shape[0]:
        raise ValueError(f"weights of {list(weights.shape)} in {groups} groups do not suit {x.shape[1]} channels")
    b, g, k = Loop("b", x.shape[0]), Loop("g", groups), Loop("k", weights.shape[1])
    c = Loop("c", x.shape[1] // groups, LoopKind.CONTRACTED)
    pixels, guards, density, macs = [], [], {}, 1
    for slide, size in zip(slides, x.shape[2:], strict=True):
        place, reach = slide.position.index + slide.before, slide.tap.index * slide.dilation
        pixels.append(place // slide.stride - reach // slide.stride)
        guards.append(Clamp((place - reach) % slide.stride, 0, 0))
        # Taps that padding crops are charged to the edge, so that the total is input pixels × kernel.
        reached = np.add.outer(np.arange(size) * slide.stride, np.arange(slide.tap.extent) * slide.dilation)
        rows = np.clip(reached - slide.before, 0, slide.position.extent - 1).ravel()
        if slide.position.extent > 1:
            density[slide.position.name] = tuple(np.bincount(rows, minlength=slide.position.extent).tolist())
        else:
            macs *= rows.size
        if slide.tap.extent > 1:
            density[slide.tap.name] = (1, *[0] * (slide.tap.extent - 1))
    channel = g.index * c.extent + c.index
    operands = [
        node.builder.window(x, [b.index, channel, *pixels], 0.0, guards),
        weights.at([channel, k.index, *(slide.tap.index for slide in slides)]),
    ]
    loops = [b, g, k, *(slide.position for slide in slides), c, *(slide.tap for slide in slides)]
    result = node.builder.emit("contract", loops, operands, x.dtype, macs_per_point=macs, density=density)
    return _biased(node, result.reshape([b.extent, groups * k.extent, *result.shape[3:]]))


@describes("Col2Im")
def _columns_to_image(node: Node) -> View:
    """Each pixel sums the entries of the blocks that lie over it."""
    columns, sides, kernel = node.input(0), node.numbers(1), node.numbers(2)
    shape = (columns.shape[0], columns.shape[1] // prod(kernel), *sides)
    slides, loops = _slides(node, View(shape, columns.dtype), kernel), image_loops(shape)
    blocks = columns.reshape([*shape[:2], *kernel, *(slide.position.extent for slide in slides)])
    starts = [pixel.index + s.before - s.tap.index * s.dilation for pixel, s in zip(loops[2:], slides, strict=True)]
    numbers = [start // slide.stride for start, slide in zip(starts, slides, strict=True)]
    guards = [Clamp(start % slide.stride, 0, 0) for start, slide in zip(starts, slides, strict=True)]
    taps = [slide.tap for slide in slides]
    operand = node.builder.window(blocks, [*(loop.index for loop in (*loops[:2], *taps)), *numbers], 0.0, guards)
    attrs = {"fold": "sum"}
    return node.builder.emit("reduce", [*loops, *taps], [operand], columns.dtype, attrs=attrs, ops_per_point=1)


def pool(node: Node, x: View, op: str) -> View:
    builder = node.builder
    slides = _slides(node, x, node.attribute("kernel_shape"), bool(node.attribute("ceil_mode", 0)))
    b, k = image_loops(x.shape)[:2]
    fill = -inf if op == "MaxPool" else 0.0
    operand = builder.window(x, [b.index, k.index, *(slide.index for slide in slides)], fill)
    loops = [b, k, *(slide.position for slide in slides), *(slide.tap for slide in slides)]
    attrs: dict[str, Any] = {"fold": "max" if op == "MaxPool" else "sum"}
    if op == "LpPool":
        attrs["power"] = node.attribute("p", 2)
        total = builder.emit("reduce", loops, [operand], x.dtype, attrs=attrs, ops_per_point=2)
        return builder.apply("Pow", total, 1 / attrs["power"])
    if op == "AveragePool":
        with_padding = node.attribute("count_include_pad", 0)
        # For each axis, the taps that count are those with 0 ≤ start + stride × position + dilation × tap < stop.
        attrs["average"] = [
            {
                "loop": slide.position.name,
                "taps": slide.tap.extent,
                "stride": slide.stride,
                "dilation": slide.dilation,
                "start": 0 if with_padding else -slide.before,
                "stop": size + (slide.before + slide.after if with_padding else 0),
            }
            for slide, size in zip(slides, x.shape[2:], strict=True)
        ]
    ops = int(op == "AveragePool")
    return builder.emit("reduce", loops, [operand], x.dtype, attrs=attrs, ops_per_point=1, ops_per_output=ops)


def global_pool(node: Node, x: View, op: str) -> View:
    builder, space, loops = node.builder, range(2, x.rank), image_loops(x.shape)
    if op == "GlobalAveragePool":
        return mean(builder, x, space, loops=loops)
    if op == "GlobalMaxPool":
        return reduce_over(builder, x, space, "max", loops=loops)
    power = node.attribute("p", 2)
    return builder.apply("Pow", reduce_over(builder, x, space, power=power, loops=loops), 1 / power)


@describes("MaxPool", "AveragePool", "LpPool")
def _pool(node: Node) -> View:
    node.ignore("storage_order")  # of the indices alone
    if node.is_wanted(1):
        raise Undescribed("its indices")
    x = node.input(0)
    result = pool(node, x, node.op)
    is_global = tuple(node.attribute("kernel_shape")) == x.shape[2:] and prod(result.shape[2:]) == 1
    if is_global and not any(node.attribute("pads", [])) and max(node.attribute("dilations", [1])) == 1:
        return global_pool(node, x, f"Global{node.op}")  # unlike a window, it can be tiled
    return result


@describes("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(node: Node) -> View:
    return global_pool(node, node.input(0), node.op)
