"""Checks a mapping's static figures against its replay, and exports what the replay runs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from math import inf, isclose, isfinite
from typing import Any

from simulator.cost import CostModel, Metrics
from simulator.errors import InfeasibleError, StmapError
from simulator.files import PathLike
from simulator.graph import Graph
from simulator.graph.storage import graph_to_data
from simulator.importers import Reference, SpikingReference, load_reference
from simulator.replay.fault_injection import inject_core_faults
from simulator.replay.listing import programs_text
from simulator.replay.lowering import Unrolls, lower
from simulator.replay.numerical_check import CheckResult, NumericalCheck
from simulator.replay.program import Program
from simulator.replay.spikes import check_spikes
from simulator.replay.timing.run_queue import time_program
from simulator.replay.trace import trace_text
from simulator.schedule.addresses import AddressPlan
from simulator.schedule.nodes import Mapping
from simulator.schedule.problem import Problem
from simulator.tensor import Tensor

_COUNTS = ("macs", "dram_bytes", "noc_byte_hops")
_MAX_REPORTED = 5


@dataclass(frozen=True)
class Verdict:
    """The result of a replay. Its figures are counted by the replay, not by the cost model."""

    max_error: float | None  # None if the numbers were skipped, and infinite if they could not be computed
    macs: int
    dram_bytes: int
    noc_byte_hops: int
    latency_cycles: int
    problems: list[str]
    static_latency_cycles: int = 0  # the cost model's estimate, for comparison
    firing_rates: dict[str, float] = field(default_factory=dict)  # of each layer that fires, on the random inputs
    fault_tolerance: float | None = None  # None without spares
    losses_on_numbers: int = 0  # how many core faults were checked numerically, and not by data flow alone

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON, which has no infinity."""
        error = self.max_error if self.max_error is not None and isfinite(self.max_error) else None
        return {"ok": self.ok, **asdict(self), "max_error": error}


def verify(
    problem: Problem,
    mapping: Mapping,
    addresses: AddressPlan,
    metrics: Metrics,
    *,
    model: PathLike | None = None,
    skip_numbers: bool = False,
    seed: int = 0,
    dump: PathLike | None = None,
) -> Verdict:
    """Replays a mapping. `model` is the model file if it has moved, and `dump` gets the first wrong tensor."""
    if type(seed) is not int or seed < 0:
        raise StmapError(f"seed {seed!r}: give a whole number, 0 or more")
    unrolls = _unrolls(problem, mapping, addresses)
    reference = None if skip_numbers else _reference(problem.graph, model, seed)
    # A saved graph keeps only what costs depend on, so the arithmetic comes from the model itself.
    graph = replace(problem.graph, tasks=reference.graph.tasks, outputs=reference.graph.outputs) if reference else None
    has_spares = any(mapping.node(name).spare for name in mapping.root.child_with)
    once = reference is None and not has_spares
    program = lower(replace(problem, graph=graph) if graph else problem, mapping, addresses, unrolls, once=once)
    if problem.graph.rates:
        # The replay moves every element, spike or not, as the static figures do at a firing rate of 1.
        metrics = CostModel(replace(problem, graph=replace(problem.graph, rates={}))).metrics(mapping)
    verdict = check_program(program, metrics, reference, seed, dump)
    if not has_spares:
        return verdict
    numbers = reference if verdict.ok and not isinstance(reference, SpikingReference) else None
    faults = inject_core_faults(program, mapping, numbers, seed)
    problems = list(verdict.problems)
    if not isclose(faults.tolerance, static := metrics.fault_tolerance, abs_tol=1e-9):
        causes = [f"; without core {list(problem.chip.position(c))}, {cause}" for c, cause in faults.fatal.items()]
        problems.append(
            f"fault_tolerance is {faults.tolerance:.4g} in the replay, and {static:.4g} in the static figures"
            + "".join(causes[:_MAX_REPORTED])
        )
    return replace(verdict, problems=problems, fault_tolerance=faults.tolerance, losses_on_numbers=faults.on_numbers)


def check_program(
    program: Program,
    metrics: Metrics,
    reference: Reference | SpikingReference | None,
    seed: int = 0,
    dump: PathLike | None = None,
) -> Verdict:
    """Runs a program and compares its counts with `metrics`. With a reference, it checks the values too."""
    problems, max_error, rates = program.plan_errors[:_MAX_REPORTED], None, dict[str, float]()
    if reference and problems:
        max_error = inf
    elif reference:
        check: Callable[..., CheckResult]
        if isinstance(reference, SpikingReference):
            check = partial(check_spikes, program, reference, seed)
        else:
            check = NumericalCheck(program, reference, seed).run
        max_error, problems, wrong_task, _, rates = check()
        if dump is not None and wrong_task is not None:
            Tensor.from_numpy(tensor := check(record=wrong_task).recorded).dump(dump)
            problems.append(f"{dump} has {wrong_task} as it was computed: float32{list(tensor.shape)}")
    timing = time_program(program)
    if timing.stuck:
        problems.append(f"{timing.stuck} never ends, as its pieces and transfers wait for one another")
    for count in _COUNTS:
        if (replayed := getattr(timing, count)) != (static := getattr(metrics, count)):
            problems.append(f"{count} is {replayed:,} in the replay, and {static:,} in the static figures")
    figures = timing.macs, timing.dram_bytes, timing.noc_byte_hops, timing.latency_cycles
    return Verdict(max_error, *figures, problems, metrics.latency_cycles, rates)


def programs_json(problem: Problem, mapping: Mapping, addresses: AddressPlan) -> str:
    """One program for each core, in the format of docs/replay.md."""
    return programs_text(lowered(problem, mapping, addresses))


def trace_json(problem: Problem, mapping: Mapping, addresses: AddressPlan) -> str:
    """The timed replay, for Perfetto."""
    program = lowered(problem, mapping, addresses)
    return trace_text(program, time_program(program))


def lowered(problem: Problem, mapping: Mapping, addresses: AddressPlan) -> Program:
    """The programs of a legal, bound mapping."""
    program = lower(problem, mapping, addresses, _unrolls(problem, mapping, addresses))
    if program.plan_errors:
        raise InfeasibleError(f"the addresses do not suit this mapping: {program.plan_errors[0]}; plan them again")
    return program


def _unrolls(problem: Problem, mapping: Mapping, addresses: AddressPlan) -> Unrolls:
    """Each task's unrolling, which the cost model chooses where a mapping leaves it open. Refuses what cannot run."""
    if mapping.binding is None:
        raise StmapError("the mapping is logical, so its cores have no positions to replay it on; bind() it first")
    model = CostModel(problem)
    if violations := model.violations(mapping, addresses):
        raise InfeasibleError(f"an illegal mapping cannot be replayed: {violations[0]}; split, tile or spill more")
    return {name: cost.unrolls for name, cost in model.evaluate(mapping).costs.items()}


def _reference(graph: Graph, model: PathLike | None, seed: int) -> Reference | SpikingReference:
    reference = load_reference(graph.origin, model, seed)
    if _computation(graph) != _computation(reference.graph):
        raise StmapError(
            f"{reference.graph.origin.model} now imports as other tasks than those that were mapped; "
            "map it again, or check counts and time alone with --skip-numbers"
        )
    return reference


def _computation(graph: Graph) -> list[Any]:
    data = graph_to_data(graph)
    for task in data["tasks"]:
        task.get("attrs", {}).pop("reason", None)  # why a task is opaque; releases word it differently
    return [data.get(part) for part in ("tensors", "tasks", "outputs", "carriers")]
