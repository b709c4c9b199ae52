"""Rough formulas for what each action would change. They are features for an agent, never a cost.

Consecutive cores lie close together, so the distance that data travels follows from which digits of a piece's
number differ between a producer and its reader.
"""

from math import ceil, log1p, sqrt

import numpy as np
from numpy.typing import NDArray

from mapper.rl.v0 import tables as t
from mapper.rl.v0.actions import WIDTH, C
from mapper.rl.v0.patterns import apply_pattern, fingerprint, mix, restore
from mapper.rl.v0.tables import BOX, ORDER, PARTS, Tables
from simulator.jit import Floats, Ints, helper, kernel

CYCLES, COMPUTE, LINK, DRAM, PRELOAD, NOC_ENERGY, SRAM_ENERGY, RESIDENT, KEPT, SCRATCH, PIECES = range(TERMS := 11)

ACTION_FEATURES = 16
"""The first says whether the action is open, and the second is its estimated gain."""

# The entries of `scales`: the cost of a cycle and of a picojoule, and the free SRAM of the segment and the selection.
PER_CYCLE, PER_PICOJOULE, SEGMENT_ROOM, ROOM = range(4)

_RESOLUTION = 5e-5  # of the cost: smaller changes look alike


@kernel
def estimate_actions(
    tables: Tables,
    states: Ints,
    kept: Ints,
    selected: Ints,
    patterns: Ints,
    templates: Ints,
    scales: Floats,
    features: NDArray[np.float32],
    keys: Ints,
) -> None:
    """Fills in each pattern's features, and a key that is the same for the same edit in the same surroundings."""
    reads, starts, chip = tables.reads, tables.starts, tables.chip
    changed = np.zeros(len(states), np.int64)
    for task in selected:
        changed[task] = 1
    affected = [task for task in range(len(states)) if _is_affected(reads, starts, changed, task)]
    before = np.zeros((len(states), TERMS))
    terms = np.zeros((1, TERMS))
    delta = np.zeros(TERMS)
    after = states.copy()
    current_cost = 1e-12
    for task in affected:
        before[task, COMPUTE] = _compute(tables, states, task)
        _estimate(tables, states, states, kept, task, before, task)
        current_cost += _cost(before[task], chip, scales)
    for action in range(len(patterns)):
        kind, a, b = patterns[action, 0], patterns[action, 1], patterns[action, 2]
        count = key = 0
        for task in selected:
            changed[task] = apply_pattern(tables.shapes, chip, states, after, task, kind, a, b, templates)
            if changed[task]:
                count += 1
                key = mix(mix(key, fingerprint(states, task)), fingerprint(after, task))
        if not count:
            continue
        delta[:] = 0
        scratch = kept_growth = -np.inf
        for task in affected:
            if _is_affected(reads, starts, changed, task):
                terms[0, COMPUTE] = before[task, COMPUTE]
                if changed[task]:
                    terms[0, COMPUTE] = _compute(tables, after, task)
                _estimate(tables, states, after, kept, task, terms, 0)
                for term in range(TERMS):
                    delta[term] += terms[0, term] - before[task, term]
                scratch = max(scratch, terms[0, SCRATCH] - before[task, SCRATCH])
                kept_growth = max(kept_growth, terms[0, KEPT] - before[task, KEPT])
        for task in selected:
            if changed[task]:
                restore(states, after, task)
        gain = -_cost(delta, chip, scales)
        keys[action] = key = mix(key, int(delta[NOC_ENERGY] + delta[SRAM_ENERGY])) + 1
        if key in keys[:action]:  # an earlier action does the same
            continue
        row = features[action]
        per_cycle = scales[PER_CYCLE]
        row[0] = 1
        row[1] = _squash_share(gain)
        row[2] = squash(100 * gain / current_cost)
        for term in (CYCLES, COMPUTE, LINK):
            row[3 + term] = _squash_share(delta[term] * per_cycle)
        row[6] = _squash_share(delta[DRAM] / chip[t.DRAM_BANDWIDTH] * per_cycle)
        row[7] = _squash_share(delta[PRELOAD] / chip[t.DRAM_BANDWIDTH] * per_cycle)
        row[8] = _squash_share(delta[NOC_ENERGY] * scales[PER_PICOJOULE])
        row[9] = _squash_share(delta[SRAM_ENERGY] * scales[PER_PICOJOULE])
        row[10] = squash(10 * delta[RESIDENT] / scales[SEGMENT_ROOM])
        row[11] = squash(10 * scratch / scales[ROOM])
        row[12] = squash(10 * kept_growth / scales[ROOM])
        row[13] = squash(30 * delta[PIECES] / count / chip[t.ALL_CORES])
        row[14] = squash(count)
        row[15] = count / len(selected)


@helper
def squash(value: float) -> float:
    """A signed logarithm, within the bounds of the observation."""
    size = min(log1p(abs(value)) / 3, 4.0)
    return size if value >= 0 else -size


@helper
def _squash_share(share: float) -> float:
    return squash(share / _RESOLUTION)


@helper
def _cost(terms: Floats, chip: Floats, scales: Floats) -> float:
    energy = terms[NOC_ENERGY] + terms[SRAM_ENERGY] + (terms[DRAM] + terms[PRELOAD]) * chip[t.DRAM_ENERGY]
    cycles = terms[CYCLES] + 0.5 * terms[PRELOAD] / chip[t.DRAM_BANDWIDTH]
    return float(cycles * scales[PER_CYCLE] + energy * scales[PER_PICOJOULE])


@helper
def _is_affected(reads: Floats, starts: Ints, changed: Ints, task: int) -> bool:
    """Whether the task or one of its producers is marked in `changed`."""
    for read in range(starts[task, 0], starts[task + 1, 0]):
        if reads[read, t.PRODUCER] >= 0 and changed[int(reads[read, t.PRODUCER])]:
            return True
    return bool(changed[task])


@helper
def _extent(states: Ints, task: int, slot: int) -> float:
    return float(ceil(states[task, BOX + slot] / states[task, PARTS + slot]))


@helper
def _compute(tables: Tables, states: Ints, task: int) -> float:
    shapes, _, unrollings, starts, chip = tables
    points = 1.0
    finishing = shapes[task, t.OUTPUT_OPS]
    least = np.inf
    for slot in range(WIDTH):
        points *= _extent(states, task, slot)
        if shapes[task, t.IN_OUTPUT + slot]:
            finishing *= _extent(states, task, slot)
    for unrolling in range(starts[task, 1], starts[task + 1, 1]):
        array = unrollings[unrolling, t.PASS_CYCLES] * points
        for slot in range(WIDTH):
            factor = unrollings[unrolling, slot]
            if factor > 1:
                extent = _extent(states, task, slot)
                array *= ceil(extent / factor) / extent
        vector = unrollings[unrolling, t.POINT_CYCLES] * points + finishing
        least = min(least, max(array, vector) if chip[t.OVERLAP] else array + vector)
    return float(least * states[task, t.RUNS])


@helper
def _mean_distance(cores: float) -> float:
    """The mean distance between two of so many consecutive cores."""
    return 2 / 3 * (cores - 1) / sqrt(cores)


@helper
def _span(states: Ints, task: int, slot: int) -> int:
    """How many consecutive pieces it takes to go once through a loop's parts; all the pieces, for slot -1."""
    span = 1
    for place in range(WIDTH - 1, -1, -1):
        span *= states[task, PARTS + states[task, ORDER + place]]
        if states[task, ORDER + place] == slot:
            break
    return span


@helper
def _estimate(tables: Tables, before: Ints, states: Ints, kept: Ints, task: int, terms: Floats, row: int) -> None:
    """Fills in a row of `terms`, which has the task's compute cycles already."""
    shapes, reads, _, starts, chip = tables
    runs = states[task, t.RUNS]
    pieces = _span(states, task, -1)
    dram = preload = hops = preload_hops = arriving = resident = 0.0
    for read in range(starts[task, 0], starts[task + 1, 0]):
        producer = int(reads[read, t.PRODUCER])
        from_sram = producer >= 0 and kept[read] > 0
        if producer >= 0 and states[producer, t.KEEPS] != before[producer, t.KEEPS]:
            from_sram = states[producer, t.KEEPS] > 0
        need = reads[read, t.BYTES]  # the bytes that one piece reads
        distinct = sharers = local = 1.0  # different parts, pieces that share one, and the share that is on the core
        tree = travel = 0.0  # hops of the multicast tree, and from the producer
        span = pieces
        for place in range(WIDTH):
            slot = states[task, ORDER + place]
            parts = states[task, PARTS + slot]
            size, halo = reads[read, t.SIZE + slot], reads[read, t.HALO + slot]
            extent = states[task, BOX + slot] / parts
            if size:
                need *= (extent + halo) / (size + halo)
            if parts == 1:
                continue
            stride = span // parts
            if size:
                match = int(reads[read, t.MATCH + slot])
                aligned = 1
                if from_sram and match >= 0 and _span(states, producer, match) == span:
                    aligned = min(parts, states[producer, PARTS + match])
                border = halo * (parts - 1) / parts / (extent + halo)
                travel += _mean_distance(span / aligned) - _mean_distance(stride) + border * sqrt(stride)
                distinct *= parts
                local = local * aligned / parts * (1 - border)
            elif slot != C or not reads[read, t.LATE]:
                tree += sharers * (parts - 1) * sqrt(stride)
                sharers *= parts
                local /= parts
            span = stride
        if from_sram:
            theirs = _span(states, producer, -1)
            if theirs > pieces:
                travel = travel + _mean_distance(theirs) - _mean_distance(pieces)
                local = local * pieces / theirs
            hops += need * distinct * (tree + travel)
            arriving += need * (1 - local)
        elif producer == t.WEIGHT and states[task, t.HELD]:
            resident += need
            preload += need * distinct * chip[t.HAS_DRAM]
            preload_hops += need * distinct * chip[t.HAS_DRAM] * (tree + chip[t.PORT_HOPS])
        else:
            dram += need * distinct
            arriving += need
            hops += need * distinct * (tree + chip[t.PORT_HOPS])
    output = shapes[task, t.OUTPUT_BYTES]
    senders = states[task, PARTS + C] - 1
    for slot in range(WIDTH):
        if shapes[task, t.IN_OUTPUT + slot]:
            output *= states[task, BOX + slot] / states[task, PARTS + slot]
    owners = pieces / (senders + 1)
    sums = output * chip[t.SUM_RATIO] * senders
    span = _span(states, task, C)
    hops += sums * owners * (_mean_distance(span) - _mean_distance(span / (senders + 1))) * 2
    if states[task, t.SPILLS]:
        dram += output * owners
        hops += output * owners * chip[t.PORT_HOPS]
    link = runs * max(0.7 * (arriving + sums), hops / (1.5 * chip[t.ALL_CORES])) / chip[t.LINK_BANDWIDTH]
    copies = states[task, t.COPIES]
    compute = terms[row, COMPUTE]
    moving = max(link, runs * copies * dram / chip[t.DRAM_BANDWIDTH])
    terms[row, CYCLES] = max(compute, moving) if chip[t.OVERLAP] else compute + moving
    terms[row, LINK] = link
    terms[row, DRAM] = runs * copies * dram
    terms[row, PRELOAD] = copies * preload
    terms[row, NOC_ENERGY] = copies * (runs * hops + preload_hops) * chip[t.HOP_ENERGY]
    written = (runs * arriving + resident) * pieces + 3 * runs * sums * owners
    terms[row, SRAM_ENERGY] = copies * written * chip[t.WRITE_ENERGY]
    terms[row, RESIDENT] = resident
    terms[row, KEPT] = output * (states[task, t.KEEPS] > 0)
    terms[row, SCRATCH] = arriving + 2 * output * chip[t.SUM_RATIO] * (senders > 0)
    terms[row, PIECES] = pieces
