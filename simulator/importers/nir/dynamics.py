"""What each node does to an element in one timestep, as steps of a draft. Neurons advance by forward Euler."""

from collections.abc import Callable
from math import prod

import numpy as np

from simulator.graph.view import Array, View
from simulator.importers.nir.drafts import REAL, Draft, Store
from simulator.importers.nir.nodes import Node
from simulator.importers.nir.reading import FIRING, NEURONS

_Parameter = Callable[[str, Array], View]


def join(draft: Draft, node: Node, dt: float, store: Store) -> None:
    """Applies the pointwise part of a node to the draft's result."""

    def parameter(name: str, values: Array) -> View:
        """One that all elements share is an immediate."""
        if values.size == 1:
            return View(node.shape, REAL, (), float(values.item()))
        return store(name, values).broadcast(node.shape)

    x, values = draft.result, node.values
    if node.kind in NEURONS:
        x = _neuron(draft, node, dt, parameter)
    elif node.kind == "Delay":
        x = _delay(draft, node, parameter)
    elif node.kind == "Threshold":
        x = draft.step("Greater", x, parameter("threshold", values["threshold"]))
    elif node.kind == "Scale":
        x = draft.step("Mul", x, parameter("scale", values["scale"]))
    elif node.kind == "AvgPool2d":
        x = draft.step("Div", x, parameter("taps", np.array(prod(slide.taps for slide in node.slides))))
    elif "bias" in values:
        x = draft.step("Add", x, parameter("bias", values["bias"]))
    draft.result, draft.shape = x, node.shape
    draft.neurons, draft.fires = node.kind in NEURONS, draft.fires or node.kind in FIRING


def _neuron(draft: Draft, node: Node, dt: float, parameter: _Parameter) -> str:
    """Its state is the synaptic current, if it has one, and then the membrane potential."""
    step, values, current = draft.step, node.values, draft.result

    def given(name: str) -> View:
        return parameter(name, values[name])

    def relaxed(state: str, change: str, tau: str) -> str:
        return step("Add", state, step("Mul", change, parameter(tau, dt / values[tau])))

    if "tau_syn" in values:
        current = relaxed("&0", step("Sub", step("Mul", current, given("w_in")), "&0"), "tau_syn")
        draft.updates = (current,)
    potential = f"&{len(draft.updates)}"
    if "v_leak" in values:
        change = step("Add", step("Sub", given("v_leak"), potential), step("Mul", current, given("r")))
        potential = relaxed(potential, change, "tau" if "tau" in values else "tau_mem")
    else:
        potential = step("Add", potential, step("Mul", current, parameter("r", dt * values["r"])))
    result = potential
    if node.kind in FIRING:
        result = step("Greater", potential, given("v_threshold"))
        potential = step("Where", result, given("v_reset"), potential)
    draft.updates = (*draft.updates, potential)
    return result


def _delay(draft: Draft, node: Node, parameter: _Parameter) -> str:
    """Word i of the state is the input of i + 1 timesteps ago."""
    shortest, *others = (int(steps) for steps in np.unique(node.values["delay"]))
    history = (draft.result, *(f"&{word}" for word in range(max(shortest, *others, 0))))
    draft.updates, result = history[:-1], history[shortest]
    own = draft.operand(parameter("delay", node.values["delay"])) if others else ""
    for steps in others:
        chosen = draft.step("Equal", own, parameter("delay", np.array(steps)))
        result = draft.step("Where", chosen, history[steps], result)
    return result
