"""Carries out a planned segment with the verbs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import MEMORY_PENALTIES, AnalyticalModel, Option, PlanTarget
from mapper.planning.chains import ChainSolver, LayerContext, batch_slice
from mapper.planning.configs import estimated, last_readers, working_bytes
from mapper.planning.segments import Plan, Segment
from mapper.planning.stages import Stages, assign_stages
from simulator import Context
from simulator.estimate.splits import Estimates, RunShape, Split
from simulator.schedule.bands import band_rows
from simulator.schedule.nodes import Group, Leaf


class Placement(NamedTuple):
    split: Split
    cores: list[int]  # logical
    stage: int = 0  # of a pipeline


def unlocked_spans(context: Context, *, keep_bands: bool = False) -> list[tuple[str, ...]]:
    """The runs of tasks between the segments that hold something locked or, with `keep_bands`, run in bands."""
    runs: list[list[str]] = [[]]
    for segment in context.mapping.root.children:
        banded = keep_bands and isinstance(segment, Group) and segment.bands > 1
        if not banded and context.mapping.locks.isdisjoint(segment.names):
            runs[-1] += segment.tasks
        else:
            runs.append([])
    return [tuple(run) for run in runs if run]


def ungroup_tasks(context: Context, tasks: Sequence[str]) -> None:
    """Makes each of the tasks a segment of its own."""
    for task in tasks:
        while isinstance(segment := context.mapping.path(task)[1], Group):
            context.ungroup(segment.name)


def unmerge(context: Context) -> None:
    """Gives each logical core a physical one of its own again, as a fresh plan counts on."""
    binding, live = context.mapping.binding or (), context.chip.live_cores
    if len(set(binding[: len(live)])) < len(live) and not context.mapping.locks:
        context.bind(dict(enumerate(map(context.chip.position, live))))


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


def build_placed(
    runs: Sequence[tuple[str, ...]], seats: Mapping[str, Placement], samples: int, context: Context
) -> None:
    """Makes each run of tasks one segment, with every task on the cores of its seat and its weights pinned."""
    unmerge(context)
    for tasks in runs:
        ungroup_tasks(context, tasks)
        for task in tasks:
            if context.mapping.leaf(task).copies > 1:
                context.replicate(task, 1)
            set_split(context, task, seats[task].split, seats[task].cores)
            context.store(task, weights="pin")
        stages = [list(stage) for _, stage in groupby(tasks, lambda task: seats[task].stage)]
        for stage in stages:
            if len(stage) > 1 or len(stages) == 1:
                context.fuse(*stage)
        if len(stages) > 1:
            context.pipeline(*tasks)
        context.steps(context.mapping.path(tasks[0])[1].name, n=context.batch // samples)


class Builder:
    """`width` is the beam of the search for splits; at 0, each task takes the formula's favourite."""

    def __init__(
        self,
        analytical: AnalyticalModel,
        target: PlanTarget,
        width: int = 0,
        spend: Callable[[int], None] = lambda _: None,
    ):
        self._analytical, self._target, self._width, self._spend = analytical, target, width, spend
        self._graph, self._batch = analytical.problem.graph, analytical.problem.batch

    def build_plan(self, context: Context, plan: Plan, *, grouped: bool = True) -> None:
        home = {task: number for number, segment in enumerate(plan.segments) for task in segment.tasks}
        spills_before = np.concatenate([[0], np.logical_not(plan.kept_cuts).cumsum()])
        ungroup_tasks(context, list(home))
        for task, number in home.items():
            readers = (reader for reader in self._graph.readers[task] if reader in home)
            keep = frozenset(reader for reader in readers if spills_before[home[reader]] == spills_before[number])
            outside = context.mapping.leaf(task).keep.difference(home)
            set_keep(context, task, keep & {task} if plan.segments[number].spilled else keep | outside)
        for segment in plan.segments:
            self.build(context, segment, grouped=grouped)

    def build(self, context: Context, segment: Segment, *, grouped: bool = True) -> None:
        """The tasks' segments are dissolved first. Edges that leave or enter keep their residence."""
        ungroup_tasks(context, segment.tasks)
        stages = assign_stages(self._analytical, self._target, segment)
        cores = {task: share for tasks, share in stages for task in tasks}
        for task, option in zip(segment.tasks, segment.options or self._choose(context, segment, stages), strict=True):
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

    def _penalty_and_room(self, segment: Segment, stages: Stages) -> tuple[int, float]:
        """The segment's rent, or the cheapest that fits, and the room that its resident weights then leave."""
        fits, resident = np.ones(len(MEMORY_PENALTIES), bool), np.zeros(len(MEMORY_PENALTIES))
        for tasks, cores in stages:
            run = RunShape(segment.samples, segment.bands, len(cores))
            figures = Estimates(*estimated(self._analytical, self._target, tasks, run, kept=not segment.spilled))
            working = working_bytes(figures, last_readers(self._graph, tasks)).max(axis=1) * min(len(stages), 2)
            resident = np.maximum(resident, figures.resident_bytes.sum(axis=1))
            fits &= working + figures.resident_bytes.sum(axis=1) <= self._target.capacity
        memory_penalty = (
            segment.memory_penalty
            if segment.memory_penalty is not None
            else int(fits.argmax())
            if fits.any()
            else len(MEMORY_PENALTIES) - 1
        )
        return memory_penalty, self._target.capacity - min(float(resident[memory_penalty]), 0.8 * self._target.capacity)

    def _choose(self, context: Context, segment: Segment, stages: Stages) -> list[Option]:
        graph, mapping, (memory_penalty, room) = self._graph, context.mapping, self._penalty_and_room(segment, stages)
        cores = {task: share for tasks, share in stages for task in tasks}
        runs = {task: RunShape(segment.samples, segment.bands, len(share)) for task, share in cores.items()}
        ranked = [
            self._analytical.ranking(task, run, self._target, kept=not segment.spilled).options[memory_penalty]
            for task, run in runs.items()
        ]
        if not self._width or segment.spilled:
            return [options[0] for options in ranked]
        assert mapping.binding is not None
        rows = band_rows(graph, segment.tasks, segment.bands) if segment.bands > 1 else {}
        iterations = batch_slice(self._batch, segment.samples)
        layers = [
            LayerContext(
                task,
                iterations._replace(rows=rows[task], inner=task != segment.tasks[-1]) if rows else iterations,
                mapping.binding[cores[task].start : cores[task].stop],
                mapping.leaf(task).keep.union(reader for reader in graph.readers[task] if reader in cores),
                options,
            )
            for task, options in zip(segment.tasks, ranked, strict=True)
        ]
        entering = [(p, task) for task in cores for p in graph.producers[task] if p not in cores]
        with self._analytical.model.at(mapping) as (ledger, _):
            outside = {(p, task): ledger.grids[p] for p, task in entering if task in ledger.leaves[p].keep}
            # The stages of a pipeline run side by side, so each one's time counts for less.
            objective = self._target.objective._replace(cycle=self._target.objective.cycle / len(stages))
            solver = ChainSolver(self._analytical, ledger, self._target._replace(objective=objective), self._spend)
            return [
                choice.option
                for choice in solver.solve(layers, outside, self._width, MEMORY_PENALTIES[memory_penalty], room)
            ]
