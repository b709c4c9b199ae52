"""The flat forms in which chips, tasks and pieces reach the kernels, and in which results leave them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.jit import Floats, Ints


class Fabric(NamedTuple):
    """A network, and the figures of the cores on it."""

    last_link: NDArray[np.int32]  # [source, destination]
    links: Ints  # [link, (TAIL, MULTICAST)]
    rates: Floats  # [(CYCLES_PER_BYTE, LATENCY, HOPS, ENERGY), link]
    ports: Ints
    dram_cycles_per_byte: float
    has_latency: bool
    overlap: bool
    alignment: int
    lanes: int
    accumulator_bits: int


TAIL, MULTICAST = range(2)
CYCLES_PER_BYTE, LATENCY, HOPS, ENERGY = range(4)


class Access(NamedTuple):
    """How a task touches one tensor. Loop 0 is the batch, and so is axis 0."""

    program: Ints  # see regions.py
    axes: int
    loops: int  # a bit for each loop that the region depends on
    tiled_by: int  # a bit for each loop whose tiles count; the epilogue sees the output loops only
    bits: int
    owners_only: bool


class Pieces(NamedTuple):
    boxes: Ints  # [band, piece, loop, (start, stop)], for the first step
    facts: Ints  # [piece, (CORE, OWNER, SPARE)]


CORE, OWNER, SPARE = range(3)


class Holders(NamedTuple):
    """Which piece holds each cell of a kept tensor: the sum of the cell's offsets along all axes."""

    edges: Ints  # [band, axis, cell]; a single band if the tensor outlives its bands
    offsets: Ints  # [axis, cell]
    cells: Ints  # [axis]
    cores: Ints  # [piece]


class Arithmetic(NamedTuple):
    """What a task computes."""

    work: Ints  # [loop, position]: the points before each position; empty if each position is one point
    operands: Ints  # [operand, (LOOPS, BITS, LATE)]
    output_loops: int
    output_bits: int
    macs_per_point: int
    ops_per_point: int
    ops_per_output: int
    activity: float  # the share of its products that spikes set off
    pace: float  # the share that takes time and reads its operands: less than 1 on an event-driven core only


LOOPS, BITS, LATE = range(3)

# A flow is a vector: these figures, then the bytes on each link, then the buffer that each core needs.
DRAM_BYTES, ROUTE_CYCLES, PEAK_CYCLES, SRAM_WRITTEN, SRAM_READ, LOCAL_BYTES, OPERAND_BYTES = range(7)
FLOW_FIGURES = 7

# The work of a leaf is a matrix, with these rows and a column for each core.
ARRAY, VECTOR, MACS, OPS, READS, WRITES, OUTPUT_TILE, PARTIAL_SUMS, OUTPUT_RUN = range(9)
WORK_ROWS = 9
