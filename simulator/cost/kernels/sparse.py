"""Sparse vectors, as arrays of entries. A task's cost is stored this way, so its size follows what the task uses."""

from typing import NamedTuple

import numpy as np

from simulator.jit import Floats, Ints, Records, fixed_kernel, helper, inlined, kernel, record_type


class Entry(NamedTuple):
    place: np.int32
    amount: float


class SparseRows(NamedTuple):
    """Some sparse vectors for each of some tasks."""

    entries: Records
    starts: Ints  # [task, row]: where the row's entries begin; a last column has where the task's entries end


ENTRY = record_type(Entry)


@inlined
def row_of(rows: SparseRows, task: int, row: int) -> Records:
    return rows.entries[rows.starts[task, row] : rows.starts[task, row + 1]]


@helper
def append_nonzero(dense: Floats, first_place: int, entries: Records, count: int) -> int:
    """Appends the nonzero amounts from `first_place` on to the `count` entries so far, and returns the new count."""
    for place in range(first_place, len(dense)):
        if dense[place]:
            entries[count].place = place
            entries[count].amount = dense[place]
            count += 1
    return count


@kernel
def to_sparse(dense: Floats) -> Records:
    count = 0
    for amount in dense:
        count += amount != 0
    entries = np.empty(count, ENTRY)
    append_nonzero(dense, 0, entries, 0)
    return entries


@fixed_kernel
def add_to(dense: Floats, sparse: Records) -> None:
    for entry in sparse:
        dense[entry.place] += entry.amount


@fixed_kernel
def copy_rows(source: SparseRows, rows: SparseRows, task: int, start: int) -> None:
    """Gives a task the first rows of `source`, which has one task, and stores their entries from `start` on."""
    for number in range(source.starts[0, rows.starts.shape[1] - 1]):
        rows.entries[start + number].place = source.entries[number].place
        rows.entries[start + number].amount = source.entries[number].amount
    for row in range(rows.starts.shape[1]):
        rows.starts[task, row] = start + source.starts[0, row]
