"""Carries out a planned segment with the verbs."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from mapper.planning.advisor import RENTS, Advisor, Aim, Option
from mapper.planning.chains import ChainSolver, Slot
from mapper.planning.segments import Plan, Segment, last_readers, working_bytes
from mapper.planning.splits import Estimates, Run, Split
from mapper.planning.stages import share_out
from simulator import Context
from simulator.schedule.bands import band_rows
from simulator.schedule.frames import Frame, Share
from simulator.schedule.nodes import Group, Leaf


def free_runs(context: Context) -> list[tuple[str, ...]]:
    """The runs of tasks between the segments that hold something locked."""
    runs: list[list[str]] = [[]]
    for segment in context.mapping.root.children:
        if context.mapping.locks.isdisjoint(segment.names):
            runs[-1] += segment.tasks
        else:
            runs.append([])
    return [tuple(run) for run in runs if run]


def dissolve(context: Context, tasks: Sequence[str]) -> None:
    """Makes each of the tasks a segment of its own."""
    for task in tasks:
        while isinstance(segment := context.mapping.path(task)[1], Group):
            context.ungroup(segment.name)


def set_keep(context: Context, task: str, keep: frozenset[str]) -> None:
    """Makes exactly these readers take the task's output from the cores."""
    now = context.mapping.leaf(task).keep
    if keep != now and len(keep) in (0, len(context.graph.readers[task])):
        context.store(task, output="keep" if keep else "spill")
    else:
        for reader in sorted(keep ^ now):
            context.store(task, output="keep" if reader in keep else "spill", reader=reader)


def set_split(context: Context, task: str, split: Split, cores: Sequence[int] | None = None) -> None:
    """Splits a task afresh, without tiles; on the first of `cores`, if they are given."""
    leaf = context.mapping.leaf(task)
    if leaf.tiles:
        context.tile(task)
    if leaf.split != split:
        context.split(task, **dict(split))
    if cores is not None and context.mapping.leaf(task).cores != (cores := tuple(cores[: prod(p for _, p in split)])):
        context.place(task, cores)


class Builder:
    """`width` is the beam of the search for splits; at 0, each task takes the formula's favourite."""

    def __init__(self, advisor: Advisor, aim: Aim, width: int = 0, spend: Callable[[int], None] = lambda _: None):
        self._advisor, self._aim, self._width, self._spend = advisor, aim, width, spend
        self._graph, self._batch = advisor.problem.graph, advisor.problem.batch

    def build_plan(self, context: Context, plan: Plan, *, grouped: bool = True) -> None:
        home = {task: number for number, segment in enumerate(plan.segments) for task in segment.tasks}
        spills_before = np.concatenate([[0], np.logical_not(plan.kept_cuts).cumsum()])
        dissolve(context, list(home))
        for task, number in home.items() if context.chip.has_dram else ():
            readers = (reader for reader in self._graph.readers[task] if reader in home)
            keep = frozenset(reader for reader in readers if spills_before[home[reader]] == spills_before[number])
            set_keep(context, task, keep & {task} if plan.segments[number].spilled else keep)
        for segment in plan.segments:
            self.build(context, segment, grouped=grouped)

    def build(self, context: Context, segment: Segment, *, grouped: bool = True) -> None:
        """The tasks' segments are dissolved first. Edges that leave or enter keep their residence."""
        dissolve(context, segment.tasks)
        stages = share_out(self._advisor, self._aim, segment)
        cores = {task: share for tasks, share in stages for task in tasks}
        rent = self._cheapest_rent(segment, stages) if segment.rent is None else segment.rent
        for task, option in zip(segment.tasks, self._choose(context, segment, cores, rent), strict=True):
            self._set_leaf(context, context.mapping.leaf(task), option, cores[task])
        if segment.spilled or not grouped:
            return
        if len(stages) == 1:
            context.fuse(*segment.tasks)
        else:
            for tasks, _ in stages:
                if len(tasks) > 1:
                    context.fuse(*tasks)
            context.pipeline(*segment.tasks)
        if segment.samples < self._batch or segment.bands > 1:
            name = context.mapping.path(segment.tasks[0])[1].name
            context.steps(name, n=self._batch // segment.samples, y=segment.bands)

    def _set_leaf(self, context: Context, leaf: Leaf, option: Option, cores: range) -> None:
        if leaf.copies > 1:
            context.replicate(leaf.name, 1)
        if leaf.unroll:
            context.unroll(leaf.name)
        set_split(context, leaf.name, option.split, cores)
        weights = "hold" if option.resident else "stream"
        if context.chip.has_dram and leaf.weights != weights:
            context.store(leaf.name, weights=weights)

    def _cheapest_rent(self, segment: Segment, stages: list[tuple[tuple[str, ...], range]]) -> int:
        fits = np.ones(len(RENTS), bool)
        for tasks, cores in stages:
            run = Run(segment.samples, segment.bands, len(cores))
            best = [self._advisor.ranking(task, run, self._aim, kept=not segment.spilled).best for task in tasks]
            figures = Estimates(*np.array(best).transpose(2, 1, 0))
            working = working_bytes(figures, last_readers(self._graph, tasks)).max(axis=1) * min(len(stages), 2)
            fits &= working + figures.resident_bytes.sum(axis=1) <= self._aim.capacity
        return int(fits.argmax()) if fits.any() else len(RENTS) - 1

    def _choose(self, context: Context, segment: Segment, cores: dict[str, range], rent: int) -> list[Option]:
        graph, mapping, steps = self._graph, context.mapping, self._batch // segment.samples
        runs = {task: Run(segment.samples, segment.bands, len(cores[task])) for task in segment.tasks}
        ranked = [
            self._advisor.ranking(task, run, self._aim, kept=not segment.spilled).options[rent]
            for task, run in runs.items()
        ]
        if not self._width or segment.spilled:
            return [options[0] for options in ranked]
        assert mapping.binding is not None
        rows = band_rows(graph, segment.tasks, segment.bands) if segment.bands > 1 else {}
        frame = Frame(((Share.STEPS, steps),) if steps > 1 else (), segment.samples)
        slots = [
            Slot(
                task,
                frame._replace(rows=rows[task], inner=task != segment.tasks[-1]) if rows else frame,
                mapping.binding[cores[task].start : cores[task].stop],
                mapping.leaf(task).keep.union(reader for reader in graph.readers[task] if reader in cores),
                options,
            )
            for task, options in zip(segment.tasks, ranked, strict=True)
        ]
        entering = [(p, task) for task in cores for p in graph.producers[task] if p not in cores]
        with self._advisor.model.at(mapping) as (ledger, _):
            outside = {(p, task): ledger.grids[p] for p, task in entering if task in ledger.leaves[p].keep}
            # The stages of a pipeline run side by side, so each one's time counts for less.
            prices = self._aim.prices._replace(cycle=self._aim.prices.cycle / len(set(cores.values())))
            solver = ChainSolver(self._advisor, ledger, self._aim._replace(prices=prices), rent, self._spend)
            return solver.solve(slots, outside, self._width)
