"""Allocates areas for pieces inside the planned SRAM buffers, and addresses for tensors in DRAM."""

import numpy as np

from simulator.graph import Role
from simulator.memory import find_overlap, plan
from simulator.replay.program import DramTensor
from simulator.replay.regions import Area
from simulator.schedule.addresses import AddressPlan, Use
from simulator.schedule.nodes import Mapping
from simulator.schedule.problem import Problem

_UNPLANNED = -1


class Areas:
    """A bump allocator for each planned buffer. Sizes come from the programs, so they are a check on the plan's."""

    def __init__(self, problem: Problem, addresses: AddressPlan) -> None:
        self._chip, self._plan = problem.chip, addresses
        self._numbers = {(b.task, b.use, b.read): number for number, b in enumerate(addresses.buffers)}
        self._used: dict[tuple[str, Use, int | None, int], int] = {}

    def aligned(self, size: int) -> int:
        alignment = self._chip.core.alignment
        return -(-size // alignment) * alignment

    def kept_slots(self, task: str) -> int:
        number = self._numbers.get((task, Use.KEPT, None))
        return 1 if number is None else self._plan.buffers[number].slots

    def allocate(self, task: str, use: Use, read: int | None, core: int, size: int, slots: int = 1) -> Area | None:
        if not size:
            return None
        number = self._numbers.get((task, use, read), _UNPLANNED)
        used = self._used.get((task, use, read, core), 0)
        start = 0 if number == _UNPLANNED else int(self._plan.offsets[number, core])
        self._used[task, use, read, core] = used + self.aligned(size) * slots
        return Area(core, number, start + used, self.aligned(size), slots)

    def plan_errors(self) -> list[str]:
        """Reports each buffer that is too small, lies outside SRAM, or overlaps another that is live."""
        found, buffers = [], self._plan.buffers
        for (task, use, read, core), used in self._used.items():
            number = self._numbers.get((task, use, read))
            if used > (planned := 0 if number is None else int(buffers[number].sizes[core])):
                label = f"its {use} buffer" if number is None else buffers[number].label
                found.append(f"{task} on {self._core(core)}: {label} needs {used:,} bytes, and has {planned:,}")
        lower = np.array([buffer.first_phase for buffer in buffers], np.int64)
        upper = np.array([buffer.last_phase + 1 for buffer in buffers], np.int64)
        for core, sizes in enumerate(np.array([buffer.sizes for buffer in buffers], np.int64).T):
            offsets = self._plan.offsets[:, core]
            for outside in np.flatnonzero((sizes > 0) & ((offsets < 0) | (offsets + sizes > self._chip.core.sram))):
                found.append(f"{self._core(core)}: {buffers[outside].label} lies outside its SRAM")
            if sizes.any() and (clash := find_overlap(lower, upper, sizes, offsets)):
                first, second = buffers[clash.first].label, buffers[clash.second].label
                found.append(f"{self._core(core)}: {first} and {second} share address {clash.address:,}")
        return found

    def _core(self, core: int) -> str:
        return f"core {list(self._chip.position(core))}"


def spills(problem: Problem, task: str, keep: frozenset[str]) -> bool:
    return task in problem.graph.results or not keep.issuperset(problem.graph.readers[task])


def dram_layout(problem: Problem, mapping: Mapping) -> dict[str, DramTensor]:
    """Weights and inputs stay throughout. A spilled tensor stays until the last segment that loads it has ended."""
    graph, root = problem.graph, mapping.root
    end = max(len(root.children) - 1, 0)
    spans = {name: (0, end) for name, info in graph.tensors.items() if info.role in (Role.WEIGHT, Role.INPUT)}
    for leaf in root.leaves():
        if spills(problem, leaf.name, leaf.keep):
            loaded = (root.child_with[reader] for reader in graph.readers[leaf.name] if reader not in leaf.keep)
            spans[leaf.name] = root.child_with[leaf.name], end if leaf.name in graph.results else max(loaded)
    samples = [1 if graph.tensors[name].role is Role.WEIGHT else problem.batch for name in spans]
    sizes = [problem.sample_bytes(name) for name in spans]
    lower, last = np.array(list(spans.values()), np.int64).reshape(-1, 2).T
    addresses = plan(lower, last + 1, np.array(sizes, np.int64) * np.array(samples, np.int64)).tolist()
    return dict(zip(spans, map(DramTensor, addresses, sizes, samples, last.tolist()), strict=True))
