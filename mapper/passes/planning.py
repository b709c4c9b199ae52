"""Passes that map the whole network afresh, with the planner that suits the problem."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

from mapper.passes.packing import PackingPlanner, uses_static_capacities
from mapper.passes.parts import plan_with_parts
from mapper.planning.analytical import PlanTarget
from mapper.planning.building import unlocked_spans, unmerge
from mapper.planning.chains import ChainSolver
from mapper.planning.segment_dp import SegmentDP
from mapper.planning.segments import Segment, estimate_configs, measure_configs, step_sizes
from mapper.planning.sharing import stream_single_use_weights
from mapper.search.state import OutOfBudget, Search
from simulator import Context
from simulator.chip import Chip
from simulator.graph import Role
from simulator.schedule.nodes import Group

_BEAM = 3
_SLACKS = (1.0, 1.07, 0.93, 1.15)  # factors on the memory that a plan counts on, as estimates err
_MEASURING_SHARE = 0.7  # of the budget of `survey`
_LOW_UTILIZATION = 0.25  # below it, fewer cores are tried
_HIGH_MEMORY_USE = 0.6  # of SRAM: above it, a plan that counts on more memory is tried


@dataclass
class SegmentPlanner:
    """The planner for chips with DRAM: cuts the network into segments, which have the cores in turn."""

    search: Search

    def grouped(self) -> None:
        self._start(self.build)
        for edit in self._other_plans():
            self.search.improve(edit)

    def sequential(self) -> None:
        self.search.improve(partial(self.build, self.search.target, grouped=False))

    def pipelined(self) -> None:
        self._start(partial(self.build, pipelined=True))

    def replan(self) -> None:
        search = self.search
        first = search.target = search.linearized_target()
        if search.budget.progress >= 1:
            return
        trial = search.attempt(partial(self.build, first, width=_BEAM), first)
        corrected = []
        if not search.accept(trial, first) and trial and trial.penalty:
            # The plan broke a limit that had no price, as the current mapping is far from it.
            corrected = [search.linearized_target(trial)]
        for edit in self._other_plans(_BEAM):
            if search.budget.progress < 1:
                search.improve(edit)
        tried = {first}
        while search.budget.progress < 1:
            target = next((t for t in chain(corrected, self._targets()) if t not in tried), None)
            if target is None:
                break
            tried.add(target)
            # A plan may count on more memory than there is, but the repair and the search after it may not.
            real = target._replace(capacity=min(target.capacity, search.target.capacity))
            search.improve(partial(self.build, target, width=_BEAM), real)

    def build(
        self, target: PlanTarget, context: Context, width: int = 0, grouped: bool = True, pipelined: bool = False
    ) -> None:
        analytical = self.search.analytical
        unmerge(context)
        for tasks in unlocked_spans(context, cuts=self.search.cuts):
            plan = SegmentDP(analytical, target, estimate_configs(analytical, target, tasks, grouped=grouped)).solve()
            segments = [_as_pipeline(segment) if pipelined else segment for segment in plan]
            self.search.builder(width, target).build_plan(context, segments, grouped=grouped)

    def _other_plans(self, width: int = 0) -> Iterator[Callable[[Context], None]]:
        """Those that the estimates cannot compare with the usual one, as they know one memory and one kind of core."""
        search, chip = self.search, self.search.context.chip
        if chip.shared_buffers:
            yield partial(self.build, search.target, width=width, grouped=False)
            yield partial(stream_single_use_weights, model=search.model)
        for cores in _kind_boundaries(chip):
            yield partial(self.build, search.target._replace(cores=cores), width=width)
        if len(chip.drams) > 1 and not search.cuts:
            sizes = step_sizes(search.context.batch)
            for samples in dict.fromkeys((sizes[0], sizes[(len(sizes) - 1) // 3])):
                yield partial(self._stage_on_each_chip, samples, width)

    def _stage_on_each_chip(self, samples: int, width: int, context: Context) -> None:
        """Each chip then reads its own weights from its own DRAM, and only the tensors at the cuts leave it."""
        unmerge(context)
        for tasks in unlocked_spans(context):
            segment = Segment(tasks, samples, stages=len(context.chip.drams))
            self.search.builder(width).build_plan(context, [segment])

    def _start(self, build: Callable[[PlanTarget, Context], None]) -> None:
        self.search.improve(partial(build, self.search.target))
        if self.search.current.metrics.overflow_bytes:
            self.sequential()

    def _targets(self) -> Iterator[PlanTarget]:
        """Variations of the current target, most promising first. A change that helps is thus taken further."""
        target, objective, metrics = self.search.target, self.search.objective, self.search.current.metrics
        chip = self.search.context.chip
        live = len(chip.live_cores)
        yield target
        if objective.cares_for("memory"):
            for share in (0.25, 0.5, 0.7, 0.85):
                yield target._replace(capacity=max(int(min(metrics.peak_memory_bytes, target.capacity) * share), 1))
        if objective.limits or not objective.cares_for("latency") or metrics.compute_utilization < _LOW_UTILIZATION:
            used = min(metrics.cores_used, target.cores)  # a plan may leave some of its cores idle
            for cores in (used // 2, used * 3 // 4, used // 4, target.cores * 4 // 3):
                yield target._replace(cores=min(max(cores, 1), live))
        if len(chip.levels) > 1:
            yield target._replace(cores=min(chip.cores_per_chip, live))
        if objective.limits:
            yield from (target.with_cycle_cost(target.objective.cycle * factor) for factor in (4, 1 / 4))
        if metrics.peak_memory_bytes > _HIGH_MEMORY_USE * chip.first_core.sram:
            yield target._replace(capacity=int(target.capacity * 1.12))


def _kind_boundaries(chip: Chip) -> list[int]:
    """The numbers of cores at which the default order goes on to a slower kind, on the first chip."""
    kinds = [chip.kind_numbers[core] for core in chip.live_cores[: chip.cores_per_chip]]
    return [count for count in range(1, len(kinds)) if kinds[count] != kinds[count - 1]]


def planner(search: Search) -> SegmentPlanner | PackingPlanner:
    packed = uses_static_capacities(search.model.problem) or not search.context.chip.has_dram
    return PackingPlanner(search) if packed else SegmentPlanner(search)


def group(search: Search) -> None:
    """Chooses segments, steps, splits and residences from estimates alone, and repairs the result."""
    plan_with_parts(search, _plan)


def _plan(search: Search) -> None:
    planner(search).grouped()
    if search.model.problem.warm and search.context.chip.has_dram:
        _pin_weights(search)
    if search.objective.cares_for("tolerance"):
        _add_spares(search)


def layer_by_layer(search: Search) -> None:
    """Runs each task in turn on all the cores and the whole batch, with no groups."""
    plan_with_parts(search, lambda own: planner(own).sequential())


def pipeline_all(search: Search) -> None:
    """Makes each of the segments of `group` a pipeline over single samples."""
    plan_with_parts(search, lambda own: planner(own).pipelined())


def replan(search: Search) -> None:
    """Plans again, with the objective linearised at the current mapping and neighbours' splits chosen together."""
    planner(search).replan()


def survey(search: Search) -> None:
    """Plans again from the evaluator's costs of every task in every configuration. Banded segments stay as they are."""
    context = search.context
    if search.searcher or len(context.chip.drams) > 1 or not isinstance(planner(search), SegmentPlanner):
        return
    assert context.mapping.binding is not None
    search.target = target = search.linearized_target()
    cores = context.mapping.binding[: target.cores]
    groups = [node for node in context.mapping.root.children if isinstance(node, Group)]
    sizes = {context.batch // node.steps for node in groups} or {context.batch}
    for tasks in unlocked_spans(context, keep_bands=True, cuts=search.cuts):
        with suppress(OutOfBudget):
            solver = ChainSolver(search.analytical, target, _BEAM, search.spend)
            costs = measure_configs(solver, tasks, cores, sizes, lambda: search.budget.progress > _MEASURING_SHARE)
            for slack in _SLACKS:
                assumed = target._replace(capacity=int(target.capacity * slack))
                plan = SegmentDP(search.analytical, assumed, costs).solve()
                search.improve(partial(search.builder(0).build_plan, plan=plan))
                if search.budget.progress >= 1:
                    break


def _as_pipeline(segment: Segment) -> Segment:
    return segment._replace(samples=1, stages=len(segment.tasks), spilled=False, penalty_level=None)


def _pin_weights(search: Search) -> None:
    """In a warm run pinned weights cost nothing, so as many stay as fit: all, if they can be packed."""

    def pin(context: Context) -> None:
        for task in (task for span in unlocked_spans(context) for task in span):
            context.store(task, weights="pin")

    search.improve(pin)
    problem = search.model.problem
    weights = (name for name, info in problem.graph.tensors.items() if info.role is Role.WEIGHT)
    weight_bytes = sum(map(problem.sample_bytes, weights))
    if weight_bytes < search.target.capacity * search.target.cores:
        PackingPlanner(search).grouped()


def _add_spares(search: Search) -> None:
    """Plans for half the cores, and gives every segment a spare on the others."""
    target = search.target._replace(cores=max(search.target.cores // 2, 1))

    def with_spares(context: Context) -> None:
        planner(search).build(target, context)
        for segment in context.mapping.root.children:
            context.replicate(segment.name, 2, spare=True)

    search.improve(with_spares, target)
