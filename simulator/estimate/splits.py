"""Ranks all the ways to split a task over some cores, by formula, in one vectorised pass."""

from __future__ import annotations

from functools import lru_cache
from math import sqrt
from typing import NamedTuple, TypeVar

import numpy as np

from simulator.cost.kernels.arrays import BITS, LATE, LOOPS
from simulator.estimate.footprints import Footprints
from simulator.estimate.rates import PRELOAD_EXPOSED, NetworkAverages, ObjectiveWeights
from simulator.graph import ROWS, LoopKind
from simulator.jit import Floats, Ints
from simulator.schedule.problem import Problem

Split = tuple[tuple[str, int], ...]
_Size = TypeVar("_Size", float, Floats)

# Pieces that differ in the last loop are neighbours, which suits partial sums best, and then multicast inputs.
_LOOP_ORDER = {loop: place for place, loop in enumerate(("n", "b", "g", "z", "y", "x", "k", "c"))}
_MOST_PART_COUNTS = 14
_MOST_SPLIT_LOOPS = 3  # beside the batch
_BUSIEST_LINK_SHARE = 0.75  # of what a core receives, under dimension-order routes
_MISALIGNED_SHARE = 0.2  # of a kept input, which crosses the chip because its producer is split otherwise
_STAYING_SHARE = 0.65  # of SRAM: the most that an operand may take to stay while another passes by
_PASSING_SHARE = 1 / 12  # of SRAM: what the tiles of passing operands take
_KEPT_PRICE = 2e-4  # for a core full of activations


class RunShape(NamedTuple):
    """How a task's segment runs it."""

    samples: int
    bands: int
    cores: int


class Estimates(NamedTuple):
    """For each split, over all runs."""

    cycles: Floats
    price: Floats  # of all but time
    dram_bytes: Floats
    preload_bytes: Floats
    resident_bytes: Floats  # on the fullest core, as are the next two
    scratch_bytes: Floats
    kept_bytes: Floats


class SplitTable:
    """The splits of one task in one kind of run, with the terms of their estimated cost in one run."""

    def __init__(self, problem: Problem, network: NetworkAverages, shape: Footprints, run: RunShape) -> None:
        self._problem, self._network, self._shape = problem, network, shape
        self._runs = problem.batch // run.samples * run.bands * problem.graph.timesteps
        box = shape.extents.copy()
        box[0] = run.samples
        if run.bands > 1:
            box[shape.loops.index(ROWS)] = np.ceil(box[shape.loops.index(ROWS)] / run.bands)
        limits = tuple(int(extent) if kind.can_split else 1 for extent, kind in zip(box, shape.kinds, strict=True))
        self.parts = _part_counts(limits, run.cores)
        extents, mean = np.ceil(box / self.parts), box / self.parts
        self._pieces = self.parts.prod(axis=1)
        self._senders = self.parts[:, [kind is LoopKind.CONTRACTED for kind in shape.kinds]].prod(axis=1) - 1
        self._piece, self._output = shape.sizes(extents), shape.outputs(extents)
        self._all_output = shape.outputs(box[None])[0]
        # Pieces that differ only in loops that a read ignores share it.
        self._sharers = np.exp(np.log(self.parts) @ (~shape.depends).T).round()
        self._sent = shape.sizes(mean) * (self._pieces[:, None] / self._sharers)
        self._sharers = np.where(
            shape.is_late, np.maximum(self._sharers / (self._senders[:, None] + 1), 1), self._sharers
        )
        self._whole = shape.sizes(box[None])[0]
        self._held = self._piece if shape.resident is shape.fetched else shape.sizes(extents, resident=True)
        self._compute, self._array_energy = self._work(extents)
        self._spread = 2 / 3 * sqrt(run.cores)

    def split(self, row: int) -> Split:
        loops = [
            (loop, parts) for loop, parts in zip(self._shape.loops, self.parts[row].tolist(), strict=True) if parts > 1
        ]
        return tuple(sorted(loops, key=lambda item: _LOOP_ORDER.get(item[0], 1)))

    def estimate(
        self, objective: ObjectiveWeights, capacity: float, *, resident: bool, kept: bool, result: bool
    ) -> Estimates:
        """With weights `resident` or streamed, and activations `kept` or spilled; a `result` is written out anyway."""
        shape, chip, network, runs = self._shape, self._problem.chip, self._network, self._runs
        held = shape.is_weight & resident
        near = ~shape.is_weight & ~shape.is_input & kept
        far = ~held & ~near
        piece, sent, sharers = self._piece, self._sent, self._sharers
        tree = network.port_hops + sharers - 1
        halo = np.maximum(sent - self._whole, 0)
        remote = piece * np.minimum(1 - 1 / sharers + halo / np.maximum(sent, 1e-9), 1)
        fetched = np.where(near, remote, piece * far)
        weights, inputs = fetched @ (shape.is_weight & ~shape.is_late), fetched @ (~shape.is_weight & ~shape.is_late)
        others = fetched @ shape.is_late + self._output * (2 * shape.sum_ratio * (self._senders > 0) + (not kept))
        scratch, passes = estimate_tiled(weights, inputs, others, self._output * kept, capacity)
        again = np.where(shape.is_late, 1, passes[:, None])
        remote += _MISALIGNED_SHARE * (piece - remote)
        sums, written = self._all_output * shape.sum_ratio * self._senders, self._all_output * (result or not kept)
        dram = (sent * again) @ far + written
        hops = ((sent * (sharers - 1) + 1.3 * halo) * again + _MISALIGNED_SHARE * self._spread * self._whole) @ near
        hops += (sent * tree * again) @ far + written * network.port_hops + sums * np.sqrt(self._senders)
        arriving = remote @ near + (piece * again) @ far
        own_sums = self._output * shape.sum_ratio * self._senders
        moving = np.maximum(
            _BUSIEST_LINK_SHARE * (arriving + own_sums) / network.link_bandwidth, dram / chip.dram.bandwidth
        )
        cycles = np.maximum(self._compute, moving) if chip.core.overlap else self._compute + moving
        cycles = cycles + network.hop_cycles * 2 * np.sqrt(self._pieces - 1) * shape.nest.ordered_points
        preload = (sent if shape.resident is shape.fetched else self._held * self._pieces[:, None]) * chip.has_dram
        hops = runs * hops + (preload * tree) @ held
        energy = runs * (self._array_energy + (arriving * self._pieces + 2 * sums) * chip.energy.sram_write)
        energy += (runs * dram + preload @ held) * chip.dram.energy + hops * network.hop_energy
        energy += (self._held @ held) * self._pieces * chip.energy.sram_write
        kept_bytes = self._output * kept
        price = objective.picojoule * energy + objective.hop * hops + kept_bytes / capacity * _KEPT_PRICE
        price += np.maximum(kept_bytes / capacity - 0.45, 0)
        return Estimates(runs * cycles, price, runs * dram, preload @ held, self._held @ held, scratch, kept_bytes)

    def _work(self, extents: Floats) -> tuple[Floats, Floats]:
        """The cycles of the largest piece on its best unrolling, and the energy of all pieces' arithmetic."""
        nest, chip, shape = self._shape.nest, self._problem.chip, self._shape
        task, unrollings = nest.task, nest.unrollings(())
        whole = [self._problem.batch, *(sum(task.density.get(loop, [size])) for loop, size in task.loops.items())]
        columns = [nest.loops[loop] for loop in shape.loops]
        points = np.tile(np.array(whole, float), (len(extents), 1))
        points[:, columns] *= extents / shape.extents
        passes = np.ones((len(extents), len(unrollings)))
        for loop in range(len(whole)):
            factors = unrollings[:, loop]
            passes *= np.ceil(points[:, loop, None] / factors - 1e-9) if factors.max() > 1 else points[:, loop, None]
        all_points, outputs = points.prod(axis=1), self._output * 8 / nest.output.bits
        ops = all_points * task.ops_per_point + outputs * (task.ops_per_output + self._senders)
        on_array = unrollings[:, -1]
        array = passes * (task.macs_per_point * on_array * nest.arithmetic.pace)
        vector = (ops[:, None] + all_points[:, None] * (task.macs_per_point * (on_array == 0))) / chip.core.vector_lanes
        cycles = np.maximum(array, vector) if chip.core.overlap else array + vector
        operands = [o for o in nest.arithmetic.operands if not o[LATE]]
        ignored = np.array([(~o[LOOPS] >> np.arange(len(whole))) & 1 for o in operands]).reshape(-1, len(whole))
        bytes_per_point = np.array([o[BITS] / 8 for o in operands]) @ np.exp(-ignored @ np.log(unrollings[:, :-1]).T)
        reads = bytes_per_point * unrollings[:, :-1].prod(axis=1) * passes
        best, rows = (cycles + 1e-9 * reads).argmin(axis=1), np.arange(len(extents))
        share = self._all_output / self._output * (self._senders + 1)
        return np.ceil(cycles[rows, best]), reads[rows, best] * share * chip.energy.sram_read


def estimate_tiled(weights: _Size, inputs: _Size, others: _Size, kept: _Size, capacity: float) -> tuple[_Size, _Size]:
    """The scratch of a piece that fetches so many bytes, and how many times it fetches them, once it is tiled well.

    The smaller of weights and inputs stays while the rest passes by. If neither can stay, both pass several times.
    """
    smaller = np.minimum(weights, inputs)
    room = np.minimum(np.maximum(0.85 * capacity - 2 * kept, capacity / 8), capacity * _STAYING_SHARE)
    scratch = np.minimum(smaller, room) + np.minimum(weights + inputs + others - smaller, capacity * _PASSING_SHARE)
    return scratch, 1 + (smaller > room) * (1.5 * np.sqrt(smaller / room) - 1)


def total_cost(
    estimates: Estimates, objective: ObjectiveWeights, dram_bandwidth: float, memory_penalty: float
) -> Floats:
    """`rent` is the price of a resident byte on each core."""
    cycles = estimates.cycles + PRELOAD_EXPOSED * estimates.preload_bytes / dram_bandwidth
    return estimates.price + objective.cycle * cycles + memory_penalty * estimates.resident_bytes


def other_orders(split: Split) -> list[Split]:
    """The same parts, numbered so that the pieces that share weights are neighbours instead."""
    order = tuple(sorted(split, key=lambda item: item[0] != "k"))
    return [] if order == split else [order]


@lru_cache(maxsize=1024)
def _part_counts(extents: tuple[int, ...], cores: int) -> Ints:
    """[split, loop]: those that use most of the cores, and plain ones that use fewer."""
    parts, pieces = np.ones((1, 0), np.int64), np.ones(1, np.int64)
    for extent in extents:
        counts = np.array(_worth_trying(extent, cores))
        rows, columns = np.nonzero(pieces[:, None] * counts <= cores)
        parts, pieces = np.column_stack([parts[rows], counts[columns]]), pieces[rows] * counts[columns]
        simple = (parts[:, 1:] > 1).sum(axis=1) <= _MOST_SPLIT_LOOPS
        parts, pieces = parts[simple], pieces[simple]
    plain = (pieces & (pieces - 1) == 0) & ((parts[:, 1:] > 1).sum(axis=1) <= 1)
    return np.compress(plain | (pieces >= 0.74 * pieces.max()), parts, axis=0)


def _worth_trying(extent: int, cores: int) -> list[int]:
    most = min(extent, cores)
    counts = [count for count in range(1, most + 1) if cores % count == 0 or count & (count - 1) == 0 or count == most]
    divisors = [count for count in range(2, most) if extent % count == 0 and count not in counts]
    return sorted(counts + divisors[: max(_MOST_PART_COUNTS - len(counts), 2)])
