"""What each node does to an element in one timestep, as epilogue steps. Neurons advance by forward Euler."""

from collections.abc import Callable
from math import prod

import numpy as np

from simulator.graph.view import Array, View
from simulator.importers.nir.nodes import Node
from simulator.importers.nir.reading import FIRING, NEURONS
from simulator.importers.nir.task_builder import REAL, Store, TaskBuilder

_Parameter = Callable[[str, Array], View]


def append_node(builder: TaskBuilder, node: Node, dt: float, store: Store) -> None:
    """Appends the pointwise part of a node to a task's epilogue."""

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
        x = builder.step("Greater", x, parameter("threshold", values["threshold"]))
    elif node.kind == "Scale":
        x = builder.step("Mul", x, parameter("scale", values["scale"]))
    elif node.kind == "AvgPool2d":
        x = builder.step("Div", x, parameter("taps", np.array(prod(slide.taps for slide in node.slides))))
    elif "bias" in values:
        x = builder.step("Add", x, parameter("bias", values["bias"]))
    builder.result, builder.shape = x, node.shape
    builder.neurons, builder.fires = node.kind in NEURONS, builder.fires or node.kind in FIRING


def _neuron(builder: TaskBuilder, node: Node, dt: float, parameter: _Parameter) -> str:
    """Adds a neuron's update. Its state is the synaptic current, if it has one, then the membrane potential."""
    step, values, current = builder.step, node.values, builder.result

    def given(name: str) -> View:
        return parameter(name, values[name])

    def relaxed(state: str, change: str, tau: str) -> str:
        return step("Add", state, step("Mul", change, parameter(tau, dt / values[tau])))

    if "tau_syn" in values:
        current = relaxed("&0", step("Sub", step("Mul", current, given("w_in")), "&0"), "tau_syn")
        builder.updates = (current,)
    potential = f"&{len(builder.updates)}"
    if "v_leak" in values:
        change = step("Add", step("Sub", given("v_leak"), potential), step("Mul", current, given("r")))
        potential = relaxed(potential, change, "tau" if "tau" in values else "tau_mem")
    else:
        potential = step("Add", potential, step("Mul", current, parameter("r", dt * values["r"])))
    result = potential
    if node.kind in FIRING:
        result = step("Greater", potential, given("v_threshold"))
        potential = step("Where", result, given("v_reset"), potential)
    builder.updates = (*builder.updates, potential)
    return result


def _delay(builder: TaskBuilder, node: Node, parameter: _Parameter) -> str:
    """Adds a delay line. State variable i is the input of i + 1 timesteps ago."""
    shortest, *others = (int(steps) for steps in np.unique(node.values["delay"]))
    history = (builder.result, *(f"&{word}" for word in range(max(shortest, *others, 0))))
    builder.updates, result = history[:-1], history[shortest]
    own = builder.operand(parameter("delay", node.values["delay"])) if others else ""
    for steps in others:
        chosen = builder.step("Equal", own, parameter("delay", np.array(steps)))
        result = builder.step("Where", chosen, history[steps], result)
    return result
