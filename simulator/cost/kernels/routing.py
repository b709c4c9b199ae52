"""Puts bytes on the links of routes and multicast trees."""

import numpy as np

from simulator.cost.kernels.arrays import NO_ISSUERS, ChipArrays
from simulator.jit import Floats, Ints, helper

NO_CORE = -1
_TREE, _LATENCY = range(2)
_ROUNDING = 1e-6


@helper
def send(chip: ChipArrays, source: int, node: int, size: float, loads: Floats) -> float:
    """Loads the links from `source` to `node`, and returns the route's latency."""
    latency = 0.0
    while node != source:
        link = chip.links[chip.last_link[source, node]]
        loads[link.resource] += size
        latency += link.latency
        node = link.tail
    return latency


@helper
def multicast(chip: ChipArrays, source: int, cores: Ints, size: float, loads: Floats, seen: Floats) -> float:
    """Sends the same bytes to all of `cores`, and returns the latency of the longest route.

    Each destination is walked back until it meets the tree so far. `seen` marks the nodes of the tree with its
    number, which the last entry counts, so that the marks never need clearing. It has their latencies too.
    """
    if len(cores) == 1:
        return send(chip, source, cores[0], size, loads)
    seen[-1, _TREE] += 1
    tree = seen[source, _TREE] = seen[-1, _TREE]
    longest = seen[source, _LATENCY] = 0.0
    for core in cores:
        node, branch = core, 0.0
        while seen[node, _TREE] != tree:
            seen[node, _TREE] = tree
            link = chip.links[chip.last_link[source, node]]
            if not link.multicast:  # what crosses it comes all the way from the source, as a copy of its own
                seen[node, _LATENCY] = send(chip, source, node, size, loads)
                break
            loads[link.resource] += size
            branch += link.latency
            node = link.tail
        if chip.has_latency:
            latency = seen[node, _LATENCY] + branch
            if latency > longest - _ROUNDING:  # summed again as `send` does, so that equal routes give equal figures
                longest = max(longest, send(chip, source, core, 0.0, loads))
            while core != node:
                link = chip.links[chip.last_link[source, core]]
                seen[core, _LATENCY] = latency
                latency -= link.latency
                core = link.tail
    return longest


@helper
def count_packets(chip: ChipArrays, size: int) -> float:
    return float(max(np.ceil(size / chip.packets.size), 1.0)) if size else 0.0


@helper
def first_core(cores: Ints, besides: int) -> int:
    """The one with the lowest number, or NO_CORE."""
    first = NO_CORE
    for core in cores:
        if core != besides and (first == NO_CORE or core < first):
            first = core
    return first


@helper
def issue(chip: ChipArrays, core: int, cycles: float, loads: Floats) -> None:
    if chip.packets.first_issuer != NO_ISSUERS and core != NO_CORE:
        loads[chip.packets.first_issuer + core] += cycles


@helper
def busiest_cycles(chip: ChipArrays, loads: Floats, first: int, stop: int, step: int) -> float:
    """The time that the busiest of a range of resources takes."""
    cycles = 0.0
    for resource in range(first, stop, step):
        cycles = max(cycles, loads[resource] * chip.cycles_per_unit[resource])
    return cycles


@helper
def transfer_cycles(chip: ChipArrays, loads: Floats) -> float:
    return busiest_cycles(chip, loads, chip.first_link, len(loads), 1)
