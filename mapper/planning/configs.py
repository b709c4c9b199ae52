"""What each task would cost in each style of segment: by formula, or measured with the simulator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import MEMORY_PENALTIES, AnalyticalModel, Option, PlanTarget
from mapper.planning.chains import ChainSolver, LayerContext, batch_slice
from simulator.estimate.splits import Estimates, RunShape
from simulator.graph import ROWS, Graph, LoopKind
from simulator.jit import Floats, Ints
from simulator.schedule.nodes import Mapping

_MOST_STEP_SIZES = 8
_HOPELESS_SHARE = 0.8  # of SRAM: a task whose output alone takes more is not worth measuring in that style


class SegmentConfig(NamedTuple):
    samples: int
    bands: int
    memory_penalty: int  # a place in RENTS
    spilled: bool = False


class ConfigCosts(NamedTuple):
    tasks: tuple[str, ...]
    configs: list[SegmentConfig]
    figures: Estimates  # each field is [style, task]
    options: list[list[Option]] | None  # [style][task], if they were measured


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


def working_bytes(figures: Estimates, last_reader: Ints) -> Floats:
    """[style, task]: the kept tensors that are live, and the scratch, while each task runs."""
    change = np.zeros((len(figures.kept_bytes), len(last_reader) + 1))
    change[:, :-1] = figures.kept_bytes
    np.subtract.at(change.T, np.minimum(last_reader, len(last_reader) - 1) + 1, figures.kept_bytes.T)
    live: Floats = change.cumsum(axis=1)[:, :-1]
    return live + figures.scratch_bytes


def estimated(
    analytical: AnalyticalModel, target: PlanTarget, tasks: Sequence[str], run: RunShape, *, kept: bool = True
) -> Floats:
    """[field, rent, task]. A task that cannot run in these bands gets figures that nothing can afford."""
    unaffordable = np.zeros((len(MEMORY_PENALTIES), len(Estimates._fields)))
    unaffordable[:, Estimates._fields.index("resident_bytes")] = 2 * target.capacity
    figures = [
        analytical.ranking(task, run, target, kept=kept).best
        if run.bands == 1 or has_rows(analytical.problem.graph, task, run.bands)
        else unaffordable
        for task in tasks
    ]
    return np.array(figures).T


def estimate_configs(
    analytical: AnalyticalModel, target: PlanTarget, tasks: Sequence[str], *, grouped: bool = True
) -> ConfigCosts:
    """Without `grouped`, tasks run one after another on the whole batch."""
    batch, penalties = (
        analytical.problem.batch,
        list(range(len(MEMORY_PENALTIES))) if grouped else [len(MEMORY_PENALTIES) - 1],
    )
    runs = [RunShape(samples, 1, target.cores) for samples in (step_sizes(batch) if grouped else [batch])]
    runs += [RunShape(1, bands, target.cores) for bands in (_band_counts(analytical, target, tasks) if grouped else ())]
    configs = [
        SegmentConfig(batch, 1, 0, spilled=True),
        *(SegmentConfig(run.samples, run.bands, memory_penalty) for run in runs for memory_penalty in penalties),
    ]
    blocks = [estimated(analytical, target, tasks, RunShape(batch, 1, target.cores), kept=False)[:, :1]]
    blocks += [estimated(analytical, target, tasks, run)[:, penalties] for run in runs]
    return ConfigCosts(tuple(tasks), configs, Estimates(*np.concatenate(blocks, axis=1)), None)


def measure_configs(
    analytical: AnalyticalModel,
    target: PlanTarget,
    mapping: Mapping,
    tasks: Sequence[str],
    favourites: Sequence[int],
    width: int,
    spend: Callable[[int], None],
    enough: Callable[[], bool],
) -> ConfigCosts:
    """Solves the whole chain in each style, step sizes near the `favourites` first, until it is `enough`."""
    assert mapping.binding is not None
    graph, batch, inside = analytical.problem.graph, analytical.problem.batch, set(tasks)
    sizes = sorted(step_sizes(batch), key=lambda size: min(max(size / f, f / size) for f in favourites))
    wanted = [
        SegmentConfig(batch, 1, 0, spilled=True),
        *(SegmentConfig(size, 1, memory_penalty) for size in sizes for memory_penalty in range(len(MEMORY_PENALTIES))),
    ]
    configs, solutions = list[SegmentConfig](), []
    with analytical.model.at(mapping) as (ledger, _):
        solver = ChainSolver(analytical, ledger, target, spend)
        for config in wanted:
            if config.memory_penalty == 0 and len(configs) > len(set(favourites)) * len(MEMORY_PENALTIES) and enough():
                break
            iterations, layers = batch_slice(batch, config.samples), []
            for task in tasks:
                ranking = analytical.ranking(
                    task, RunShape(config.samples, 1, target.cores), target, kept=not config.spilled
                )
                hopeless = Estimates(*ranking.best[-1]).kept_bytes > _HOPELESS_SHARE * target.capacity
                keep = frozenset(graph.readers[task]) & ({task} if config.spilled else inside)
                ranked = ranking.options[config.memory_penalty][: 1 if hopeless else None]
                layers.append(LayerContext(task, iterations, mapping.binding[: target.cores], keep, ranked))
            configs.append(config)
            solutions.append(solver.solve(layers, {}, width, MEMORY_PENALTIES[config.memory_penalty], target.capacity))
    figures = np.array([[choice.figures for choice in solution] for solution in solutions]).transpose(2, 0, 1)
    return ConfigCosts(
        tuple(tasks), configs, Estimates(*figures), [[c.option for c in solution] for solution in solutions]
    )


def _band_counts(analytical: AnalyticalModel, target: PlanTarget, tasks: Sequence[str]) -> list[int]:
    """Bands are worth trying only where one sample's tensors crowd the cores."""
    figures = Estimates(*estimated(analytical, target, tasks, RunShape(1, 1, target.cores))[:, -1:])
    crowding = float(working_bytes(figures, last_readers(analytical.problem.graph, tasks)).max()) / target.capacity
    return sorted({max(round(crowding * factor), 2) for factor in (0.4, 0.8, 1.4, 2, 3)}) if crowding > 0.7 else []
