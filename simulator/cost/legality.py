"""Lists a mapping's buffers, gives them addresses, and says where they do not fit."""

from dataclasses import dataclass

import numpy as np

from simulator.cost.claims import ARRAYS, CARRIED, NEURONS, STATE, capacities
from simulator.cost.kernels.arrays import OUTPUT_TILE, PARTIAL_SUMS
from simulator.cost.kernels.fold import BORN, DIES, FIRST_PHASE, LAST_PHASE, NODE, SLOTS
from simulator.cost.kernels.rows import KEPT
from simulator.cost.ledger import Ledger
from simulator.graph import Role
from simulator.jit import Floats, Ints
from simulator.memory import peak_bytes, plan
from simulator.schedule.addresses import AddressPlan, Buffer, Use
from simulator.schedule.nodes import Mapping, Weights
from simulator.schedule.problem import Problem

_BUFFERS_NAMED = 3
_UNITS = {NEURONS: "neurons", ARRAYS: "crossbar arrays"}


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


def list_buffers(ledger: Ledger, mapping: Mapping) -> tuple[Buffer, ...]:
    """In running order."""
    folded, graph = ledger.fold(mapping), ledger.problem.graph
    found: list[Buffer] = []

    def add(use: Use, tensor: str, read: int | None, phases: tuple[int, int], sizes: Floats, slots: int = 1) -> None:
        if sizes.any():
            found.append(Buffer(name, use, tensor, read, *phases, slots, sizes.astype(np.int64) * slots))

    kept = ledger.core_figures(ledger.rows)[:, KEPT]
    for segment in mapping.root.children:
        first = int(folded.nodes[folded.lifetimes[ledger.numbers[segment.tasks[0]], NODE], FIRST_PHASE])
        spans = {Weights.HOLD: (first, first + len(segment.tasks) - 1), Weights.PIN: (0, len(graph.tasks) - 1)}
        for phase, leaf in enumerate(segment.leaves(), start=first):
            name, now = leaf.name, (phase, phase)
            cost, life = ledger.costs[name], folded.lifetimes[ledger.numbers[name]].tolist()
            if leaf.keep:
                add(Use.KEPT, name, None, (life[BORN], life[DIES]), kept[ledger.numbers[name]], life[SLOTS])
            else:
                add(Use.OUTPUT, name, None, now, cost.work[OUTPUT_TILE])
            for position, (_, source) in enumerate(graph.by_name[name].reads):
                is_weight = graph.tensors[source.tensor].role is Role.WEIGHT
                span = spans.get(leaf.weights, now) if is_weight else now
                add(Use.READ, source.tensor, position, span, cost.read_buffers[position])
            add(Use.SUMS, name, None, now, cost.work[PARTIAL_SUMS])
            if cost.claims is not None:
                steps = ledger.grids[name].steps
                add(Use.STATE, name, None, spans[Weights.PIN], cost.claims[STATE] / steps, steps)
                add(Use.CARRIED, name, None, spans[Weights.PIN], cost.claims[CARRIED] / steps, steps)
    return tuple(found)


def plan_addresses(ledger: Ledger, mapping: Mapping) -> AddressPlan:
    buffers, peaks, core = list_buffers(ledger, mapping), ledger.fold(mapping).peaks, ledger.problem.chip.core
    lower = np.array([buffer.first_phase for buffer in buffers], np.int64)
    upper = np.array([buffer.last_phase + 1 for buffer in buffers], np.int64)
    sizes = np.array([buffer.sizes for buffer in buffers], np.int64).reshape(len(buffers), len(peaks)).T.copy()
    offsets, extents = np.zeros_like(sizes), np.zeros(len(peaks), np.int64)
    planned: dict[bytes, Ints] = {}
    hopeless = bool(peaks.max() > core.sram)
    for number, own in enumerate(sizes):
        if (key := own.tobytes()) not in planned:
            strategy = "first-fit" if hopeless else "best"
            planned[key] = plan(lower, upper, own, strategy=strategy, alignment=core.alignment, capacity=core.sram)  # type: ignore[arg-type]
        offsets[number], extents[number] = planned[key], peak_bytes(planned[key], own)
    return AddressPlan(buffers, offsets.T, extents)


def find_violations(ledger: Ledger, mapping: Mapping, addresses: AddressPlan) -> list[Violation]:
    """The worst first. Where live bytes overflow, they alone are reported, as no plan could fit them."""
    chip, peaks = ledger.problem.chip, ledger.fold(mapping).peaks.astype(np.int64)
    needs = peaks if peaks.max() > chip.core.sram else addresses.extents
    buffers, found = addresses.buffers, []
    lower, upper = np.array([b.first_phase for b in buffers]), np.array([b.last_phase for b in buffers])
    sizes = np.array([buffer.sizes for buffer in buffers])
    for core in np.flatnonzero(needs > chip.core.sram).tolist():
        phase, live = _fullest_phase(lower, upper, sizes[:, core])
        listed = tuple((buffers[b].label, int(sizes[b, core])) for b in live)
        where = core if mapping.binding is None else chip.position(core)
        found.append(Violation(where, mapping.root.tasks[phase], int(needs[core]), chip.core.sram, listed))
    found.extend(_dram_violation(ledger, mapping))
    return _claim_violations(ledger, mapping) + sorted(found, key=lambda violation: -violation.excess_bytes)


def _claim_violations(ledger: Ledger, mapping: Mapping) -> list[Violation]:
    """The cores that lack neurons or crossbar arrays. The phase of each is the task that takes most of them."""
    claims, found = ledger.fold(mapping).claims, []
    for row, (capacity, _) in capacities(ledger.problem).items():
        for core in np.flatnonzero(claims[row] > capacity).tolist():
            takers = [(name, int(c.claims[row, core])) for name, c in ledger.costs.items() if c.claims is not None]
            listed = tuple(sorted((taker for taker in takers if taker[1]), key=lambda taker: (-taker[1], taker[0])))
            where = core if mapping.binding is None else ledger.problem.chip.position(core)
            found.append(Violation(where, listed[0][0], int(claims[row, core]), capacity, listed, _UNITS[row]))
    return sorted(found, key=lambda violation: -violation.excess_bytes / violation.capacity_bytes)


def _fullest_phase(lower: Ints, upper: Ints, sizes: Ints) -> tuple[int, list[int]]:
    """The phase with most live bytes, and the buffers that are live in it, largest first."""
    change = np.zeros(upper.max() + 2, np.int64)
    np.add.at(change, lower, sizes)
    np.subtract.at(change, upper + 1, sizes)
    phase = int(change.cumsum().argmax())
    live = np.flatnonzero((lower <= phase) & (phase <= upper) & (sizes > 0))
    return phase, live[np.argsort(-sizes[live], kind="stable")].tolist()


def _dram_violation(ledger: Ledger, mapping: Mapping) -> list[Violation]:
    """DRAM holds the weights and inputs throughout, and a spilled tensor's whole batch until its last reader ends."""
    problem: Problem = ledger.problem
    graph, tasks = problem.graph, mapping.root.tasks
    if not problem.chip.has_dram or not tasks:
        return []
    folded, end = ledger.fold(mapping), len(tasks) - 1
    segments = folded.nodes[folded.nodes[:, 0] < 0][:, [FIRST_PHASE, LAST_PHASE]].tolist()
    span = {task: segments[mapping.root.child_with[task]] for task in tasks}
    entries = []
    for name, info in graph.tensors.items():
        size = problem.sample_bytes(name) * (1 if info.role is Role.WEIGHT else problem.batch)
        if info.role is Role.CARRIED:
            continue
        if name not in span:
            entries.append((name, 0, end, size))
        elif ledger.spills(leaf := ledger.leaves[name]):
            readers = [span[reader][1] for reader in graph.readers[name] if reader not in leaf.keep]
            entries.append((name, span[name][0], end if name in graph.results else max(readers), size))
    names, lower, upper, sizes = zip(*entries, strict=True)
    phase, live = _fullest_phase(np.array(lower), np.array(upper), np.array(sizes))
    needed, capacity = sum(sizes[entry] for entry in live), problem.chip.dram.capacity
    listed = tuple((names[entry], sizes[entry]) for entry in live)
    return [Violation(None, tasks[phase], needed, capacity, listed)] if needed > capacity else []
