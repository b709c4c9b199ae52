"""Replaces a product, a softmax and a second product with one attention task, before pointwise tasks are fused.

It matches loop nests and not nodes, so neither the operators that made the products nor views in between matter.
Whatever the second product depends on is expressed over that product's own loops.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simulator.graph import KEYS, ROWS, Index, LoopKind, Operand, Source, Task, variable
from simulator.graph.attention import AttentionShape
from simulator.graph.view import View, axes
from simulator.importers.attention import loops_of, masked_attention, operand_at, repeats
from simulator.importers.builder import Builder, without_repeats
from simulator.importers.fusion import needed_tasks
from simulator.importers.masks import HIDDEN

_LONGEST_CHAIN = 10  # of pointwise tasks between the first product and the softmax
_WIDE_FLOATS = ("float32", "float64")
_FLOATS = ("float16", "bfloat16", *_WIDE_FLOATS)
_LOWEST_HALF = -65504.0  # raising scores to this, or to less, changes no weight


class _Read(NamedTuple):
    """A task, and where it is read."""

    task: Task
    point: Mapping[str, Index]  # for each of its loops

    @property
    def op(self) -> str:
        return self.task.epilogue[0].op if self.task.pointwise else self.task.op

    @property
    def args(self) -> list[Operand]:
        return [operand_at(operand, self.point) for operand in self.task.operands]

    def casts_to(self, types: Iterable[str]) -> bool:
        return self.op == "Cast" and self.task.epilogue[0].attrs["to"] in types


class _Bias(NamedTuple):
    """An operand of a pointwise task, which is added to the scores or, in a Where, chooses those that are hidden."""

    read: _Read
    place: int
    factor: float = 1.0
    choices: tuple[float, float] | None = None  # what is added where it is true, and where it is false


class _Scores(NamedTuple):
    """scale × queries · keys, or cap × tanh of that; plus the biases."""

    queries: Operand
    keys: Operand
    parts: tuple[str, ...]  # the tasks that compute it
    scale: float = 1.0
    cap: float | None = None
    biases: tuple[_Bias, ...] = ()

    def times(self, factor: float) -> "_Scores":
        scaled = self._replace(cap=self.cap * factor) if self.cap else self._replace(scale=self.scale * factor)
        return scaled._replace(biases=tuple(bias._replace(factor=bias.factor * factor) for bias in self.biases))


class _Digit(NamedTuple):
    """A loop of the attention task, which is `loop // unit % extent` of the second product."""

    loop: str
    unit: int
    extent: int


def fuse_attention(builder: Builder, results: Mapping[str, View]) -> dict[str, View]:
    """Rewrites the builder's tasks, and returns `results` as views of the new ones."""
    outputs = [source.tensor for view in results.values() for source in view.sources]
    tasks = needed_tasks([entry.task for entry in builder.unfused.values()], outputs)
    uses = Counter(outputs) + Counter(source.tensor for task in tasks for _, source in task.reads)
    order = {name: (place, 1) for place, name in enumerate(builder.unfused)}
    layouts: dict[str, list[tuple[int, _Digit]]] = {}
    builder.applied.clear()  # a bias must not reuse a task that comes later

    def moved(source: Source) -> Source:
        if source.tensor not in layouts:
            return source
        index = (source.index[axis] // digit.unit % digit.extent for axis, digit in layouts[source.tensor])
        return replace(source, index=tuple(index))

    for task in tasks:
        entry = builder.unfused[task.name]
        if not layouts.keys().isdisjoint(task.tensors_read):
            operands = (replace(operand, sources=tuple(map(moved, operand.sources))) for operand in task.operands)
            builder.unfused[task.name] = entry = replace(entry, task=replace(task, operands=tuple(operands)))
        builder.label = f"{entry.label}.mask"
        if len(_summed(task)) == 1 and (found := _Matcher(builder, uses, entry.task).attention()):
            attention, digits = found
            builder.unfused[task.name] = replace(entry, task=replace(attention, name=task.name))
            layout = (digits[loop] for loop in attention.output_loops)
            layouts[task.name] = [(task.output_loops.index(digit.loop), digit) for digit in layout]
            # The tasks that were added for its biases come before it.
            order |= dict.fromkeys(list(builder.unfused)[len(order) :], (order[task.name][0], 0))
    builder.unfused = {name: builder.unfused[name] for name in sorted(order, key=order.__getitem__)}
    return {name: replace(view, sources=tuple(map(moved, view.sources))) for name, view in results.items()}


class _Matcher:
    """Looks back from a product, to see whether it weighs values by a softmax of scores."""

    def __init__(self, builder: Builder, uses: Mapping[str, int], product: Task) -> None:
        self._builder, self._uses, self._product = builder, uses, product
        (self._key_loop,) = _summed(product)

    def attention(self) -> tuple[Task, dict[str, _Digit]] | None:
        """The task, and its loops."""
        for weights, values in (self._product.operands, self._product.operands[::-1]):
            elements = [loop for loop in self._product.output_loops if loop not in loops_of(weights)]
            parts = self._softmax(weights)
            scores = self._scores(parts[-1].args[0], elements[0]) if parts and len(elements) == 1 else None
            # Products with weights stay as they are, so that crossbars can hold them.
            if scores and not self._is_constant(scores.keys) and not self._is_constant(values):
                scores = scores._replace(parts=(*scores.parts, *(part.task.name for part in parts)))
                return self._build(scores, values, elements[0])
        return None

    def _producer(self, operand: Operand) -> _Read | None:
        match operand.sources:
            case (Source(tensor, index, ()),) if tensor in self._builder.unfused:
                task = self._builder.unfused[tensor].task
                return _Read(task, dict(zip(task.output_loops, index, strict=True)))
        return None

    def _is_constant(self, operand: Operand) -> bool:
        return all(source.tensor in self._builder.constants.stored for source in operand.sources)

    def _softmax(self, weights: Operand) -> list[_Read]:
        """The tasks from the weights back to their softmax over the keys; none if there is no such chain."""
        parts: list[_Read] = []
        readers = 1
        while (read := self._producer(weights)) and self._uses[read.task.name] == readers:
            parts.append(read)
            if read.op == "softmax":
                return parts if self._is_over_keys(read) else []
            if read.casts_to(_FLOATS):
                weights, readers = read.args[0], 1
            elif test := self._test_for_nan(read):
                parts.append(test)
                weights, readers = read.args[2], 2
            else:
                break
        return []

    def _test_for_nan(self, read: _Read) -> _Read | None:
        """The IsNaN of Where(IsNaN(p), 0, p), with which exporters give zeros to a row that sees no key."""
        if read.op != "Where" or _number(read.args[1]) != 0 or not (test := self._producer(read.args[0])):
            return None
        return test if test.op == "IsNaN" and test.args == read.args[2:] and self._uses[test.task.name] == 1 else None

    def _is_over_keys(self, softmax: _Read) -> bool:
        keys = self._product.loops[self._key_loop]
        along_keys = {
            loop: (softmax.task.loops[loop], index)
            for loop, index in softmax.point.items()
            if any(own.name == self._key_loop for own in index.variables)
        }
        whole = [loop for loop, kind in softmax.task.kinds.items() if kind is LoopKind.WHOLE]
        return whole == list(along_keys) and list(along_keys.values()) == [(keys, variable(self._key_loop, keys))]

    def _scores(self, operand: Operand, element_loop: str, depth: int = _LONGEST_CHAIN) -> _Scores | None:
        read = self._producer(operand)
        if read is None or self._uses[read.task.name] != 1 or not depth:
            return None
        if not read.task.pointwise:
            return self._first_product(read, element_loop)
        for place, arg in enumerate(read.args):
            if (inner := self._scores(arg, element_loop, depth - 1)) and (scores := _after(read, place, inner)):
                return scores._replace(parts=(*scores.parts, read.task.name))
        return None

    def _first_product(self, read: _Read, element_loop: str) -> _Scores | None:
        size, summed = self._product.loops[element_loop], _summed(read.task)
        if [read.task.loops[loop] for loop in summed] != [size] or read.task.macs != self._product.macs:
            return None
        args = _Read(read.task, {**read.point, summed[0]: variable(element_loop, size)}).args
        queries, keys = sorted(args, key=lambda arg: self._key_loop in loops_of(arg))
        return None if self._key_loop in loops_of(queries) else _Scores(queries, keys, (read.task.name,))

    def _unscaled(self, operand: Operand, parts: list[str], *, scales: bool) -> tuple[Operand, float]:
        """An operand before it was widened and scaled, which would copy a repeated key head; and the scale."""
        scale = 1.0
        while (read := self._producer(operand)) and read.task.pointwise:
            if read.casts_to(_WIDE_FLOATS) and "types" not in read.task.epilogue[0].attrs:
                place = 0
            elif scales and (factors := [(own, factor) for own in (0, 1) if (factor := _factor(read, own))]):
                place, scale = factors[0][0], scale * factors[0][1]
            else:
                break
            parts.append(read.task.name)
            operand = read.args[place]
        return operand, scale

    def _build(self, scores: _Scores, values: Operand, element_loop: str) -> tuple[Task, dict[str, _Digit]]:
        builder, parts = self._builder, list(scores.parts)
        queries, query_scale = self._unscaled(scores.queries, parts, scales=True)
        keys, key_scale = self._unscaled(scores.keys, parts, scales=True)
        values, _ = self._unscaled(values, parts, scales=False)
        builder.absorbed |= dict.fromkeys(parts, self._product.name)
        digits = self._loops(element_loop, keys, values)
        point = dict.fromkeys(self._product.loops, Index())
        for name, digit in digits.items():
            point[digit.loop] += variable(name, digit.extent) * digit.unit
        extents = {name: digit.extent for name, digit in digits.items()}
        shape = AttentionShape(*(extents.pop(loop, 1) for loop in (ROWS, "g", "x", "k", KEYS)))
        factors = [operand_at(operand, point) for operand in (queries, keys, values)]
        biases = [operand_at(_added(builder, bias), point) for bias in scores.biases]
        scale = scores.scale * query_scale * key_scale * (scores.cap or 1)
        return masked_attention(builder, shape, extents, factors, biases, scale, scores.cap), digits

    def _loops(self, element_loop: str, keys: Operand, values: Operand) -> dict[str, _Digit]:
        """Names the product's loops, and cuts that over the heads into key heads and the queries that share one."""
        extents = self._product.loops
        whole = {loop: _Digit(loop, 1, extent) for loop, extent in extents.items()}
        others = [loop for loop in self._product.output_loops if loop != element_loop]
        rows = [loop for loop in others if loop[0] not in "bg" and loop not in loops_of(keys) | loops_of(values)]
        names = {"k": element_loop, KEYS: self._key_loop, ROWS: rows[-1] if rows else None, "b": "b"}
        digits = {name: whole[loop] for name, loop in names.items() if loop in whole}
        for loop in reversed([loop for loop in others if loop not in names.values()]):
            group = repeats(loop, extents[loop], (keys, values))
            for name, digit in (("x", _Digit(loop, 1, group)), ("g", _Digit(loop, group, extents[loop] // group))):
                if digit.extent > 1:
                    taken = sum(own[0] == name for own in digits)
                    digits[f"{name}{taken or ''}"] = digit
        return dict(reversed(digits.items()))


def _after(read: _Read, place: int, scores: _Scores) -> _Scores | None:
    """The result of a pointwise task whose operand at `place` is `scores`, if attention can compute that."""
    numbers = [_number(operand) for operand in read.task.operands]
    if factor := _factor(read, place):
        return scores.times(factor)
    match read.op, place:
        case "Cast", _ if read.casts_to(_FLOATS):
            return scores
        case "Max", _ if numbers[1 - place] <= _LOWEST_HALF:
            return scores
        case "Tanh", _ if not scores.cap and not scores.biases:
            return scores._replace(cap=1.0)
        case ("Add", _) | ("Sub", 0):
            bias = _Bias(read, 1 - place, 1.0 if read.op == "Add" else -1.0)
        case "Where", 1 | 2 if (hidden := numbers[3 - place]) <= HIDDEN:
            bias = _Bias(read, 0, choices=(0.0, hidden) if place == 1 else (hidden, 0.0))
        case _:
            return None
    return scores._replace(biases=(*scores.biases, bias))


def _added(builder: Builder, bias: _Bias) -> Operand:
    """What a bias adds to the scores. Any arithmetic that this takes is done before it is broadcast."""
    task = bias.read.task
    operand = operand_at(task.operands[bias.place], dict(zip(task.output_loops, axes(task.output_shape), strict=True)))
    dtype = np.dtype(bool if bias.choices else np.float32)
    view = without_repeats(View(task.output_shape, dtype, operand.sources, operand.fill))
    if bias.choices:
        view = builder.apply("Where", view, *(builder.literal(own, np.float32) for own in bias.choices))
    return builder.apply("Mul", view, bias.factor).at([bias.read.point[loop] for loop in task.output_loops])


def _factor(read: _Read, place: int) -> float | None:
    """The positive number by which a pointwise task multiplies its operand at `place`, if that is what it does."""
    if (read.op, place) not in (("Mul", 0), ("Mul", 1), ("Div", 0)):
        return None
    number = _number(read.task.operands[1 - place])
    is_float = set(read.task.epilogue[0].attrs.get("types", ())) <= set(_WIDE_FLOATS)
    if not (is_float and 0 < number < np.inf):
        return None
    return number if read.op == "Mul" else 1 / number


def _summed(task: Task) -> list[str]:
    """The loops that a plain product sums over; none for any other task."""
    is_plain = task.op == "contract" and not task.attrs and not task.density and len(task.operands) == 2
    summed = [loop for loop, kind in task.kinds.items() if kind is not LoopKind.PARALLEL]
    is_summed = all(task.kinds[loop] is LoopKind.CONTRACTED for loop in summed)
    return summed if is_plain and is_summed else []


def _number(operand: Operand) -> float:
    """NaN unless it is an immediate."""
    return np.nan if operand.sources else operand.fill
