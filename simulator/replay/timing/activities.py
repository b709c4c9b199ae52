"""Collects activities and what they wait for, and cuts them into slices."""

from collections.abc import Iterable, Sequence

import numpy as np

from simulator.jit import Floats, Ints
from simulator.replay.timing.arrays import NONE, Activities
from simulator.replay.timing.trees import Bundle

# A prefetch goes in chunks no larger than this, as DRAM does not interrupt one for a load that is needed now.
_PREFETCH_CHUNK_BYTES = 2048


def starts_of(owners: Ints, count: int) -> Ints:
    """Where each owner's entries begin, once they are sorted by owner."""
    return np.concatenate([[0], np.bincount(owners, minlength=count).cumsum()]).astype(np.int64)


def grouped(pairs: Ints, count: int) -> tuple[Ints, Ints]:
    """Pairs of (owner, entry), as a list of lists."""
    return starts_of(pairs[:, 0], count), np.ascontiguousarray(pairs[np.argsort(pairs[:, 0], kind="stable"), 1])


class Scripts:
    """An activity's `share` is its part of a piece's run, and so of the slices that a run is cut into."""

    def __init__(self, overlap: bool) -> None:
        self._overlap = overlap
        self.starts = [0]
        self._rows: list[tuple[int, int, int, int, bool]] = []
        self._amounts: list[tuple[float, float]] = []
        self._follows: list[tuple[int, int]] = []
        self._paces: list[tuple[int, int]] = []
        self._portions: list[tuple[float, float]] = []

    def close(self) -> int:
        """Ends the script that the last activities belong to, and returns its number."""
        self.starts.append(len(self._rows))
        return len(self.starts) - 2

    def compute(self, unit: int, cycles: int, macs: int, share: float) -> int:
        return self._add(unit, NONE, macs, cycles, share, False)

    def transfer(self, bundle: int, share: float, prefetch: bool = False) -> int:
        return NONE if bundle == NONE else self._add(NONE, bundle, 0, 0, share, prefetch)

    def barrier(self, before: Iterable[int]) -> int:
        barrier = self._add(NONE, NONE, 0, 0, 0, False)
        for activity in before:
            self.follow(activity, barrier)
        return barrier

    def follow(self, first: int, then: int) -> None:
        if first != NONE and then != NONE:
            self._follows.append((first, then))

    def stream(self, source: int, consumer: int, portion: tuple[float, float] = (0.0, 1.0)) -> None:
        """With overlap, `consumer` keeps pace with a portion of `source`; without, it waits for the end."""
        if not self._overlap:
            self.follow(source, consumer)
        elif source != NONE and consumer != NONE:
            self._paces.append((source, consumer))
            self._portions.append(portion)

    def sliced(self, bundles: Sequence[Bundle], plays: Ints, choices: Sequence[int], most_hops: int) -> Activities:
        """With the first of `choices` as the slices of a run for which all `plays` take at most `most_hops` hops."""
        count = len(self._rows)
        unit, bundle, macs, script, prefetch = np.array(self._rows, np.int64).reshape(count, 5).T
        cycles, share = np.array(self._amounts, np.float64).reshape(count, 2).T
        figures = [(b.hops, b.nbytes, b.latency, b.least_cycles) for b in bundles]
        hops, nbytes, latency, least_cycles = np.array([*figures, (1, 0, 0, 1)], np.float64)[bundle].T

        def cut(per_run: int) -> Floats:
            return np.asarray(np.maximum(np.ceil(np.minimum(share, 1) * per_run - 1e-9), 1))

        per_run = next((n for n in choices if (cut(n) * hops * plays[script]).sum() <= most_hops), choices[-1])
        burst = np.maximum(np.ceil(prefetch * nbytes / _PREFETCH_CHUNK_BYTES / per_run), 1)
        slices = (cut(per_run) * burst).astype(np.int64)
        # Two slices are under way, and as many more as it takes to fill the route.
        window = np.where(bundle == NONE, 1, 2 + np.ceil(latency * slices / least_cycles))
        follows, paces = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (self._follows, self._paces))
        waits = np.bincount(follows[:, 1], minlength=count)
        return Activities(
            np.stack([unit, bundle, macs, script, waits, window, burst], axis=1).astype(np.int64),
            cycles / slices,
            np.concatenate([[0], slices.cumsum()]).astype(np.int64),
            np.repeat(np.arange(count), slices),
            *grouped(follows, count),
            *grouped(paces, count),
            *grouped(paces[:, ::-1], count),
            np.array(self._portions, np.float64).reshape(-1, 2)[np.argsort(paces[:, 1], kind="stable")],
        )

    def _add(self, unit: int, bundle: int, macs: int, cycles: int, share: float, prefetch: bool) -> int:
        self._rows.append((unit, bundle, macs, len(self.starts) - 1, prefetch))
        self._amounts.append((cycles, share))
        return len(self._rows) - 1
