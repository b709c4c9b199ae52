"""A whole machine: one grid of identical cores, in which core `y * width + x` sits at `[x, y]`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from simulator.chip.dead_links import check_dead_links
from simulator.chip.fields import FieldError, Hertz, Name, Section, listed
from simulator.chip.formats import lowest_format
from simulator.chip.network import Network, physical_network
from simulator.chip.order import core_order
from simulator.chip.parts import Core, Dram, Empty, Energy, Faults, Level, Noc, Precision
from simulator.chip.wiring import LinkKind, block_size, wire_levels
from simulator.errors import StmapError

MAX_CORES = 8192
MAX_LEVELS = 16

_LINK_NAMES = {
    LinkKind.LINK: "the link from {} to {}",
    LinkKind.BUS: "the bus at {}",
    LinkKind.OFF_BUS: "the bus at {}",
    LinkKind.TO_SWITCH: "the link from {} to its switch",
    LinkKind.FROM_SWITCH: "the link to {} from its switch",
    LinkKind.PORT_OUT: "the port out of {}",
    LinkKind.PORT_IN: "the port into {}",
    LinkKind.ISSUER: "the packet issuer of {}",
}


class Chip(Section):
    """Sizes are in bytes, times in cycles, bandwidths in bytes per cycle, energies in pJ and the clock in Hz."""

    name: Name
    clock: Hertz
    precision: Precision
    core: Core
    levels: Annotated[tuple[Level, ...], BeforeValidator(listed)]
    dram: Dram
    energy: Energy
    noc: Noc = Field(default_factory=Noc)
    faults: Faults = Field(default_factory=Faults)

    @property
    def has_dram(self) -> bool:
        return self.dram.capacity > 0

    @cached_property
    def width(self) -> int:
        return prod(level.grid[0] for level in self.levels)

    @cached_property
    def height(self) -> int:
        return prod(level.grid[1] for level in self.levels)

    @cached_property
    def cores(self) -> int:
        """How many positions there are, with those that are empty or whose core is dead."""
        return self.width * self.height

    def position(self, core: int) -> tuple[int, int]:
        if not 0 <= core < self.cores:
            raise StmapError(f"{self.name} has no core {core}; choose from 0 to {self.cores - 1}")
        return core % self.width, core // self.width

    def core_at(self, x: int, y: int) -> int:
        if not (0 <= x < self.width and 0 <= y < self.height):
            remedy = f"choose from [0, 0] to [{self.width - 1}, {self.height - 1}]"
            raise StmapError(f"[{x}, {y}] is outside the {self.width}×{self.height} grid of {self.name}; {remedy}")
        return y * self.width + x

    @cached_property
    def ports(self) -> tuple[int, ...]:
        """The cores with a port, each once, in the order written; an edge runs towards greater x or y."""
        edges = {
            "west": range(0, self.cores, self.width),
            "east": range(self.width - 1, self.cores, self.width),
            "north": range(self.width),
            "south": range(self.cores - self.width, self.cores),
        }
        groups = (edges[p] if isinstance(p, str) else [self.core_at(*p)] for p in dict.fromkeys(self.dram.ports))
        return tuple(dict.fromkeys(core for group in groups for core in group))

    @cached_property
    def empty(self) -> frozenset[int]:
        """The positions that hold a router and no core."""
        found: set[int] = set()
        for number, level in enumerate(self.levels):
            if level.empty:
                width, height = block_size(self.levels[: number + 1])
                columns, rows, at = set(level.empty.columns), set(level.empty.rows), set(level.empty.at)
                in_block = ((x % width, y % height) for x, y in map(self.position, range(self.cores)))
                found.update(core for core, (x, y) in enumerate(in_block) if x in columns or y in rows or (x, y) in at)
        return frozenset(found)

    @cached_property
    def cores_per_chip(self) -> int:
        """In the fullest block of the first level, dead ones included."""
        width, height = self.levels[0].grid
        positions = (self.position(core) for core in range(self.cores) if core not in self.empty)
        return max(Counter((x // width, y // height) for x, y in positions).values())

    @cached_property
    def live_cores(self) -> tuple[int, ...]:
        """The cores that work, in the default order of binding, which keeps consecutive ones close together."""
        absent = self.empty.union(self.core_at(*at) for at in self.faults.cores)
        # The walk leaves out a chip's empty columns and rows, so that they do not distort its blocks.
        first, (width, height) = self.levels[0].empty or Empty(), self.levels[0].grid
        columns = [x for x in range(self.width) if x % width not in first.columns]
        rows = [y for y in range(self.height) if y % height not in first.rows]
        grids = [(width - len(first.columns), height - len(first.rows)), *(level.grid for level in self.levels[1:])]
        order = (self.core_at(columns[x], rows[y]) for x, y in core_order(grids))
        return tuple(core for core in order if core not in absent)

    @cached_property
    def network(self) -> Network:
        is_empty = np.array([core in self.empty for core in range(self.cores)])
        wiring = wire_levels(self.levels).without(self._dead_links())
        return physical_network(self.levels, wiring, self.noc, is_empty, self.ports)

    def link_ends(self, link: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """The positions that a link leaves and enters. A port, and a link of a bus or a switch, has its own twice."""
        network = self.network
        tail, head = network.place[[network.tail[link], network.head[link]]].tolist()
        if network.kind[link] != LinkKind.LINK:
            tail = head = head if network.kind[link] in (LinkKind.OFF_BUS, LinkKind.FROM_SWITCH) else tail
        return self.position(tail), self.position(head)

    def link_name(self, link: int) -> str:
        network = self.network
        name = _LINK_NAMES[LinkKind(network.kind[link])].format(*map(list, self.link_ends(link)))
        is_shared = np.count_nonzero(network.resource == link) > 1
        return name if network.networks == 1 or is_shared else f"{name} on network {network.network[link]}"

    def to_data(self) -> dict[str, Any]:
        """Plain data, in the form of a chip file, from which `chip_from_data` makes an equal chip."""
        stated = self.model_dump(mode="json", exclude_defaults=True)
        return {"format": lowest_format(stated), **stated, "faults": self.faults.model_dump(mode="json")}

    def __getstate__(self) -> dict[Any, Any]:
        return {**super().__getstate__(), "__dict__": self._fields()}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A checked copy. Pydantic's own would carry over the old chip's cached grid and routes."""
        return self.model_validate({**self._fields(), **(update or {})})

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

    def _dead_links(self) -> list[tuple[int, int]]:
        return [(self.core_at(*a), self.core_at(*b)) for a, b in self.faults.links]

    @field_validator("clock")
    @classmethod
    def _share_clock(cls, clock: float, info: ValidationInfo) -> float:
        if info.context is not None:
            info.context["clock"] = clock  # later fields turn seconds into cycles with it
        return clock

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_size()
        self._check_positions()
        self._check_buffers()
        self._check_levels()
        self._check_dead_cores()
        if self.faults.links:
            check_dead_links(wire_levels(self.levels), self._dead_links(), self.width)
        return self

    def _check_size(self) -> None:
        if not self.levels:
            raise FieldError("is empty; give at least the grid of cores", "levels")
        if len(self.levels) > MAX_LEVELS:
            raise FieldError(f"{len(self.levels)} levels are over the limit of {MAX_LEVELS}; merge some", "levels")
        if self.cores > MAX_CORES:
            largest = max(range(len(self.levels)), key=lambda i: prod(self.levels[i].grid))
            problem = f"{self.width:,}×{self.height:,} cores are over the limit of {MAX_CORES:,}; use a smaller grid"
            raise FieldError(problem, "levels", largest, "grid")

    def _check_buffers(self) -> None:
        types = {
            "input": self.precision.activation,
            "weight": self.precision.weight,
            "output": self.precision.accumulator,
        }
        for number, buffer in enumerate(self.core.buffers):
            need = min(sum(types[name].nbytes(step[name]) for name in buffer.holds) for step in self.core.array_steps())
            if buffer.size < need:
                problem = f"buffer {buffer.name!r} has {buffer.size:,} bytes, and one step of the array needs {need:,}"
                raise FieldError(f"{problem}; make it that large, or remove it", "core", "buffers", number, "size")

    def _check_positions(self) -> None:
        positions = {
            ("dram", "ports"): [port for port in self.dram.ports if not isinstance(port, str)],
            ("faults", "cores"): list(self.faults.cores),
            ("faults", "links"): [end for link in self.faults.links for end in link],
        }
        for path, places in positions.items():
            try:
                for place in places:
                    self.core_at(*place)
            except StmapError as error:
                raise FieldError(str(error), *path) from None

    def _check_levels(self) -> None:
        if self.levels[0].links_at:
            remedy = "give it on the level that joins chips, as in levels.1.links_at"
            raise FieldError(f"the first level joins single positions; {remedy}", "levels", 0, "links_at")
        for number, level in enumerate(self.levels):
            _check_inside(level.links_at, self.levels[:number], "levels", number, "links_at")
            if empty := level.empty:
                stated = [*empty.at, *((x, 0) for x in empty.columns), *((0, y) for y in empty.rows)]
                _check_inside(stated, self.levels[: number + 1], "levels", number, "empty")
        if len(self.empty) == self.cores:
            last = max(number for number, level in enumerate(self.levels) if level.empty)
            raise FieldError("every position is empty; leave at least one core", "levels", last, "empty")

    def _check_dead_cores(self) -> None:
        for at in self.faults.cores:
            if self.core_at(*at) in self.empty:
                raise FieldError(f"{list(at)} is an empty position; name a core", "faults", "cores")
        if (dead := len(self.faults.cores)) == self.cores - len(self.empty):
            raise FieldError(f"all {dead} cores are dead; leave at least one alive", "faults", "cores")


def _check_inside(positions: Iterable[tuple[int, int]], levels: Sequence[Level], *path: str | int) -> None:
    """Refuses a position outside one block of the last of these levels."""
    width, height = block_size(levels)
    for x, y in positions:
        if x >= width or y >= height:
            problem = f"[{x}, {y}] is outside the {width}×{height} block of the level {levels[-1].name!r}"
            raise FieldError(f"{problem}; choose from [0, 0] to [{width - 1}, {height - 1}]", *path)
