"""Turns a builder's drafts into a Graph: fuses them, puts them in order, and gives every tensor its name."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simulator.errors import StmapError
from simulator.graph import Fate, Graph, NodeFate, Operand, Origin, Output, Role, Source, Task, TensorInfo
from simulator.graph.steps import is_integer
from simulator.graph.view import View
from simulator.importers.builder import Builder
from simulator.importers.constants import Constant
from simulator.importers.fusion import Fused, fuse
from simulator.importers.token_rows import with_token_rows
from simulator.importers.weight_axes import factored_index, factored_weight, factors_of
from simulator.tensor import DType

MOST_TASKS = 100_000
_FLOATS = {"float16": DType.F16, "bfloat16": DType.BF16, "float32": DType.F32, "float64": DType.F64}


@dataclass
class Account:
    """What a node of the model file was described as."""

    name: str
    op: str
    fate: Fate = Fate.UNUSED  # TASK stands for any work, until fusion has decided where it is done
    drafts: list[str] = field(default_factory=list)
    readers: list[Account] = field(default_factory=list)
    result: str = ""  # the model's name for its first output


@dataclass(frozen=True)
class Imported:
    graph: Graph
    inputs: Mapping[str, View]  # those that nothing reads too
    weights: Mapping[str, Constant]
    last_values: Mapping[str, str]  # by task: the result of the last node that went into it


class Names:
    """Hands out each name once, numbering the repeats."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        name = wish
        while name in self._repeats:
            self._repeats[wish] += 1
            name = f"{wish}.{self._repeats[wish]}"
        self._repeats[name] = 1
        return name


def assemble(
    builder: Builder, results: Mapping[str, View], accounts: Sequence[Account], name: str, origin: Origin
) -> Imported:
    if not any(source.tensor in builder.drafts for view in results.values() for source in view.sources):
        # A model that only rearranges its input still has to move it through the chip.
        builder.label = "copy"
        results = {output: builder.copy(view) for output, view in results.items()}
    fused = fuse(
        [draft.task for draft in builder.drafts.values()], [Operand(v.sources, v.fill) for v in results.values()]
    )
    if not fused.tasks:
        raise StmapError(f"{origin.model}: every output is empty; check the input shapes")
    if len(fused.tasks) > MOST_TASKS:
        raise StmapError(f"{origin.model}: {len(fused.tasks):,} tasks, over the limit of {MOST_TASKS:,}; map a part")
    tasks, outputs = with_token_rows(_in_model_order(fused.tasks, list(builder.drafts)), fused.outputs)
    operands = (*(operand for task in tasks for operand in task.operands), *outputs)
    read: dict[str, list[Source]] = {}
    for source in (source for operand in operands for source in operand.sources):
        read.setdefault(source.tensor, []).append(source)
    stored = builder.constants.stored
    factors = {tensor: factors_of(stored[tensor].shape, read[tensor]) for tensor in read if tensor in stored}
    weights = {tensor: factored_weight(stored[tensor], own) for tensor, own in factors.items()}

    pool = Names()
    names: dict[str, str] = {}
    tensors: dict[str, TensorInfo] = {}

    def declare(tensor: str, wish: str, shape: tuple[int, ...], dtype: np.dtype[Any], role: Role) -> None:
        names[tensor] = pool.claim(wish)
        tensors[names[tensor]] = TensorInfo(shape, _element_type(dtype, f"{origin.model}: {wish}"), role)

    for label, view in builder.inputs.items():
        if view.sources and view.sources[0].tensor in read:
            declare(view.sources[0].tensor, label, view.shape, view.dtype, Role.INPUT)
    for task in tasks:
        dtype = builder.drafts[fused.last[task.name]].dtype
        declare(task.name, builder.drafts[task.name].label, task.output_shape, dtype, Role.ACTIVATION)
    for tensor, weight in weights.items():
        declare(tensor, weight.label, weight.shape, weight.dtype, Role.WEIGHT)

    def final(operand: Operand) -> Operand:
        sources = []
        for source in operand.sources:
            index = factored_index(source.index, factors[source.tensor]) if source.tensor in factors else source.index
            # Simplifying an index keeps its values, but can widen the interval that covers them.
            limits = zip(index, tensors[names[source.tensor]].shape, strict=True)
            index = tuple(axis.clamp(0, extent - 1) for axis, extent in limits)
            sources.append(Source(names[source.tensor], index, source.guards))
        return Operand(tuple(sources), operand.fill, operand.late)

    parameters = {stem: size for weight in weights.values() for stem, size in weight.parameters.items()}
    graph = Graph(
        name,
        tuple(replace(task, name=names[task.name], operands=tuple(map(final, task.operands))) for task in tasks),
        tensors,
        tuple(Output(label, results[label].shape, final(out)) for label, out in zip(results, outputs, strict=True)),
        origin,
        sum(parameters.values()),
        _fates(accounts, fused, names),
        tuple(
            f"{names[task.name]}: {task.attrs['reason']}, so it is one task that cannot be split and has no MACs"
            for task in tasks
            if task.opaque
        ),
    )
    last_values = {node.task: own.result for node, own in zip(graph.nodes, accounts, strict=True) if node.task}
    return Imported(graph, builder.inputs, {names[tensor]: weight for tensor, weight in weights.items()}, last_values)


def _in_model_order(tasks: Mapping[str, Task], drafts: Sequence[str]) -> list[Task]:
    """The topological order that is closest to the file's."""
    place = {name: position for position, name in enumerate(drafts)}
    waiting = {name: {s.tensor for _, s in task.reads if s.tensor in tasks} - {name} for name, task in tasks.items()}
    readers: dict[str, list[str]] = {name: [] for name in tasks}
    for name, producers in waiting.items():
        for producer in producers:
            readers[producer].append(name)
    ready = sorted(place[name] for name, producers in waiting.items() if not producers)
    order = []
    while ready:
        name = drafts[heapq.heappop(ready)]
        order.append(tasks[name])
        for reader in readers[name]:
            waiting[reader].remove(name)
            if not waiting[reader]:
                heapq.heappush(ready, place[reader])
    return order


def _fates(accounts: Sequence[Account], fused: Fused, names: Mapping[str, str]) -> tuple[NodeFate, ...]:
    fates: dict[int, NodeFate] = {}
    for account in reversed(accounts):
        fate, task = account.fate, None
        if fate is Fate.TASK:
            own = [fused.tasks[draft] for draft in account.drafts if draft in fused.tasks]
            hosts = [names[fused.host[draft]] for draft in account.drafts if draft in fused.host]
            if own:
                main = max(own, key=lambda task: (task.opaque, names[task.name] == account.name))
                fate, task = Fate.OPAQUE if main.opaque else Fate.TASK, names[main.name]
            else:
                # With no draft left, its work was recognised as part of a reader's, or only its shape was wanted.
                hosts += [found for reader in account.readers if (found := fates[id(reader)].task)]
                fate, task = (Fate.EPILOGUE, hosts[0]) if hosts else (Fate.UNUSED, None)
        fates[id(account)] = NodeFate(account.name, account.op, fate, task)
    return tuple(reversed(fates.values()))


def _element_type(dtype: np.dtype[Any], place: str) -> DType:
    """The nearest type that is at least as wide."""
    if dtype.kind in "OUSc":
        raise StmapError(f"{place} holds strings or complex numbers; export the model's real-valued part alone")
    if is_integer(dtype) or dtype.kind == "b":
        return DType({"int2": "int4", "uint2": "uint4"}.get(dtype.name, dtype.name))
    return _FLOATS.get(dtype.name, DType.FP8)
