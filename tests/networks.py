"""Chips with every kind of network."""

from pathlib import Path

from hypothesis import strategies as st

from simulator import load_chip

DATA = Path(__file__).parent / "data"
TOPOLOGIES = ["mesh", "torus", "one_way_tori", "ring", "bus", "crossbar"]


def level(name, grid, topology, **more):
    figures = {"bandwidth": "4 B/cycle", "latency": 1, "energy": "1 pJ/B", "multicast": True}
    return {"name": name, "grid": grid, "topology": topology, **figures, **more}


@st.composite
def networked_chips(draw):
    """One or two levels of any topology, with or without empty positions, ports, packets and stated links."""

    def any_level(name, grid):
        figures = {"latency": draw(st.sampled_from([0, 2])), "multicast": draw(st.booleans())}
        return level(name, grid, draw(st.sampled_from(TOPOLOGIES)), **figures)

    chips = draw(st.sampled_from([(1, 1), (2, 1), (1, 3), (2, 2)]))
    width, height = draw(st.sampled_from([(4, 4), (5, 3)] if chips == (1, 1) else [(3, 2), (2, 3)]))
    positions = st.tuples(st.integers(0, width - 1), st.integers(0, height - 1))
    levels = [any_level("core", (width, height)) | {"empty": draw(st.lists(positions, max_size=2))}]
    if chips != (1, 1):
        links_at = draw(st.lists(positions, max_size=2))
        levels.append(any_level("chip", chips) | {"bandwidth": "2 B/cycle", "links_at": links_at})
    figures = {"port_bandwidth": "4 B/cycle", "memory_port_bandwidth": "2 B/cycle", "port_latency": 3}
    figures |= {"packet_size": 16, "packet_issue": 7, "relay": True}
    noc = {name: value for name, value in figures.items() if draw(st.booleans())}
    ports = draw(st.lists(positions, min_size=1, max_size=3))
    changes = {"levels": levels, "noc": noc, "dram.ports": ports, "core.overlap": draw(st.booleans())}
    return load_chip(DATA / "pair.yaml", changes)
