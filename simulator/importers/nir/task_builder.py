"""Builds a task from a main operation and the pointwise nodes that are fused into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from simulator.graph import LoopKind, Operand, Step, Task
from simulator.graph.steps import OPERATIONS
from simulator.graph.view import Array, View
from simulator.importers.builder import Loop
from simulator.importers.loop_names import positions, windows
from simulator.importers.nir.nodes import Node, Shape

REAL = np.dtype(np.float64)
"""A spike is a threshold on a sum, so sums are wide enough that the order of adding hardly matters."""

Store = Callable[[str, Array], View]
"""Makes a weight tensor of a node's parameter."""

_NEUTRAL = {"Add": 0.0, "Mul": 1.0}


@dataclass
class TaskBuilder:
    op: str
    loops: list[Loop]
    operands: list[Operand]
    shape: Shape  # of the last node that was fused in, whose outputs are in the same order
    steps: list[Step] = field(default_factory=list)
    result: str = "$"
    updates: tuple[str, ...] = ()
    neurons: bool = False
    fires: bool = False

    def operand(self, view: View) -> str:
        """The argument that reads `view` at each output."""
        loops = [loop for loop in self.loops if loop.kind.in_output]
        read = view.reshape([loop.extent for loop in loops]).at([loop.index for loop in loops])
        self.operands.append(Operand(read.sources, read.fill, late=True))
        return f"@{len(self.operands) - 1}"

    def step(self, op: str, *args: str | View) -> str:
        """Adds a step, unless it would change nothing, and returns the argument that reads its result."""
        first, last = args[0], args[-1]
        if isinstance(first, str) and isinstance(last, View) and not last.sources and last.fill == _NEUTRAL.get(op):
            return first
        names = tuple(arg if isinstance(arg, str) else self.operand(arg) for arg in args)
        self.steps.append(Step(op, names, {"types": [REAL.name] * len(args)}))
        return f"#{len(self.steps) - 1}"

    def task(self, name: str) -> Task:
        if self.result != (f"#{len(self.steps) - 1}" if self.steps else "$"):
            self.step("Identity", self.result)
        loops = [loop for loop in self.loops if loop.extent > 1]
        return Task(
            name,
            self.op,
            {loop.name: loop.extent for loop in loops},
            {loop.name: loop.kind for loop in loops},
            tuple(self.operands),
            epilogue=tuple(self.steps),
            macs_per_point=int(self.op == "contract"),
            ops_per_output=max(sum(OPERATIONS[step.op].ops for step in self.steps), self.op == "copy"),
            updates=self.updates,
            neurons=self.neurons,
            fires=self.fires,
        )


def copy_of(view: View) -> TaskBuilder:
    names = ["k", *positions(view.rank - 1)] if view.rank else []
    loops = [Loop(name, extent) for name, extent in zip(names, view.shape, strict=True)]
    return TaskBuilder("copy", loops, [view.at([loop.index for loop in loops])], view.shape)


def product(node: Node, x: View, store: Store) -> TaskBuilder:
    """Starts a task for a dense layer, convolution or pool. A pool's synapses share one immediate weight."""
    if not node.slides:
        weight = store("weight", node.values["weight"])
        y, k = Loop("y", x.size // weight.shape[1]), Loop("k", weight.shape[0])
        c = Loop("c", weight.shape[1], LoopKind.CONTRACTED)
        operands = [x.reshape([y.extent, c.extent]).at([y.index, c.index]), weight.at([k.index, c.index])]
        return TaskBuilder("contract", [y, k, c], operands, node.shape)
    groups = node.groups if "weight" in node.values else x.shape[0]
    g, k = Loop("g", groups), Loop("k", node.shape[0] // groups)
    c = Loop("c", x.shape[0] // groups, LoopKind.CONTRACTED)
    places = _loops(positions(len(node.slides)), node.shape[1:], LoopKind.PARALLEL)
    taps = _loops(windows(len(node.slides)), [slide.taps for slide in node.slides], LoopKind.WINDOW)
    window = (
        place.index * slide.stride + tap.index * slide.dilation - slide.before
        for place, tap, slide in zip(places, taps, node.slides, strict=True)
    )
    spikes = Operand(x.around([g.index * c.extent + c.index, *window]))
    if "weight" in node.values:
        at = [g.index * k.extent + k.index, c.index, *(tap.index for tap in taps)]
        synapses = store("weight", node.values["weight"]).at(at)
    else:
        synapses = Operand((), 1.0)
    return TaskBuilder("contract", [g, k, *places, c, *taps], [spikes, synapses], node.shape)


def _loops(names: Sequence[str], extents: Sequence[int], kind: LoopKind) -> list[Loop]:
    return [Loop(name, extent, kind) for name, extent in zip(names, extents, strict=True)]
