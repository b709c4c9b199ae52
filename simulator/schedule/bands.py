"""Works out which rows each task of a group must compute for each band of the group's last task."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from simulator.errors import StmapError
from simulator.graph import ROWS, Graph, LoopKind, Source, Task

Rows = tuple[tuple[int, int], ...]
"""A half-open range of rows for each band; it may be empty."""


@lru_cache(maxsize=512)
def band_rows(graph: Graph, tasks: tuple[str, ...], bands: int) -> Mapping[str, Rows]:
    """Derives the rows backwards from the last of `tasks`. Rows that bands share are computed in each of them."""
    check_bandable(graph, tasks)
    height = graph.by_name[tasks[-1]].loops[ROWS]
    if bands > height:
        raise StmapError(f"{bands} bands are more than the {height} rows of {tasks[-1]!r}; use {height} at most")
    rows = {tasks[-1]: tuple(pairwise(height * band // bands for band in range(bands + 1)))}
    for name in reversed(tasks[:-1]):
        task = graph.by_name[name]
        readers = [graph.by_name[reader] for reader in graph.readers[name]]
        needed = [_needed(task, [(reader, rows[reader.name][band]) for reader in readers]) for band in range(bands)]
        rows[name] = _without_gaps(needed, task.loops[ROWS])
    return rows


def check_bandable(graph: Graph, tasks: tuple[str, ...]) -> None:
    inside = set(tasks)
    for name in tasks:
        task = graph.by_name[name]
        if task.kinds.get(ROWS) is not LoopKind.PARALLEL or LoopKind.ORDERED in task.kinds.values():
            raise StmapError(f"{name!r} has no independent rows (loop y); leave it out of the group")
        if graph.is_stateful(name):
            raise StmapError(f"{name!r} has state, which each row must update once; leave it out of the group")
    for name in tasks[:-1]:
        outside = [reader for reader in graph.readers[name] if reader not in inside]
        if outside or name in graph.results:
            user = repr(outside[0]) if outside else "the model's output"
            raise StmapError(f"{name!r} is needed outside the group, by {user}; only the last task's output may be")
        for reader in graph.readers[name]:
            for _, source in graph.by_name[reader].reads:
                if source.tensor == name and not follows_rows(graph, source):
                    raise StmapError(f"each row of {reader!r} needs all rows of {name!r}; end the group before it")


def follows_rows(graph: Graph, source: Source) -> bool:
    """Whether the rows that `source` reads of a task's output depend on the reader's own row."""
    loops = graph.by_name[source.tensor].output_loops
    return ROWS in loops and any(var.name == ROWS for var in source.index[loops.index(ROWS)].variables)


def _needed(task: Task, readers: list[tuple[Task, tuple[int, int]]]) -> tuple[int, int]:
    axis = task.output_loops.index(ROWS)
    spans = [
        region[axis]
        for reader, (first, stop) in readers
        for _, source in reader.reads
        if source.tensor == task.name and first < stop and (region := source.region({ROWS: (first, stop - 1)}))
    ]
    return (min(span.start for span in spans), max(span.stop for span in spans)) if spans else (0, 0)


def _without_gaps(needed: list[tuple[int, int]], height: int) -> Rows:
    """Adds the rows that nothing reads, such as those that a stride skips, so that the whole task is computed."""
    rows, covered = list(needed), 0
    in_use = sorted((band for band, (first, stop) in enumerate(rows) if first < stop), key=needed.__getitem__)
    for band in in_use:
        first, stop = rows[band]
        rows[band] = (min(first, covered), stop)
        covered = max(covered, stop)
    if covered < height:
        last = in_use[-1] if in_use else 0
        rows[last] = (rows[last][0], height)
    return tuple(rows)
