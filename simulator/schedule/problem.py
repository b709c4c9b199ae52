"""What a mapping is for: a graph, a chip and a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from simulator.chip import Chip
from simulator.errors import StmapError
from simulator.graph import Graph, Operand, Role, Task
from simulator.schedule.crossbars import Cells, find_cells
from simulator.schedule.precision import tensor_types
from simulator.schedule.products import Product, find_product
from simulator.tensor import DType

MAX_BATCH = 65_536


@dataclass(frozen=True, eq=False)
class Problem:
    graph: Graph
    chip: Chip
    batch: int = 1
    warm: bool = False  # pinned weights are already in place when the run starts
    precision: tuple[str, ...] = ()  # from `parse_rules`
    _ruled_types: Mapping[str, DType] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for value, kind, loader in ((self.graph, Graph, "load_graph"), (self.chip, Chip, "load_chip")):
            if not isinstance(value, kind):
                raise StmapError(f"a {type(value).__name__} is given for the {kind.__name__}; make one with {loader}()")
        if isinstance(self.batch, np.integer):
            object.__setattr__(self, "batch", int(self.batch))
        if type(self.batch) is not int or not 1 <= self.batch <= MAX_BATCH:
            raise StmapError(f"batch {self.batch!r}: give a whole number from 1 to the limit of {MAX_BATCH:,}")
        object.__setattr__(self, "_ruled_types", tensor_types(self.graph, self.precision))

    @property
    def fetches_pinned(self) -> bool:
        """Whether pinned weights are loaded during the run. A spiking network is configured once, beforehand."""
        return self.chip.has_dram and not self.warm and not self.graph.spiking

    @cached_property
    def cells(self) -> Mapping[str, Cells]:
        """The tasks whose weights sit in crossbar cells, and so are neither fetched nor in SRAM."""
        found = {task.name: find_cells(self.graph, task) for task in self.graph.tasks if self.chip.core.crossbar}
        return {name: cells for name, cells in found.items() if cells}

    def product(self, task: Task) -> Product:
        return find_product(self.graph, self.chip.core, task, self.stored_type)

    @cached_property
    def peak_macs(self) -> float:
        """Of one core in one cycle, at the highest rate that any of the tasks reaches."""
        core = self.chip.core
        if not core.rates:
            return core.peak_macs
        rate = max((self.product(task).rate for task in self.graph.tasks if task.macs), default=1.0)
        return core.peak_macs_at(rate)

    def in_cells(self, task: Task, operand: Operand) -> bool:
        return task.name in self.cells and self.cells[task.name].operand is operand

    def stored_type(self, tensor: str) -> DType:
        """The type in which the chip stores and moves a tensor: that of the rules, or else the chip's own."""
        tensor = self.graph.carriers.get(tensor, tensor)
        is_weight = self.graph.tensors[tensor].role is Role.WEIGHT
        default = self.chip.precision.weight if is_weight else self.chip.precision.activation
        return self._ruled_types.get(tensor, default)

    def sample_bytes(self, tensor: str) -> int:
        return self.stored_type(tensor).nbytes(self.graph.tensors[tensor].elements)

    def overwritten_read(self, task: Task) -> int | None:
        """The read that a pointwise task fetches from DRAM straight into its output buffer, if there is one."""
        own = [axis for axis in task.output_index if axis.terms]
        for position, (_, source) in enumerate(task.reads if task.pointwise else ()):
            alike = not source.guards and [axis for axis in source.index if axis.terms] == own
            as_wide = self.stored_type(source.tensor).bits == self.stored_type(task.name).bits
            if alike and as_wide and self.graph.tensors[source.tensor].role is not Role.WEIGHT:
                return position
        return None
