"""The cost model of one problem, which a context and all its forks share."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

from simulator.chip import Chip, logical_network
from simulator.cost.bounds import Bounds, bounds
from simulator.cost.kernels import rows
from simulator.cost.ledger import Folded, Ledger
from simulator.cost.legality import Violation, find_violations, plan_addresses
from simulator.cost.metrics import Details, Metrics
from simulator.cost.nest import Nest, signature
from simulator.cost.tolerance import critical_cores
from simulator.schedule.addresses import AddressPlan
from simulator.schedule.nodes import Mapping
from simulator.schedule.problem import Problem


class CostModel:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._lock = threading.RLock()
        self._ledgers: dict[bool, Ledger] = {}
        self._planned: tuple[Mapping, AddressPlan] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return CostModel, (self.problem,)

    @cached_property
    def nests(self) -> dict[str, Nest]:
        shared: dict[Hashable, Nest] = {}
        nests = {}
        for task in self.problem.graph.tasks:
            if (nest := shared.get(key := signature(self.problem, task))) is None:
                nest = shared[key] = Nest(self.problem, task)
            nests[task.name] = nest
        return nests

    @cached_property
    def bounds(self) -> Bounds:
        return bounds(self.problem, self.nests.values(), self.problem.graph.results, len(self.problem.chip.live_cores))

    @contextmanager
    def at(self, mapping: Mapping) -> Iterator[tuple[Ledger, Folded]]:
        """The ledger, which stays at `mapping` until the block ends."""
        with self._lock:
            ledger = self._ledger(mapping)
            yield ledger, ledger.fold(mapping)

    def fold(self, mapping: Mapping) -> Folded:
        with self._lock:
            return self._ledger(mapping).fold(mapping)

    def evaluate(self, mapping: Mapping) -> Metrics:
        folded, problem = self.fold(mapping), self.problem
        useful = self._macs * problem.batch
        cores = len(problem.chip.live_cores)
        return summarise(problem, folded.totals.tolist(), folded.latency, useful, cores, _Whole(self, mapping))

    def addresses(self, mapping: Mapping) -> AddressPlan:
        with self.at(mapping) as (ledger, _):
            if self._planned is None or self._planned[0] is not mapping:
                self._planned = mapping, plan_addresses(ledger, mapping)
            return self._planned[1]

    def violations(self, mapping: Mapping) -> list[Violation]:
        with self.at(mapping) as (ledger, _):
            return find_violations(ledger, mapping, self.addresses(mapping))

    @cached_property
    def _macs(self) -> float:
        return sum(map(self.problem.graph.run_macs, self.problem.graph.tasks))

    def _ledger(self, mapping: Mapping) -> Ledger:
        chip, logical = self.problem.chip, mapping.binding is None
        ledger = self._ledgers.get(logical)
        if not logical:
            ledger = ledger or Ledger(self.problem, chip.network, self.nests)
        elif ledger is None or len(ledger.network.last_link) <= max(mapping.root.used_cores, default=0) + 1:
            cores = 1 << max((chip.cores - 1, *mapping.root.used_cores)).bit_length()
            ledger = Ledger(self.problem, logical_network(chip, cores), self.nests)
        self._ledgers[logical] = ledger
        return ledger


class _Whole(NamedTuple):
    model: CostModel
    mapping: Mapping

    def violations(self) -> list[Violation]:
        return self.model.violations(self.mapping)

    def fault_tolerance(self) -> float:
        used = self.model.fold(self.mapping).totals[-1]
        return max(1 - len(critical_cores(self.mapping)) / float(used), 0.0) if used else 0.0

    def bounds(self) -> Bounds:
        return self.model.bounds


def energy_terms(chip: Chip, figures: Sequence[float], core_cycles: float) -> dict[str, float]:
    """Picojoules by cause, from the figures of a ledger row or a sum of rows."""
    unit = chip.energy
    return {
        "mac": figures[rows.MACS] * unit.mac,
        "vector": figures[rows.OPS] * unit.vector,
        "sram": figures[rows.SRAM_READ] * unit.sram_read + figures[rows.SRAM_WRITTEN] * unit.sram_write,
        "noc": figures[rows.LINK_ENERGY],
        "dram": (figures[rows.DRAM_BYTES] + figures[rows.PRELOAD_BYTES]) * chip.dram.energy,
        "static": unit.static * core_cycles / chip.clock * 1e12,
        **({"neuron": figures[rows.NEURON_ENERGY]} if unit.neuron or unit.spike else {}),
    }


def whole_cycles(cycles: float) -> int:
    """Rounds up, but not for the error in a sum of floats."""
    return ceil(cycles * (1 - 1e-13))


def summarise(
    problem: Problem, totals: Sequence[float], cycles: float, useful_macs: float, cores: int, details: Details
) -> Metrics:
    """The metrics of some work on so many cores, from the result of `fold_totals`."""
    chip, latency = problem.chip, whole_cycles(cycles)
    busy, most_busy, peaks, peak, overflow, used = totals[rows.FIGURES :]
    energy, seconds = sum(energy_terms(chip, totals, latency * cores).values()), max(latency, 1) / chip.clock
    cores = max(cores, int(used))
    return Metrics(
        macs=round(totals[rows.MACS]),
        latency_cycles=latency,
        throughput_per_s=problem.batch / seconds,
        energy_pj=energy,
        power_w=energy * 1e-12 / seconds,
        dram_bytes=round(totals[rows.DRAM_BYTES] + totals[rows.PRELOAD_BYTES]),
        noc_byte_hops=round(totals[rows.BYTE_HOPS]),
        peak_memory_bytes=round(peak),
        overflow_bytes=round(overflow),
        compute_utilization=useful_macs / (max(latency, 1) * cores * chip.core.peak_macs),
        memory_utilization=min(peaks / (cores * chip.core.sram), 1.0),
        load_balance=busy / (cores * most_busy) if most_busy else 1.0,
        locality=totals[rows.LOCAL_BYTES] / max(totals[rows.OPERAND_BYTES], 1),
        cores_used=round(used),
        _details=details,
    )
