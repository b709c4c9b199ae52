"""Prints a timed replay in the Trace Event format, which Perfetto opens."""

import json
from itertools import groupby
from typing import Any

from simulator.replay.program import Program
from simulator.replay.timing.run_queue import Timing

MAX_EVENTS = 100_000
"""The limit for the cores' tracks, which keep the earliest runs. The segments' track is always complete."""

_MAPPING, _CORES, _WEIGHTS = 1, 2, 3

Event = dict[str, Any]


def trace_text(program: Program, timing: Timing, max_events: int = MAX_EVENTS) -> str:
    chip = program.problem.chip

    def event(name: str, process: int, track: int, start: float, end: float, **args: object) -> Event:
        begins, ends = (round(cycles * 1e6 / chip.clock, 6) for cycles in (start, end))
        place = {"ph": "X", "name": name, "pid": process, "tid": track}
        return place | {"ts": begins, "dur": round(ends - begins, 6), "args": {"cycles": round(end - start), **args}}

    events = [_named("process", _MAPPING, 0, "mapping"), _named("thread", _MAPPING, 1, "segments")]
    events += [_named("process", _CORES, 0, "cores"), _named("process", _WEIGHTS, 0, "weight prefetch")]
    for number, group in groupby(timing.spans, key=lambda span: span.segment):
        spans = list(group)
        name = getattr(program.segments[number], "name", spans[0].task_program.task.name)
        events.append(event(name, _MAPPING, 1, min(s.start for s in spans), max(s.end for s in spans)))
    runs: list[Event] = []
    left_out = 0
    for task_program, segment, first_sample, band, start, end in sorted(timing.spans, key=lambda span: span.start):
        if band is None:  # a segment's prefetches overlap, so each has a track
            track = 1 + task_program.phase - next(program.segments[segment].task_programs()).phase
            events.append(event(task_program.task.name, _WEIGHTS, track, start, end))
        elif len(runs) >= max_events:
            left_out += 1
        else:
            cores = sorted({work.buffers.core for work in task_program.bands[band]})
            where = {"first_sample": first_sample, "band": band}
            runs += [event(task_program.task.name, _CORES, core + 1, start, end, **where) for core in cores]
    tracks = sorted({run["tid"] for run in runs})
    events += [_named("thread", _CORES, track, f"core {list(chip.position(track - 1))}") for track in tracks]
    notes = {"latency_cycles": timing.latency_cycles, "runs_left_out": left_out}
    return json.dumps({"displayTimeUnit": "ns", "otherData": notes, "traceEvents": events + runs}) + "\n"


def _named(kind: str, process: int, track: int, name: str) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "pid": process, "tid": track, "args": {"name": name}}
