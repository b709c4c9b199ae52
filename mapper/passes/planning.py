"""Modules that map the whole network afresh, by formula and dynamic programming."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import prod

from mapper.passes.packing import pack, pack_tightly, repack
from mapper.passes.seating import reseat, seat
from mapper.planning.analytical import PlanTarget
from mapper.planning.building import unlocked_spans, unmerge
from mapper.planning.configs import estimate_configs, measure_configs, step_sizes
from mapper.planning.seating import needs_seats
from mapper.planning.segments import Plan, Segment, plan_segments
from mapper.search.state import OutOfBudget, Search
from simulator import Context
from simulator.schedule.nodes import Group

_BEAM = 3
_SLACKS = (1.0, 1.07, 0.93, 1.15)


def group(search: Search) -> None:
    """Segments, steps, splits and residences by formula alone, then repaired."""
    _first_plan(search, "grouped")
    if search.model.problem.warm and search.context.chip.has_dram:
        _pin_weights(search)
    if search.objective.cares_for("tolerance"):
        _add_spares(search)


def layer_by_layer(search: Search) -> None:
    """Each task in turn on all the cores and the whole batch, with no groups."""
    _first_plan(search, "ungrouped")


def pipeline_all(search: Search) -> None:
    """The segments of `group`, each made a pipeline over single samples."""
    _first_plan(search, "pipelined")


def replan(search: Search) -> None:
    """Plans again at the prices that the mapping at hand shows, with splits chosen along each chain together."""
    if needs_seats(search.analytical.problem):
        reseat(search)
        return
    if not search.context.chip.has_dram:
        repack(search)
        return
    search.target = search.linearized_target()
    tried: set[PlanTarget] = set()
    while search.budget.progress < 1:
        target = next((target for target in _nearby_targets(search) if target not in tried), None)
        if target is None:
            return
        tried.add(target)
        search.improve(partial(build_all, search, target, _BEAM, "grouped"), _settled(search, target))


def survey(search: Search) -> None:
    """Plans again from the simulator's own costs of every task in every style of segment. Bands stay as they are."""
    context, target = search.context, search.linearized_target()
    if search.searcher or not context.chip.has_dram:
        return
    search.target = target
    groups = [node for node in context.mapping.root.children if isinstance(node, Group)]
    favourites = [context.batch // node.steps for node in groups] or [context.batch]

    def enough() -> bool:
        return search.budget.progress > 0.7

    for tasks in unlocked_spans(context, keep_bands=True):
        with suppress(OutOfBudget):
            found = measure_configs(
                search.analytical, target, context.mapping, tasks, favourites, _BEAM, search.spend, enough
            )
            for slack in _SLACKS:
                plan = plan_segments(search.analytical, target._replace(capacity=int(target.capacity * slack)), found)
                search.improve(partial(search.builder(0).build_plan, plan=plan))
                if search.budget.progress >= 1:
                    break


def build_all(search: Search, target: PlanTarget, width: int, config: str, context: Context) -> None:
    builder = search.builder(width, target)
    unmerge(context)
    for tasks in unlocked_spans(context):
        found = estimate_configs(search.analytical, target, tasks, grouped=config != "ungrouped")
        plan = plan_segments(search.analytical, target, found)
        if config == "pipelined":
            samples = step_sizes(context.batch)[0]
            piped = (
                s._replace(samples=samples, stages=len(s.tasks), spilled=False, memory_penalty=None)
                for s in plan.segments
            )
            plan = Plan(list(piped), plan.kept_cuts)
        builder.build_plan(context, plan, grouped=config != "ungrouped")


def _first_plan(search: Search, config: str) -> None:
    if needs_seats(search.analytical.problem):
        seat(search, search.target, first_only=True)
        if not search.current.metrics.overflow_bytes and config != "pipelined":
            return
    if not search.context.chip.has_dram:
        for tasks in unlocked_spans(search.context) if config == "pipelined" else ():
            search.improve(partial(search.builder(0).build, segment=Segment(tasks, 1, stages=len(tasks))))
        if config != "pipelined" or search.best is None or search.current.metrics.overflow_bytes:
            pack(search, search.target, first_only=True)
        return
    search.improve(partial(build_all, search, search.target, 0, config))
    if search.current.metrics.overflow_bytes and config != "ungrouped":
        search.improve(partial(build_all, search, search.target, 0, "ungrouped"))


def _pin_weights(search: Search) -> None:
    """In a warm run pinned weights cost nothing, so as many stay as fit: all, if they can be packed."""

    def pin(context: Context) -> None:
        for task in (task for run in unlocked_spans(context) for task in run):
            context.store(task, weights="pin")

    search.improve(pin)
    problem = search.model.problem
    if (
        problem.chip.precision.weight.nbytes(problem.graph.weight_elements)
        < search.target.capacity * search.target.cores
    ):
        pack(search, search.target, first_only=True)


def _add_spares(search: Search) -> None:
    """Plans for half the cores, and gives every segment a spare on the others."""
    target = search.target._replace(cores=max(search.target.cores // 2, 1))

    def with_spares(context: Context) -> None:
        if context.chip.has_dram:
            build_all(search, target, 0, "grouped", context)
        else:
            pack_tightly(search, target, context)
        for segment in context.mapping.root.children:
            context.replicate(segment.name, 2, spare=True)

    search.improve(with_spares, target)


def _settled(search: Search, target: PlanTarget) -> PlanTarget:
    """A plan may count on more memory than there is, as formulas err; the repair and the search after it may not."""
    return target._replace(capacity=min(target.capacity, search.target.capacity))


def _nearby_targets(search: Search) -> Iterator[PlanTarget]:
    """Most promising first. They follow the aim at hand, so a change that helps is taken further."""
    target, objective, metrics = search.target, search.objective, search.current.metrics
    live, sram = len(search.context.chip.live_cores), search.context.chip.core.sram
    yield target
    if objective.cares_for("memory"):
        for share in (0.25, 0.5, 0.7, 0.85):
            yield target._replace(capacity=max(int(min(metrics.peak_memory_bytes, target.capacity) * share), 1))
    hurried = target._replace(objective=target.objective._replace(cycle=target.objective.cycle * 4))
    relaxed = target._replace(objective=target.objective._replace(cycle=target.objective.cycle / 4))
    idle = metrics.compute_utilization < 0.25
    if objective.limits or not objective.cares_for("latency") or idle:
        for cores in (target.cores // 2, target.cores * 3 // 4, target.cores // 4, min(target.cores * 4 // 3, live)):
            yield target._replace(cores=max(cores, 1))
    if len(search.context.chip.levels) > 1:
        yield target._replace(cores=min(prod(search.context.chip.levels[0].grid), live))
    if objective.limits:
        yield from (hurried, relaxed)
    if metrics.peak_memory_bytes > 0.6 * sram:
        yield target._replace(capacity=int(target.capacity * 1.12))
