"""The constants of the formulas: the cost of a cycle, a picojoule and a byte-hop, and the network's averages."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from simulator.chip import Chip
from simulator.cost.kernels import rows
from simulator.cost.model import energy_terms
from simulator.jit import Floats

PRELOAD_EXPOSED = 0.6  # the share of the time to fetch held weights that compute does not hide
_ROUTES_SAMPLED = 12


class ObjectiveWeights(NamedTuple):
    """The objective as a linear cost for each unit, scaled so that a whole mapping costs about 1."""

    cycle: float
    picojoule: float
    hop: float


def row_rates(chip: Chip, objective: ObjectiveWeights) -> Floats:
    """The cost of one unit of each figure in a row of the simulator's ledger."""
    energies = [sum(energy_terms(chip, unit, 0).values()) for unit in np.eye(rows.FIGURES).tolist()]
    rates: Floats = objective.picojoule * np.array(energies)
    rates[rows.CYCLES] += objective.cycle
    rates[rows.BYTE_HOPS] += objective.hop
    rates[rows.PRELOAD_BYTES] += objective.cycle * PRELOAD_EXPOSED / chip.dram.bandwidth
    return rates


class NetworkAverages(NamedTuple):
    port_hops: float  # from a DRAM port to a core, on average
    hop_energy: float
    hop_cycles: float
    link_bandwidth: float

    @staticmethod
    def of(chip: Chip) -> "NetworkAverages":
        network = chip.network
        if not len(network.tail):
            return NetworkAverages(0.0, 0.0, 0.0, float("inf"))
        ports, cores = (nodes[:: len(nodes) // _ROUTES_SAMPLED + 1] for nodes in (chip.ports, chip.live_cores))
        hops = fmean(len(network.route(port, core)) for port in ports for core in cores)
        bandwidth = 1 / float((1 / network.bandwidth).mean())
        return NetworkAverages(hops, float(network.energy.mean()), float(network.latency.mean()), bandwidth)
