"""A whole machine: one grid of identical cores, in which core `y * width + x` sits at `[x, y]`."""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from simulator.chip.fields import FieldError, Hertz, Name, Section, listed
from simulator.chip.formats import lowest_format
from simulator.chip.network import Network, physical_network
from simulator.chip.order import core_order
from simulator.chip.parts import Core, Dram, Energy, Faults, Level, Precision
from simulator.chip.wiring import Wiring
from simulator.errors import StmapError

MAX_CORES = 8192
MAX_LEVELS = 16


class Chip(Section):
    """Sizes are in bytes, times in cycles, bandwidths in bytes per cycle, energies in pJ and the clock in Hz."""

    name: Name
    clock: Hertz
    precision: Precision
    core: Core
    levels: Annotated[tuple[Level, ...], BeforeValidator(listed)]
    dram: Dram
    energy: Energy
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
        """How many there are, dead ones included."""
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
    def live_cores(self) -> tuple[int, ...]:
        """The cores that work, in the default order of binding, which keeps consecutive ones close together."""
        dead = set(self.faults.cores)
        order = core_order([level.grid for level in self.levels])
        return tuple(self.core_at(x, y) for x, y in order if (x, y) not in dead)

    @cached_property
    def network(self) -> Network:
        return physical_network(self.levels, self._dead_links(), self.ports)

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
        if len(self.faults.cores) == self.cores:
            raise FieldError(f"all {self.cores} cores are dead; leave at least one alive", "faults", "cores")
        if self.faults.links:
            self._check_dead_links()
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

    def _check_dead_links(self) -> None:
        import networkx as nx  # slow to import, and most chips have no dead link

        wiring = Wiring.grid(Wiring.along(self.levels, 0), Wiring.along(self.levels, 1))
        graph: nx.Graph[int] = nx.Graph(zip(wiring.tail.tolist(), wiring.head.tolist(), strict=True))
        dead = dict(zip(self._dead_links(), self.faults.links, strict=True))
        for cores, (a, b) in dead.items():
            if not graph.has_edge(*cores):
                raise FieldError(f"no link joins {list(a)} and {list(b)}; name two neighbours", "faults", "links")
        graph.remove_edges_from(dead)
        island = min(nx.connected_components(graph), key=len)
        if len(island) < self.cores:
            a, b = next(ends for (tail, head), ends in dead.items() if (tail in island) != (head in island))
            lost = f"{len(island)} of {self.cores} cores, from {list(self.position(min(island)))} on"
            remedy = f"restore a link, such as the one between {list(a)} and {list(b)}"
            problem = f"the dead links cut the network: {lost}, cannot reach the rest; {remedy}"
            raise FieldError(problem, "faults", "links")
