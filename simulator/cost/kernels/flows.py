"""The loads of transfers that belong to no task."""

from simulator.cost.kernels.arrays import ChipArrays
from simulator.cost.kernels.routing import count_packets, send
from simulator.jit import Floats, Ints, kernel


@kernel
def flow_loads(chip: ChipArrays, flows: Ints, loads: Floats) -> float:
    """Adds the loads of rows with the fields of `Flow`, and returns the latency of the longest route."""
    longest = 0.0
    for row in range(len(flows)):
        source, node, issuer, size = flows[row, 0], flows[row, 1], flows[row, 2], flows[row, 3]
        longest = max(longest, send(chip, source, node, float(size), loads))
        if issuer >= 0:
            loads[chip.first_link + issuer] += count_packets(chip, size) * chip.packets.issue_cycles
    return longest
