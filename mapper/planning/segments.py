"""Segments, and what each task would cost in each configuration of one: estimated, or measured with the evaluator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import MEMORY_PENALTIES, AnalyticalModel, Option, PlanTarget
from mapper.planning.chains import ChainSolver, LayerContext, batch_slice
from simulator.estimate.splits import Estimates, RunShape
from simulator.graph import ROWS, Graph, LoopKind
from simulator.jit import Floats, Ints
from simulator.schedule.problem import Problem

_LEVELS = range(len(MEMORY_PENALTIES))
_MOST_STEP_SIZES = 8
_OVERSIZE_SHARE = 0.8  # of SRAM: if a task's output alone takes more, only one of its splits is measured
_BANDED_SHARE = 0.7  # of SRAM: bands are tried only if one sample's tensors take more
_BAND_FACTORS = (0.4, 0.8, 1.4, 2, 3)  # bands, for each core's worth of those tensors


class Segment(NamedTuple):
    tasks: tuple[str, ...]
    samples: int  # in one step
    bands: int = 1
    stages: int = 1  # of a pipeline
    spilled: bool = False  # its tasks stand alone and pass everything through DRAM
    penalty_level: int | None = None  # None for the lowest at which it fits
    options: tuple[Option, ...] = ()  # for each task, if they are already chosen
    keeps_exit: bool = False  # in a plan: the tensors that cross its end stay on the cores


class ConfigCosts(NamedTuple):
    configs: list[Segment]  # each spans all the tasks
    figures: Estimates[Floats]  # each field is [config, task]


def step_sizes(batch: int) -> list[int]:
    """Divisors of the batch, spread evenly."""
    divisors = [size for size in range(1, batch + 1) if batch % size == 0]
    places = np.linspace(0, len(divisors) - 1, min(len(divisors), _MOST_STEP_SIZES)).round().astype(int)
    return [divisors[place] for place in places]


def has_rows(graph: Graph, task: str, bands: int) -> bool:
    kinds = graph.by_name[task].kinds
    free = kinds.get(ROWS) is LoopKind.PARALLEL and LoopKind.ORDERED not in kinds.values()
    return free and not graph.is_stateful(task) and graph.by_name[task].loops[ROWS] >= bands


def last_readers(graph: Graph, tasks: Sequence[str]) -> Ints:
    """The place of each task's last reader; one past the end for a reader that is not among `tasks`."""
    place = {task: number for number, task in enumerate(tasks)}
    return np.array([max(place.get(r, len(tasks)) for r in (task, *graph.readers[task])) for task in tasks], np.int64)


def crossing_bytes(problem: Problem, tasks: Sequence[str]) -> Floats:
    """For the cut before each task, and the one after the last: the bytes of the whole batch that cross it."""
    sizes = [problem.batch * problem.sample_bytes(task) for task in tasks]
    ending = np.bincount(last_readers(problem.graph, tasks) + 1, sizes, len(tasks) + 2)
    return np.cumsum(np.array([0, *sizes, 0]) - ending, dtype=float)[:-1]


def working_bytes(graph: Graph, tasks: Sequence[str], figures: Estimates[Floats]) -> Floats:
    """[config, task]: the kept tensors that are live, and the scratch, while each task runs."""
    change = np.hstack([figures.kept_bytes, np.zeros((len(figures.kept_bytes), 2))])
    np.subtract.at(change.T, last_readers(graph, tasks) + 1, figures.kept_bytes.T)
    return np.asarray(change.cumsum(axis=1)[:, :-2] + figures.scratch_bytes)


def best_estimates(
    analytical: AnalyticalModel, target: PlanTarget, tasks: Sequence[str], run: RunShape, *, kept: bool = True
) -> Floats:
    """[field of Estimates, penalty level, task]. A task that cannot run in these bands is made too large to fit."""
    too_large = np.array([Estimates(0, 0, 0, 0, 2.0 * target.capacity, 0, 0)] * len(_LEVELS))
    figures = [
        analytical.ranking(task, run, target, kept=kept).best
        if run.bands == 1 or has_rows(analytical.problem.graph, task, run.bands)
        else too_large
        for task in tasks
    ]
    return np.array(figures).T


def estimate_configs(
    analytical: AnalyticalModel, target: PlanTarget, tasks: tuple[str, ...], *, grouped: bool = True
) -> ConfigCosts:
    """Without `grouped`, tasks run one after another on the whole batch."""
    batch = analytical.problem.batch
    levels = _LEVELS if grouped else _LEVELS[-1:]
    runs = [RunShape(samples, 1, target.cores) for samples in (step_sizes(batch) if grouped else [batch])]
    if grouped:
        thrifty = Estimates(*best_estimates(analytical, target, tasks, runs[0])[:, -1:])
        share = float(working_bytes(analytical.problem.graph, tasks, thrifty).max()) / target.capacity
        if share > _BANDED_SHARE:
            runs += sorted({RunShape(1, max(round(share * factor), 2), target.cores) for factor in _BAND_FACTORS})
    configs = [Segment(tasks, batch, spilled=True, penalty_level=0)]
    configs += [Segment(tasks, run.samples, run.bands, penalty_level=level) for run in runs for level in levels]
    blocks = [best_estimates(analytical, target, tasks, RunShape(batch, 1, target.cores), kept=False)[:, :1]]
    blocks += [best_estimates(analytical, target, tasks, run)[:, levels] for run in runs]
    return ConfigCosts(configs, Estimates(*np.concatenate(blocks, axis=1)))


def measure_configs(
    solver: ChainSolver, tasks: tuple[str, ...], cores: tuple[int, ...], near: set[int], enough: Callable[[], bool]
) -> ConfigCosts:
    """Solves the whole chain in each configuration: the step sizes in `near`, then the next nearest until `enough`."""
    analytical, target = solver.analytical, solver.target
    graph, batch = analytical.problem.graph, analytical.problem.batch
    configs, figures = list[Segment](), list[list[Estimates[float]]]()

    def measure(samples: int, level: int, spilled: bool) -> None:
        layers = []
        for task in tasks:
            ranking = analytical.ranking(task, RunShape(samples, 1, target.cores), target, kept=not spilled)
            oversize = Estimates(*ranking.best[-1]).kept_bytes > _OVERSIZE_SHARE * target.capacity
            keep = frozenset(graph.readers[task]) & ({task} if spilled else inside)
            ranked = ranking.options[level][: 1 if oversize else None]
            layers.append(LayerContext(task, batch_slice(batch, samples), cores, keep, ranked))
        choices = solver.solve(layers, {}, MEMORY_PENALTIES[level], target.capacity)
        configs.append(Segment(tasks, samples, 1, 1, spilled, level, tuple(choice.option for choice in choices)))
        figures.append([choice.figures for choice in choices])

    inside = set(tasks)
    measure(batch, 0, spilled=True)
    for done, size in enumerate(sorted(step_sizes(batch), key=lambda size: min(max(size / n, n / size) for n in near))):
        if done >= len(near) and enough():
            break
        for level in _LEVELS:
            measure(size, level, spilled=False)
    return ConfigCosts(configs, Estimates(*np.array(figures).transpose(2, 0, 1)))
