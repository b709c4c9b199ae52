"""The metrics of a part of a mapping: a task, a group or a core."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.cost.bounds import Bounds, bounds
from simulator.cost.claims import excess_bytes
from simulator.cost.kernels import arrays, rows
from simulator.cost.kernels.fold import FIRST_PHASE, LAST_PHASE, NODE, PARENT
from simulator.cost.kernels.fold import fold_totals as totals_of
from simulator.cost.ledger import OVERFLOW, Folded, Ledger
from simulator.cost.legality import Violation, list_buffers
from simulator.cost.metrics import Metrics
from simulator.cost.model import CostModel, summarise
from simulator.cost.tolerance import critical_cores
from simulator.jit import Floats
from simulator.schedule.nodes import Mapping


class _Known(NamedTuple):
    found: list[Violation]
    tolerance: float
    least: Bounds

    def violations(self) -> list[Violation]:
        return self.found

    def fault_tolerance(self) -> float:
        return self.tolerance

    def bounds(self) -> Bounds:
        return self.least


def outline_node(ledger: Ledger, folded: Folded, mapping: Mapping, name: str) -> int:
    """The row of a task or group in the outline."""
    first = mapping.node(name).tasks[0]
    node = int(folded.lifetimes[ledger.numbers[first], NODE])
    for _ in range(len(mapping.path(first)) - len(mapping.path(name))):
        node = int(folded.nodes[node, PARENT])
    return node


def evaluate_nodes(model: CostModel, mapping: Mapping, names: Sequence[str]) -> Metrics:
    """Their times are added up. Memory is all that is live on the cores while they run, whoever owns it."""
    problem = model.problem
    tasks = [task for name in names for task in mapping.node(name).tasks]
    with model.at(mapping) as (ledger, folded):
        nodes = [outline_node(ledger, folded, mapping, name) for name in names]
        phases = [p for n in nodes for p in range(folded.nodes[n, FIRST_PHASE], folded.nodes[n, LAST_PHASE] + 1)]
        own = ledger.rows[[ledger.numbers[task] for task in tasks]]
        used = ledger.core_figures(own).any(axis=(0, 1))
        peaks = live_bytes_by_phase(ledger, mapping)[phases].max(axis=0) * used
        totals = totals_of(ledger.leaf_costs.fabric, own, peaks, problem.chip.core.sram).tolist()
        totals[OVERFLOW] += float(excess_bytes(problem, folded.claims) @ used)
        cycles = float(folded.times[nodes, 0].sum())
    cores, inside = len(problem.chip.live_cores), set(tasks)
    details = _Known(
        [violation for violation in model.violations(mapping) if violation.phase in inside],
        1 - len(critical_cores(mapping).intersection(np.flatnonzero(used).tolist())) / max(int(used.sum()), 1),
        _task_bounds(model, tasks),
    )
    useful = problem.batch * sum(problem.graph.run_macs(problem.graph.by_name[task]) for task in tasks)
    return summarise(problem, totals, cycles, useful, cores, details)


def evaluate_core(model: CostModel, mapping: Mapping, core: int) -> Metrics:
    """Its latency is the time that it computes for, its traffic what arrives at its router, and it has no bounds."""
    problem, totals = model.problem, [0.0] * rows.FIGURES
    with model.at(mapping) as (ledger, folded):
        work = sum((cost.work[:, core] for cost in ledger.costs.values()), np.zeros(arrays.WORK_ROWS))
        busy, peak = float(ledger.core_figures(ledger.rows)[:, rows.BUSY, core].sum()), float(folded.peaks[core])
        network, lacking = ledger.network, float(excess_bytes(problem, folded.claims)[core])
        arriving = ledger.link_bytes(ledger.rows).sum(axis=(0, 1)) * (network.head == core)
    totals[rows.MACS], totals[rows.OPS] = work[arrays.MACS], work[arrays.OPS]
    totals[rows.SRAM_READ], totals[rows.SRAM_WRITTEN] = work[arrays.READS], work[arrays.WRITES]
    totals[rows.BYTE_HOPS], totals[rows.LINK_ENERGY] = arriving @ network.hops, arriving @ network.energy
    totals += [busy, busy, peak, peak, max(peak - problem.chip.core.sram, 0) + lacking, float(bool(busy or peak))]
    where = core if mapping.binding is None else problem.chip.position(core)
    found = [violation for violation in model.violations(mapping) if violation.core == where]
    details = _Known(found, float(core not in critical_cores(mapping)), Bounds(0, 0, 0))
    return summarise(problem, [float(total) for total in totals], busy, float(work[arrays.MACS]), 1, details)


def live_bytes_by_phase(ledger: Ledger, mapping: Mapping) -> Floats:
    """[phase, core]."""
    change = np.zeros((len(ledger.rows) + 1, len(ledger.network.last_link)))
    for buffer in list_buffers(ledger, mapping):
        change[buffer.first_phase] += buffer.sizes
        change[buffer.last_phase + 1] -= buffer.sizes
    return change.cumsum(axis=0)[:-1]


def _task_bounds(model: CostModel, tasks: Sequence[str]) -> Bounds:
    """A part's weights may arrive while other parts run, so only its arithmetic bounds its time."""
    problem = model.problem
    nests, results = [model.nests[task] for task in tasks], problem.graph.results.intersection(tasks)
    least = bounds(problem, nests, results, len(problem.chip.live_cores))
    idle = least.latency_cycles - int(least.compute_cycles)
    static = problem.chip.energy.static * len(problem.chip.live_cores) * idle / problem.chip.clock * 1e12
    return least._replace(latency_cycles=int(least.compute_cycles), energy_pj=least.energy_pj - static)
