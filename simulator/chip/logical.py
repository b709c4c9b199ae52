"""The network for cores that have no position yet: a star, in which any two are the mean distance apart."""

from functools import lru_cache

import numpy as np

from simulator.chip.chip import Chip
from simulator.chip.network import Network

_PAIRS_AT_ONCE = 1 << 15


def logical_network(chip: Chip, cores: int) -> Network:
    """Nodes 0 to `cores` − 1, round a hub that is node `cores` and the only port.

    Link i runs from core i to the hub, and link `cores` + i back. Each stands for half of a mean route.
    """
    hops, latency, energy = _mean_route(chip)
    first, links = chip.levels[0], 2 * cores
    links_leaving = max(len(chip.network.tail) / chip.cores, 1.0)  # a lone core has none
    spokes, hub = np.arange(cores), np.full(cores, cores)
    last_link = np.empty((cores + 1, cores + 1), dtype=np.int32)
    last_link[:, :cores] = cores + spokes
    last_link[:cores, cores] = spokes
    np.fill_diagonal(last_link, -1)
    return Network(
        tail=np.concatenate([spokes, hub]),
        head=np.concatenate([hub, spokes]),
        level=np.zeros(links, dtype=np.int64),
        bandwidth=np.full(links, first.bandwidth * links_leaving),
        latency=np.full(links, latency / 2),
        energy=np.full(links, energy / 2),
        hops=np.full(links, hops / 2),
        multicast=np.full(links, first.multicast),
        ports=np.array([cores], dtype=np.int64),
        last_link=last_link,
    )


@lru_cache(maxsize=4)
def _mean_route(chip: Chip) -> tuple[float, float, float]:
    """Hops, latency and energy, over all ordered pairs of distinct cores."""
    network, cores = chip.network, chip.cores
    if cores == 1:
        return 0.0, 0.0, 0.0
    uses = np.zeros(len(network.tail))
    for sources in np.array_split(np.arange(cores), -(-cores * cores // _PAIRS_AT_ONCE)):
        entering = network.last_link[sources].ravel()
        # A link carries one route for each node in the subtree below it. Each round doubles the depth counted;
        # the extra cell at the end stands for whatever lies above a source.
        beyond = len(entering)
        parents = network.tail[entering] + np.repeat(np.arange(len(sources)) * cores, cores)
        ancestors = np.append(np.where(entering < 0, beyond, parents), beyond)
        subtree = np.append(np.ones(beyond), 0.0)
        while ancestors.min() < beyond:
            subtree += np.bincount(ancestors, subtree)
            ancestors = ancestors[ancestors]
        uses += np.bincount(entering + 1, subtree[:-1], len(uses) + 1)[1:]
    pairs = cores * (cores - 1)
    hops, latency, energy = (float((uses * x).sum()) / pairs for x in (network.hops, network.latency, network.energy))
    return hops, latency, energy
