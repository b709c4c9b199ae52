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

# What `survey` needs to know of the whole mapping.
PER_CYCLE, PER_PICOJOULE, SEGMENT_ROOM, ROOM = range(4)

_RESOLUTION = 5e-5  # of the cost: smaller changes look alike


@kernel
def survey(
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
    shapes, reads, unrollings, starts, chip = tables
    affected, changed = _affected(reads, starts, selected), np.zeros(len(states), np.int64)
    before, terms, delta = np.zeros((len(states), TERMS)), np.zeros((1, TERMS)), np.zeros(TERMS)
    after, stake = states.copy(), 1e-12
    for task in affected:
        before[task, COMPUTE] = _compute(shapes, unrollings, starts, chip, states, task)
        _estimate(shapes, reads, starts, chip, states, states, kept, task, before, task)
        stake += _price(before[task], chip, scales)
    for action in range(len(patterns)):
        kind, a, b = patterns[action, 0], patterns[action, 1], patterns[action, 2]
        count = key = 0
        for task in selected:
            changed[task] = apply_pattern(shapes, chip, states, after, task, kind, a, b, templates)
            if changed[task]:
                count, key = count + 1, mix(mix(key, fingerprint(states, task)), fingerprint(after, task))
        if not count:
            continue
        delta[:], scratch, kept_growth = 0, -np.inf, -np.inf
        for task in affected:
            touched = changed[task]
            for read in range(starts[task, 0], starts[task + 1, 0]):
                touched |= reads[read, t.PRODUCER] >= 0 and changed[int(reads[read, t.PRODUCER])]
            if touched:
                terms[0, COMPUTE] = before[task, COMPUTE]
                if changed[task]:
                    terms[0, COMPUTE] = _compute(shapes, unrollings, starts, chip, after, task)
                _estimate(shapes, reads, starts, chip, states, after, kept, task, terms, 0)
                for term in range(TERMS):
                    delta[term] += terms[0, term] - before[task, term]
                scratch = max(scratch, terms[0, SCRATCH] - before[task, SCRATCH])
                kept_growth = max(kept_growth, terms[0, KEPT] - before[task, KEPT])
        for task in selected:
            if changed[task]:
                restore(states, after, task)
        gain = -_price(delta, chip, scales)
        keys[action] = key = mix(key, int(delta[NOC_ENERGY] + delta[SRAM_ENERGY])) + 1
        repeated = False
        for earlier in range(action):
            repeated |= keys[earlier] == key
        if repeated:
            continue
        row, per_cycle = features[action], scales[PER_CYCLE]
        row[0], row[1], row[2] = 1, _soft(gain), squash(100 * gain / stake)
        row[3], row[4], row[5] = (
            _soft(delta[CYCLES] * per_cycle),
            _soft(delta[COMPUTE] * per_cycle),
            _soft(delta[LINK] * per_cycle),
        )
        row[6] = _soft(delta[DRAM] / chip[t.DRAM_BANDWIDTH] * per_cycle)
        row[7] = _soft(delta[PRELOAD] / chip[t.DRAM_BANDWIDTH] * per_cycle)
        row[8] = _soft(delta[NOC_ENERGY] * scales[PER_PICOJOULE])
        row[9] = _soft(delta[SRAM_ENERGY] * scales[PER_PICOJOULE])
        row[10] = squash(10 * delta[RESIDENT] / scales[SEGMENT_ROOM])
        row[11], row[12] = squash(10 * scratch / scales[ROOM]), squash(10 * kept_growth / scales[ROOM])
        row[13] = squash(30 * delta[PIECES] / count / chip[t.ALL_CORES])
        row[14], row[15] = squash(count), count / len(selected)


@helper
def squash(value: float) -> float:
    """A signed logarithm, within the bounds of the observation."""
    size = min(log1p(abs(value)) / 3, 4.0)
    return size if value >= 0 else -size


@helper
def _soft(share: float) -> float:
    return squash(share / _RESOLUTION)


@helper
def _price(terms: Floats, chip: Floats, scales: Floats) -> float:
    energy = terms[NOC_ENERGY] + terms[SRAM_ENERGY] + (terms[DRAM] + terms[PRELOAD]) * chip[t.DRAM_ENERGY]
    cycles = terms[CYCLES] + 0.5 * terms[PRELOAD] / chip[t.DRAM_BANDWIDTH]
    return float(cycles * scales[PER_CYCLE] + energy * scales[PER_PICOJOULE])


@kernel
def _affected(reads: Floats, starts: Ints, selected: Ints) -> Ints:
    """The selected tasks and their readers."""
    chosen = np.zeros(len(starts) - 1, np.int64)
    found, count = np.empty(len(chosen), np.int64), 0
    for task in selected:
        chosen[task] = 1
    for task in range(len(chosen)):
        wanted = chosen[task]
        for read in range(starts[task, 0], starts[task + 1, 0]):
            wanted |= reads[read, t.PRODUCER] >= 0 and chosen[int(reads[read, t.PRODUCER])]
        if wanted:
            found[count], count = task, count + 1
    return found[:count]


@helper
def _extent(states: Ints, task: int, slot: int) -> float:
    return float(ceil(states[task, BOX + slot] / states[task, PARTS + slot]))


@helper
def _compute(shapes: Floats, unrollings: Floats, starts: Ints, chip: Floats, states: Ints, task: int) -> float:
    points, finishing, least = 1.0, shapes[task, t.OUTPUT_OPS], np.inf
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
def _across(cores: float) -> float:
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
def _estimate(
    shapes: Floats,
    reads: Floats,
    starts: Ints,
    chip: Floats,
    before: Ints,
    states: Ints,
    kept: Ints,
    task: int,
    terms: Floats,
    row: int,
) -> None:
    """Fills in a row of `terms`, which has the task's compute cycles already."""
    runs, pieces = states[task, t.RUNS], _span(states, task, -1)
    dram = preload = hops = preload_hops = arriving = resident = 0.0
    for read in range(starts[task, 0], starts[task + 1, 0]):
        producer = int(reads[read, t.PRODUCER])
        near = producer >= 0 and kept[read] > 0
        if producer >= 0 and states[producer, t.KEEPS] != before[producer, t.KEEPS]:
            near = states[producer, t.KEEPS] > 0
        need, distinct, sharers, tree, travel, local, span = reads[read, t.BYTES], 1.0, 1.0, 0.0, 0.0, 1.0, pieces
        for place in range(WIDTH):
            slot = states[task, ORDER + place]
            parts, size, halo = states[task, PARTS + slot], reads[read, t.SIZE + slot], reads[read, t.HALO + slot]
            extent = states[task, BOX + slot] / parts
            if size:
                need *= (extent + halo) / (size + halo)
            if parts == 1:
                continue
            stride = span // parts
            if size:
                match, aligned = int(reads[read, t.MATCH + slot]), 1
                if near and match >= 0 and _span(states, producer, match) == span:
                    aligned = min(parts, states[producer, PARTS + match])
                border = halo * (parts - 1) / parts / (extent + halo)
                travel += _across(span / aligned) - _across(stride) + border * sqrt(stride)
                distinct, local = distinct * parts, local * aligned / parts * (1 - border)
            elif slot != C or not reads[read, t.LATE]:
                tree += sharers * (parts - 1) * sqrt(stride)
                sharers, local = sharers * parts, local / parts
            span = stride
        if near:
            theirs = _span(states, producer, -1)
            if theirs > pieces:
                travel, local = travel + _across(theirs) - _across(pieces), local * pieces / theirs
            hops, arriving = hops + need * distinct * (tree + travel), arriving + need * (1 - local)
        elif producer == t.WEIGHT and states[task, t.HELD]:
            resident, preload = resident + need, preload + need * distinct * chip[t.HAS_DRAM]
            preload_hops += need * distinct * chip[t.HAS_DRAM] * (tree + chip[t.PORT_HOPS])
        else:
            dram, arriving = dram + need * distinct, arriving + need
            hops += need * distinct * (tree + chip[t.PORT_HOPS])
    output, senders = shapes[task, t.OUTPUT_BYTES], states[task, PARTS + C] - 1
    for slot in range(WIDTH):
        if shapes[task, t.IN_OUTPUT + slot]:
            output *= states[task, BOX + slot] / states[task, PARTS + slot]
    owners, sums, span = pieces / (senders + 1), output * chip[t.SUM_RATIO] * senders, _span(states, task, C)
    hops += sums * owners * (_across(span) - _across(span / (senders + 1))) * 2
    if states[task, t.SPILLS]:
        dram, hops = dram + output * owners, hops + output * owners * chip[t.PORT_HOPS]
    link = runs * max(0.7 * (arriving + sums), hops / (1.5 * chip[t.ALL_CORES])) / chip[t.LINK_BANDWIDTH]
    copies, compute = states[task, t.COPIES], terms[row, COMPUTE]
    moving = max(link, runs * copies * dram / chip[t.DRAM_BANDWIDTH])
    terms[row, CYCLES], terms[row, LINK] = max(compute, moving) if chip[t.OVERLAP] else compute + moving, link
    terms[row, DRAM], terms[row, PRELOAD] = runs * copies * dram, copies * preload
    terms[row, NOC_ENERGY] = copies * (runs * hops + preload_hops) * chip[t.HOP_ENERGY]
    written = (runs * arriving + resident) * pieces + 3 * runs * sums * owners
    terms[row, SRAM_ENERGY] = copies * written * chip[t.WRITE_ENERGY]
    terms[row, RESIDENT], terms[row, KEPT] = resident, output * (states[task, t.KEEPS] > 0)
    terms[row, SCRATCH], terms[row, PIECES] = arriving + 2 * output * chip[t.SUM_RATIO] * (senders > 0), pieces
