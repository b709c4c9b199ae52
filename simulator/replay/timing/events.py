"""The event loop.

Links, DRAM and the cores' units serve chunks in the order of their arrival. A chunk cuts through: its head goes on
as soon as it has a link, and its tail follows at the pace of the slowest one so far.
"""

from heapq import heappop, heappush

import numpy as np

from simulator.jit import Floats, Ints, helper, kernel
from simulator.replay.timing.arrays import (
    BACKGROUND,
    BUNDLE,
    BURST,
    BYTE_HOPS,
    BYTES,
    CHILD,
    DRAM_BYTES,
    MACS,
    MACS_DONE,
    NEEDS,
    NONE,
    PLAYS,
    PRELOAD,
    RESOURCE,
    ROOT,
    SCRIPT,
    SIBLING,
    UNIT,
    WAITS,
    WINDOW,
    Activities,
    Runs,
    Wires,
)

# An event's kind is one of these, or else the first of the hops that a chunk takes next.
_SLICE_ENDS, _RUN_ENDS, _DRAM_IDLE = -1, -2, -3
# An activity's progress.
_BLOCKED, _BEGUN, _DONE = range(3)


@helper
def _slices(starts: Ints, activity: int) -> int:
    return int(starts[activity + 1] - starts[activity])


@helper
def _can_begin(acts: Activities, progress: Ints, activity: int, window: int) -> bool:
    """Whether an activity's next slice has its turn, a credit and its data."""
    begun, slices = progress[activity, _BEGUN], _slices(acts.slice_starts, activity)
    if progress[activity, _BLOCKED] or begun == slices or begun - progress[activity, _DONE] >= window:
        return False
    for edge in range(acts.source_starts[activity], acts.source_starts[activity + 1]):
        source, low, high = acts.sources[edge], acts.portions[edge, 0], acts.portions[edge, 1]
        if (
            progress[source, _DONE] / _slices(acts.slice_starts, source)
            < low + (high - low) * (begun + 1) / slices - 1e-9
        ):
            return False
    return True


@kernel
def play(wires: Wires, acts: Activities, runs: Runs) -> tuple[Floats, Ints]:
    """Each run's start and end, which is NaN if it never came, and the counts."""
    table, scripts = acts.table, len(runs.script_starts) - 1
    times, counts = np.full((len(runs.table), 2), np.nan), np.zeros(3, np.int64)
    free_at, needs = np.zeros(wires.resources), runs.table[:, NEEDS].copy()
    progress = np.zeros((len(table), 3), np.int64)
    progress[:, _BLOCKED] = 1
    chunks, landed = np.zeros(len(acts.slice_owners), np.int64), np.zeros(len(acts.slice_owners))
    playing, unfinished, alone = np.zeros(scripts, np.int64), np.zeros(scripts, np.int64), False
    # A script that has had the machine to itself takes the same course whenever it has it again.
    solo_cycles, solo_counts = np.full(scripts, -1.0), np.zeros((scripts, 3), np.int64)
    ready = [run for run in range(len(needs) - 1, -1, -1) if not needs[run]]
    events, prefetches = [(0.0, 0, _DRAM_IDLE, 0, 0, 0.0)], [(0, 0.0, 0) for _ in range(0)]
    woken, served = [0 for _ in range(0)], 0
    now, active, urgent, alarm = 0.0, 0, NONE, 0.0
    sequence = np.zeros(1, np.int64)

    def schedule(time: float, kind: int, subject: int, size: int, tail: float) -> None:
        sequence[0] += 1
        heappush(events, (time, sequence[0], kind, subject, size, tail))

    def cross(time: float, hop: int, part: int, size: int, tail: float) -> None:
        """Queues a chunk for a hop and for its siblings."""
        while hop != NONE:
            resource = wires.hops[hop, RESOURCE]
            start, latency = max(time, free_at[resource]), wires.latency[resource]
            free_at[resource] = start + size * wires.cycles_per_byte[resource]
            counts[DRAM_BYTES if resource == wires.dram else BYTE_HOPS] += size
            end = max(free_at[resource], tail) + latency
            landed[part] = max(landed[part], end)
            if wires.hops[hop, CHILD] != NONE:
                chunks[part] += 1
                schedule(start + latency, wires.hops[hop, CHILD], part, size, end)
            hop = wires.hops[hop, SIBLING]

    while True:
        part = NONE  # a slice to set going
        if len(ready):
            run = ready.pop()
            script = runs.table[run, PLAYS]
            first, stop = runs.script_starts[script], runs.script_starts[script + 1]
            alone, active = active + len(ready) == 0, active + 1
            times[run, 0], urgent = now, max(urgent, runs.table[run, PRELOAD])
            if first == stop or (alone and solo_cycles[script] >= 0):
                for column in range(3):
                    counts[column] += solo_counts[script, column]
                schedule(now + max(solo_cycles[script], 0.0), _RUN_ENDS, run, 0, 0.0)
                alone = False
                continue
            playing[script], unfinished[script] = run, stop - first
            for column in range(3 if alone else 0):
                solo_counts[script, column] = -counts[column]
            for activity in range(first, stop):
                progress[activity, _BLOCKED] = table[activity, WAITS]
                progress[activity, _BEGUN] = progress[activity, _DONE] = 0
                woken.append(activity)
        elif served < len(woken):
            activity, served = woken[served], served + 1
            run = playing[table[activity, SCRIPT]]
            deferred = runs.table[run, BACKGROUND] > 0 and run > urgent
            if _can_begin(
                acts, progress, activity, table[activity, WINDOW] * (1 if deferred else table[activity, BURST])
            ):
                begun = progress[activity, _BEGUN]
                part, progress[activity, _BEGUN] = acts.slice_starts[activity] + begun, begun + 1
                woken.append(activity)
                if deferred:
                    heappush(prefetches, (run, begun / _slices(acts.slice_starts, activity), part))
                    part = NONE
        elif len(prefetches) > 0 and (prefetches[0][0] <= urgent or free_at[wires.dram] <= now):
            part = heappop(prefetches)[2]
        elif len(prefetches) > 0 and alarm <= now:
            alarm = free_at[wires.dram]
            schedule(alarm, _DRAM_IDLE, 0, 0, 0.0)
        elif len(events) == 0:
            return times, counts
        else:
            woken.clear()
            served = 0
            now, _, kind, subject, size, tail = heappop(events)
            if kind >= 0:
                cross(now, kind, subject, size, tail)
                chunks[subject] -= 1
                if not chunks[subject]:
                    schedule(landed[subject], _SLICE_ENDS, subject, 0, 0.0)
            elif kind == _SLICE_ENDS:
                activity = acts.slice_owners[subject]
                progress[activity, _DONE] += 1
                woken.append(activity)
                for edge in range(acts.consumer_starts[activity], acts.consumer_starts[activity + 1]):
                    woken.append(acts.consumers[edge])
                if progress[activity, _DONE] == _slices(acts.slice_starts, activity):
                    counts[MACS_DONE] += table[activity, MACS]
                    for edge in range(acts.follower_starts[activity], acts.follower_starts[activity + 1]):
                        progress[acts.followers[edge], _BLOCKED] -= 1
                        woken.append(acts.followers[edge])
                    script = table[activity, SCRIPT]
                    unfinished[script] -= 1
                    if not unfinished[script]:
                        schedule(now, _RUN_ENDS, playing[script], 0, 0.0)
            elif kind == _RUN_ENDS:
                times[subject, 1], active, script = now, active - 1, runs.table[subject, PLAYS]
                if alone:
                    solo_cycles[script], alone = now - times[subject, 0], False
                    for column in range(3):
                        solo_counts[script, column] += counts[column]
                for edge in range(runs.follower_starts[subject + 1] - 1, runs.follower_starts[subject] - 1, -1):
                    needs[runs.followers[edge]] -= 1
                    if not needs[runs.followers[edge]]:
                        ready.append(runs.followers[edge])
        if part != NONE:
            activity = acts.slice_owners[part]
            unit, bundle, landed[part] = table[activity, UNIT], table[activity, BUNDLE], now
            if unit != NONE:
                landed[part] = free_at[unit] = max(now, free_at[unit]) + acts.cycles[activity]
            elif bundle != NONE:
                number, slices = part - acts.slice_starts[activity], _slices(acts.slice_starts, activity)
                for stream in range(wires.stream_starts[bundle], wires.stream_starts[bundle + 1]):
                    total = wires.streams[stream, BYTES]
                    # Rounding up puts the bytes of a short stream in its early slices, ahead of their use.
                    size = -total * number // slices - -total * (number + 1) // slices
                    if size:
                        cross(now, wires.streams[stream, ROOT], part, size, now)
            if not chunks[part]:
                schedule(landed[part], _SLICE_ENDS, part, 0, 0.0)
