"""The static time of transfers that are all ready at once: the busiest resource's, and then the longest route's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.chip import Chip, Flow, Network
from simulator.cost.kernels.flows import flow_loads
from simulator.cost.metrics import whole_cycles
from simulator.cost.resources import ResourceTable


class FlowCost(NamedTuple):
    latency_cycles: int
    byte_hops: int
    busiest_link: int | None  # None if nothing is busy


def flow_cost(chip: Chip, network: Network, flows: Sequence[Flow]) -> FlowCost:
    table = ResourceTable(chip, network)
    loads = np.zeros(table.size)
    route_cycles = flow_loads(table.arrays, np.array(flows, np.int64).reshape(-1, len(Flow._fields)), loads)
    cycles = table.cycles(loads)[table.link.name]
    return FlowCost(
        latency_cycles=whole_cycles(cycles.max(initial=0) + route_cycles),
        byte_hops=round(float(loads @ table.arrays.hops_per_unit)),
        busiest_link=int(cycles.argmax()) if cycles.any() else None,
    )
