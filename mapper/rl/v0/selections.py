"""Which tasks an action applies to, and which cores they may use."""

from collections.abc import Collection, Sequence
from itertools import pairwise, takewhile

from simulator.cost import Partition
from simulator.schedule.nodes import Group, Node, Order

Selection = tuple[int, ...]
"""Tasks, by their places in the graph. The cursor is on the first."""

_RUN_LENGTHS = (1, 2, 3, 5, 8)


def selections_at(
    order: Sequence[int], place: int, partitions: Sequence[Partition], segment: Collection[int]
) -> list[Selection]:
    """In turn: the task at `place` in `order`, longer runs from it with their repeats, then a stretch or a segment.

    A change of layout in one task alone costs two reshuffles, so most gains need several tasks to change together.
    """
    first = order[place]
    checked = 1
    found: list[Selection] = [(first,)]
    starts = [start for start, task in enumerate(order) if partitions[task] is partitions[first]]
    for length in (length for length in _RUN_LENGTHS if place + length <= len(order)):
        for step in range(checked, length):
            partition = partitions[order[place + step]]
            starts = [start for start in starts if start + step < len(order)]
            starts = [start for start in starts if partitions[order[start + step]] is partition]
        repeats = (task for start in starts for task in order[start : start + length])
        found.append(tuple(dict.fromkeys((*order[place : place + length], *repeats))))
        checked = length
    split = partitions[first].split
    if not place or partitions[order[place - 1]].split != split:
        found.append(tuple(takewhile(lambda task: partitions[task].split == split, order[place:])))
    if not place or order[place - 1] not in segment:
        found.append(tuple(task for task in order[place:] if task in segment))
    return list(dict.fromkeys(found))


def most_pieces(path: Sequence[Node], cores: int) -> int:
    """For the task at the end of a path: its own share, and its part of the cores that its segment leaves."""
    share = cores
    copies = 1
    for parent, node in pairwise(path[1:]):
        assert isinstance(parent, Group)
        if parent.order is Order.PIPELINE or parent.copy_cores:
            copies *= parent.copies
            own = node.used_cores if parent.order is Order.PIPELINE else parent.first_copy_cores
            share = len(own) + (cores - len(path[1].used_cores)) // copies
    return share // path[-1].copies


def may_use_any_core(path: Sequence[Node]) -> bool:
    """Whether no pipeline or copy ties the task to a share of the cores."""
    return not any(node.copies > 1 or (isinstance(node, Group) and node.order is Order.PIPELINE) for node in path[1:])
