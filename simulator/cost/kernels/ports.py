"""Stripes transfers over the ports of a memory, and routes the stripes."""

from simulator.cost.kernels.arrays import ChipArrays
from simulator.cost.kernels.core_model import CORE_RESOURCES, SRAM_READS
from simulator.cost.kernels.routing import NO_CORE, first_core, issue, multicast, send
from simulator.jit import Floats, Ints, helper


@helper
def stripe(chip: ChipArrays, memory: int, size: int, times: int, port_bytes: Ints) -> None:
    """Adds a transfer that is made so many times to the bytes at each port of a memory."""
    ports, before = chip.memories[memory].ports, 0
    for port in range(ports if times else 0):
        upto = size * (port + 1) // ports
        port_bytes[port] += (upto - before) * times
        before = upto


@helper
def write_stripes(chip: ChipArrays, memory: int, port_bytes: Ints, core: int, loads: Floats) -> float:
    """Routes and clears the bytes that a core has for each port. Returns the longest latency."""
    longest = 0.0
    for port in range(chip.memories[memory].ports):
        size = float(port_bytes[port])
        if size:
            port_bytes[port] = 0
            loads[chip.first_memory + memory] += size
            longest = max(longest, send(chip, core, chip.port_nodes[memory, port], size, loads))
    return float(longest + chip.memories[memory].latency)


@helper
def read_stripes(
    chip: ChipArrays, memory: int, port_bytes: Ints, packets: float, cores: Ints, loads: Floats, seen: Floats
) -> float:
    """Routes and clears the bytes that each port has for all of `cores`. Returns the longest latency.

    The first of the cores issues the packets, and relays them to the others if a memory cannot multicast.
    """
    first = first_core(cores, NO_CORE)
    relays = chip.packets.relay and first_core(cores, first) != NO_CORE
    longest = total = 0.0
    for port in range(chip.memories[memory].ports):
        size = float(port_bytes[port])
        if size:
            port_bytes[port] = 0
            total += size
            node = chip.port_nodes[memory, port]
            route = send(chip, node, first, size, loads) if relays else multicast(chip, node, cores, size, loads, seen)
            longest = max(longest, route)
    loads[chip.first_memory + memory] += total
    issue(chip, first, packets * chip.packets.issue_cycles, loads)
    if relays:
        issue(chip, first, total * chip.packets.relay_cycles, loads)
        loads[first * CORE_RESOURCES + SRAM_READS] += total
        longest += multicast(chip, first, cores, total, loads, seen)
    return float(longest + chip.memories[memory].latency)
