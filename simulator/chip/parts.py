"""The sections of a chip description, in normalised units."""

from functools import cached_property
from math import prod
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, model_validator

from simulator.chip import fields
from simulator.chip.fields import FieldError, Position, Section, keyword, listed
from simulator.chip.units import shown

MAX_AXES = 8
MAX_CELLS = 1 << 32

Edge = Literal["west", "east", "north", "south"]
Topology = Literal["mesh", "torus"]
Link = tuple[Position, Position]

_LOOPS = tuple("ngkczyxtrs")


def _loops(value: object) -> tuple[str, ...]:
    if not (names := listed(value)):
        raise FieldError("names no loop; give those that the axis may unroll, as in [c, k]")
    return tuple(dict.fromkeys(keyword(name, _LOOPS, "a loop") for name in names))


def _port(value: object) -> object:
    return keyword(value, get_args(Edge), "an edge") if isinstance(value, str) else fields.position(value)


def _link(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2 or not all(isinstance(e, list | tuple) for e in value):
        raise FieldError(f"{shown(value)} is not a link; list the two ends of each, as in [[[0, 0], [1, 0]]]")
    return sorted(map(fields.position, value))


_AS_A_SET = AfterValidator(lambda items: tuple(sorted(set(items))))


class Precision(Section):
    activation: fields.ElementType
    weight: fields.ElementType
    accumulator: fields.ElementType


class Axis(Section):
    """One axis of the MAC array, and the loops that it may unroll."""

    size: fields.Count
    over: Annotated[tuple[str, ...], BeforeValidator(_loops)]


class Crossbar(Section):
    """The arrays of one core whose cells hold weights. Inputs drive the rows, and each column sums one output."""

    arrays: fields.Count
    rows: fields.Count
    columns: fields.Count
    cycles: fields.Count  # of one product of a vector with the cells, conversions included

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        if (cells := self.arrays * self.rows * self.columns) > MAX_CELLS:
            raise FieldError(f"{cells:,} cells are over the limit of {MAX_CELLS:,}; check the sizes")
        return self


class Core(Section):
    sram: fields.Size
    alignment: fields.Size
    array: Annotated[tuple[Axis, ...], BeforeValidator(listed)]
    vector_lanes: fields.Count
    overlap: fields.Flag
    crossbar: Crossbar | None = None
    neurons: fields.Count | None = None  # the most whose state it can hold
    event_driven: fields.Flag = False  # it spends no time on a spike that does not come

    @cached_property
    def peak_macs(self) -> float:
        """In one cycle, on the widest of its units."""
        cells = self.crossbar
        in_cells = cells.arrays * cells.rows * cells.columns / cells.cycles if cells else 0
        return max(prod(axis.size for axis in self.array), self.vector_lanes, in_cells)

    @model_validator(mode="after")
    def _check_array(self) -> Self:
        if len(self.array) > MAX_AXES:
            raise FieldError(f"{len(self.array)} axes are over the limit of {MAX_AXES}; merge some", "array")
        if (cells := prod(axis.size for axis in self.array)) > MAX_CELLS:
            raise FieldError(f"{cells:,} cells are over the limit of {MAX_CELLS:,}; check the sizes", "array")
        return self


class Level(Section):
    """A grid of cores, or of blocks of the level before, and the figures of one link between two of them."""

    name: fields.Name
    grid: fields.Grid
    topology: Annotated[Topology, BeforeValidator(lambda value: keyword(value, get_args(Topology), "a topology"))]
    bandwidth: fields.BytesPerCycle
    latency: fields.Cycles
    energy: fields.PicojoulesPerByte
    multicast: fields.Flag


class Dram(Section):
    capacity: fields.SizeOrZero
    bandwidth: fields.BytesPerCycle
    energy: fields.PicojoulesPerByte
    ports: Annotated[tuple[Annotated[Edge | tuple[int, int], BeforeValidator(_port)], ...], BeforeValidator(listed)]

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        if not self.ports:
            raise FieldError("inputs and outputs need a port, even without DRAM; give one, as in [west]", "ports")
        return self


class Energy(Section):
    mac: fields.Picojoules
    vector: fields.Picojoules
    sram_read: fields.PicojoulesPerByte
    sram_write: fields.PicojoulesPerByte
    static: fields.Watts  # per core
    neuron: fields.Picojoules = 0.0  # of one update, beside its vector operations
    spike: fields.Picojoules = 0.0  # of firing one, beside its traffic


class Faults(Section):
    """Dead cores, whose routers still forward, and links that are dead in both directions."""

    cores: Annotated[tuple[Position, ...], BeforeValidator(listed), _AS_A_SET] = ()
    links: Annotated[tuple[Annotated[Link, BeforeValidator(_link)], ...], BeforeValidator(listed), _AS_A_SET] = ()
