"""The constants of the formulas: the cost of a cycle, a picojoule and a byte-hop, and the network's averages."""

from statistics import fmean
from typing import NamedTuple

from simulator.chip import Chip
from simulator.cost import Figures

PRELOAD_EXPOSED = 0.6  # the share of the time to fetch held weights that compute does not hide
_ROUTES_SAMPLED = 12


class ObjectiveWeights(NamedTuple):
    """The objective as a linear cost for each unit, scaled so that a whole mapping costs about 1."""

    cycle: float
    picojoule: float
    hop: float

    def of_leaf(self, figures: Figures, chip: Chip) -> float:
        cycles = figures.cycles + PRELOAD_EXPOSED * figures.preload_bytes / chip.dram.bandwidth
        return self.cycle * cycles + self.picojoule * figures.energy_pj + self.hop * figures.byte_hops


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
