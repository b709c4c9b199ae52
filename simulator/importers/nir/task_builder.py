"""Builds a task from a main operation and the pointwise nodes that are fused into it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from simulator.graph import LoopKind, Operand, PointwiseOp, Task
from simulator.graph.pointwise import OPERATORS
from simulator.graph.view import Array, View
from simulator.importers.loops import Loop, positions
from simulator.importers.nir.nodes import Node, Shape
from simulator.importers.nir.reading import FIRING, NEURONS

REAL = np.dtype(np.float64)
"""A spike is a threshold on a sum, so sums are wide enough that the order of adding hardly matters."""

Store = Callable[[str, Array], View]
"""Gives the view through which a task reads a parameter of a node."""

_NEUTRAL = {"Add": 0.0, "Mul": 1.0}


@dataclass
class TaskBuilder:
    op: str
    loops: list[Loop]
    operands: list[Operand]
    shape: Shape  # of the last node that was fused in, whose outputs are in the same order
    epilogue: list[PointwiseOp] = field(default_factory=list)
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

    def apply(self, op: str, *args: str | View) -> str:
        """Adds an operation, unless it would change nothing, and returns the argument that reads its result."""
        first, last = args[0], args[-1]
        if isinstance(first, str) and isinstance(last, View) and not last.sources and last.fill == _NEUTRAL.get(op):
            return first
        names = tuple(arg if isinstance(arg, str) else self.operand(arg) for arg in args)
        self.epilogue.append(PointwiseOp(op, names, {"types": [REAL.name] * len(args)}))
        return f"#{len(self.epilogue) - 1}"

    def task(self, name: str) -> Task:
        if self.result != (f"#{len(self.epilogue) - 1}" if self.epilogue else "$"):
            self.apply("Identity", self.result)
        loops = [loop for loop in self.loops if loop.extent > 1]
        return Task(
            name,
            self.op,
            {loop.name: loop.extent for loop in loops},
            {loop.name: loop.kind for loop in loops},
            tuple(self.operands),
            epilogue=tuple(self.epilogue),
            macs_per_point=int(self.op == "contract"),
            ops_per_output=max(sum(OPERATORS[operation.op].ops for operation in self.epilogue), self.op == "copy"),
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
    if not node.window:
        weight = store("weight", node.values["weight"])
        y, k = Loop("y", x.size // weight.shape[1]), Loop("k", weight.shape[0])
        c = Loop("c", weight.shape[1], LoopKind.CONTRACTED)
        operands = [x.reshape([y.extent, c.extent]).at([y.index, c.index]), weight.at([k.index, c.index])]
        return TaskBuilder("contract", [y, k, c], operands, node.shape)
    groups = node.groups if "weight" in node.values else x.shape[0]
    g, k = Loop("g", groups), Loop("k", node.shape[0] // groups)
    c = Loop("c", x.shape[0] // groups, LoopKind.CONTRACTED)
    places, taps = [axis.position for axis in node.window], [axis.tap for axis in node.window]
    spikes = Operand(x.around([g.index * c.extent + c.index, *(axis.index for axis in node.window)]))
    if "weight" in node.values:
        at = [g.index * k.extent + k.index, c.index, *(tap.index for tap in taps)]
        synapses = store("weight", node.values["weight"]).at(at)
    else:
        synapses = Operand((), 1.0)
    return TaskBuilder("contract", [g, k, *places, c, *taps], [spikes, synapses], node.shape)


def append_node(builder: TaskBuilder, node: Node, dt: float, store: Store) -> None:
    """Appends what a node does to an element in one timestep to a task's epilogue."""

    def parameter(name: str, values: Array) -> View:
        """A parameter that is the same for all elements becomes an immediate, and takes no memory."""
        if values.size == 1:
            return View(node.shape, REAL, (), float(values.item()))
        return store(name, values).broadcast(node.shape)

    x, values = builder.result, node.values
    if node.kind in NEURONS:
        x = _neuron(builder, node, dt, parameter)
    elif node.kind == "Delay":
        x = _delay(builder, node, parameter)
    elif node.kind == "Threshold":
        x = builder.apply("Greater", x, parameter("threshold", values["threshold"]))
    elif node.kind == "Scale":
        x = builder.apply("Mul", x, parameter("scale", values["scale"]))
    elif node.kind == "AvgPool2d":
        x = builder.apply("Div", x, parameter("taps", np.array(prod(axis.tap.extent for axis in node.window))))
    elif "bias" in values:
        x = builder.apply("Add", x, parameter("bias", values["bias"]))
    builder.result, builder.shape = x, node.shape
    builder.neurons, builder.fires = node.kind in NEURONS, builder.fires or node.kind in FIRING


def _neuron(builder: TaskBuilder, node: Node, dt: float, parameter: Store) -> str:
    """Adds a forward Euler update. The state is the synaptic current, if there is one, then the membrane potential."""
    apply, values, current = builder.apply, node.values, builder.result

    def given(name: str) -> View:
        return parameter(name, values[name])

    def relaxed(state: str, change: str, tau: str) -> str:
        return apply("Add", state, apply("Mul", change, parameter(tau, dt / values[tau])))

    if "tau_syn" in values:
        current = relaxed("&0", apply("Sub", apply("Mul", current, given("w_in")), "&0"), "tau_syn")
        builder.updates = (current,)
    potential = f"&{len(builder.updates)}"
    if "v_leak" in values:
        change = apply("Add", apply("Sub", given("v_leak"), potential), apply("Mul", current, given("r")))
        potential = relaxed(potential, change, "tau" if "tau" in values else "tau_mem")
    else:
        potential = apply("Add", potential, apply("Mul", current, parameter("r", dt * values["r"])))
    result = potential
    if node.kind in FIRING:
        result = apply("Greater", potential, given("v_threshold"))
        potential = apply("Where", result, given("v_reset"), potential)
    builder.updates = (*builder.updates, potential)
    return result


def _delay(builder: TaskBuilder, node: Node, parameter: Store) -> str:
    """Adds a delay line. State variable i is the input of i + 1 timesteps ago."""
    shortest, *others = (int(steps) for steps in np.unique(node.values["delay"]))
    history = (builder.result, *(f"&{word}" for word in range(max(shortest, *others, 0))))
    builder.updates, result = history[:-1], history[shortest]
    own = builder.operand(parameter("delay", node.values["delay"])) if others else ""
    for steps in others:
        chosen = builder.apply("Equal", own, parameter("delay", np.array(steps)))
        result = builder.apply("Where", chosen, history[steps], result)
    return result
