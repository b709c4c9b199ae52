"""Says where a mapping does not fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simulator.cost.capacities import DRAM, SRAM, Capacity
from simulator.cost.evaluation import Evaluation
from simulator.jit import Floats, Ints
from simulator.schedule.addresses import AddressPlan

_BUFFERS_NAMED = 3


@dataclass(frozen=True)
class Violation:
    """A memory that is too small: a core's SRAM, or DRAM if `core` is None.

    For a core that lacks neurons or crossbar arrays, the sizes count those.
    """

    core: int | tuple[int, int] | None  # a position; a number while the mapping is logical
    phase: str  # the task that is running when it is fullest
    needed_bytes: int
    capacity_bytes: int
    buffers: tuple[tuple[str, int], ...]  # what is live then, largest first
    unit: str = "bytes"

    @property
    def excess_bytes(self) -> int:
        return self.needed_bytes - self.capacity_bytes

    def __str__(self) -> str:
        where = "DRAM" if self.core is None else f"core {self.core if isinstance(self.core, int) else list(self.core)}"
        named = [f"{label} {size:,}" for label, size in self.buffers[:_BUFFERS_NAMED]]
        if others := self.buffers[_BUFFERS_NAMED:]:
            named.append(f"{len(others)} more {sum(size for _, size in others):,}")
        if gaps := self.needed_bytes - sum(size for _, size in self.buffers):
            named.append(f"gaps between them {gaps:,}")
        lack = f"bytes while {self.phase} runs" if self.unit == "bytes" else f"of its {self.unit}"
        return (
            f"{where} lacks {self.excess_bytes:,} {lack}: it has {self.capacity_bytes:,} "
            f"and needs {self.needed_bytes:,} ({'; '.join(named)})"
        )


class _Occupant(NamedTuple):
    label: str
    first_phase: int
    last_phase: int
    amounts: Floats | Ints  # by instance of its capacity


def find_violations(evaluation: Evaluation, addresses: AddressPlan) -> list[Violation]:
    """Lacking neurons and arrays come before lacking bytes, and the worst of each first."""
    found = []
    for capacity in evaluation.capacities.by_name.values() if evaluation.costs else ():
        needs: Floats | Ints = evaluation.peaks(capacity.name)
        # Where live bytes overflow, they alone are reported, as no plan of addresses could fit them.
        if capacity.name == SRAM and needs.max() <= capacity.size:
            needs = addresses.extents
        if overfull := np.flatnonzero(needs > capacity.size).tolist():
            occupants = _occupants(evaluation, capacity, addresses)
            found += [_violation(evaluation, capacity, one, int(needs[one]), occupants) for one in overfull]
    return sorted(
        found, key=lambda v: (1, -v.excess_bytes) if v.unit == "bytes" else (0, v.capacity_bytes / v.needed_bytes)
    )


def _occupants(evaluation: Evaluation, capacity: Capacity, addresses: AddressPlan) -> list[_Occupant]:
    if capacity.name == SRAM:
        return [_Occupant(one.label, one.first_phase, one.last_phase, one.sizes) for one in addresses.buffers]
    table, last_phase = evaluation.capacities, len(evaluation.costs) - 1
    tensors = table.dram_tensors if capacity.name == DRAM else {}
    found = [_Occupant(name, 0, last_phase, np.array([size])) for name, size in tensors.items()]
    for task in sorted(evaluation.costs):
        for allocation in evaluation.breakdown(task).allocations:
            if allocation.capacity == capacity.name:
                live = evaluation.live_range(task, allocation.lifetime)
                found.append(_Occupant(task, live.first_phase, live.last_phase, allocation.amounts))
    return found


def _violation(
    evaluation: Evaluation, capacity: Capacity, instance: int, needed: int, occupants: list[_Occupant]
) -> Violation:
    changes = [0] * (len(evaluation.costs) + 1)
    sizes = [(occupant, size) for occupant in occupants if (size := int(occupant.amounts[instance]))]
    for occupant, size in sizes:
        changes[occupant.first_phase] += size
        changes[occupant.last_phase + 1] -= size
    phase = int(np.cumsum(changes).argmax())
    live = [(occupant.label, size) for occupant, size in sizes if occupant.first_phase <= phase <= occupant.last_phase]
    live.sort(key=lambda entry: -entry[1])
    # Neurons and arrays are taken throughout, so the task that takes most of them stands for the phase.
    task = evaluation.mapping.root.tasks[phase] if capacity.unit == "bytes" else live[0][0]
    core = evaluation.core_position(instance) if capacity.per_core else None
    return Violation(core, task, needed, capacity.size, tuple(live), capacity.unit)
