"""Lists a Program's runs with what each waits for, and plays them."""

from collections.abc import Hashable, Iterable
from math import ceil, isnan
from typing import NamedTuple

import numpy as np

from simulator.graph import BATCH
from simulator.replay.program import Feed, Loop, Program, Routine, Supply
from simulator.replay.timing.activities import Scripts, grouped
from simulator.replay.timing.arrays import BYTE_HOPS, DRAM_BYTES, MACS_DONE, NONE, Activities, Runs
from simulator.replay.timing.events import play
from simulator.replay.timing.script import ScriptWriter
from simulator.replay.timing.trees import Trees

# A piece's run is cut into as many slices as keep the replay to a few seconds.
_SLICES = (64, 32, 16, 8)
_MOST_HOPS = 40_000_000


class Span(NamedTuple):
    """One run of a routine, or the loading of its resident weights."""

    routine: Routine
    segment: int
    first_sample: int
    band: int | None  # None for the weights
    start: float
    end: float


class Timing(NamedTuple):
    macs: int
    dram_bytes: int
    noc_byte_hops: int
    latency_cycles: int
    spans: list[Span]
    stuck: str | None  # the first task that never ended, if the programs wait for one another


def time_program(program: Program) -> Timing:
    agenda = _Agenda(program)
    times, counts = play(agenda.trees.wires(), *agenda.arrays())
    spans = [Span(*label, *time) for label, time in zip(agenda.labels, times.tolist(), strict=True)]
    stuck = next((span.routine.task.name for span in spans if isnan(span.end)), None)
    ended = [span for span in spans if not isnan(span.end)]
    latency = ceil(round(max((span.end for span in ended), default=0.0), 3))
    # A timestep starts when the last has ended, and with every spike sent all are alike, so one is played.
    figures = (*(counts[count] for count in (MACS_DONE, DRAM_BYTES, BYTE_HOPS)), latency)
    macs, dram_bytes, byte_hops, latency = (int(figure) * program.problem.graph.timesteps for figure in figures)
    return Timing(macs, dram_bytes, byte_hops, latency, ended, stuck)


class _Agenda:
    def __init__(self, program: Program) -> None:
        chip = program.problem.chip
        self._problem, self.trees, self._scripts = program.problem, Trees(chip), Scripts(chip.core.overlap)
        self.labels: list[tuple[Routine, int, int, int | None]] = []
        self._rows: list[tuple[int, int, int, bool]] = []
        self._follows: list[tuple[int, int]] = []
        self._plays: dict[int, int] = {}
        self._written: dict[Hashable, int] = {}
        self._preloads: dict[Routine, tuple[int, dict[Feed, int]]] = {}
        self._varying: dict[tuple[Routine, int], list[tuple[Supply, list[int]]]] = {}
        self._last_on_core: dict[int, int] = {}
        before: set[int] = set()
        for self._segment, segment in enumerate(program.segments):
            preloads = {self._preload(r, before) for r in segment.routines() if r.preloads and not r.warm}
            start = before if chip.core.overlap or not preloads else preloads
            before = self._node(segment, 0, 0, start, False) | preloads

    def arrays(self) -> tuple[Activities, Runs]:
        starts = np.array(self._scripts.starts, np.int64)
        plays = np.array([self._plays[script] for script in range(len(starts) - 1)], np.int64)
        follows = grouped(np.array(self._follows, np.int64).reshape(-1, 2), len(self._rows))
        runs = Runs(np.array(self._rows, np.int64).reshape(-1, 4), *follows, starts)
        return self._scripts.sliced(self.trees.bundles, plays, _SLICES, _MOST_HOPS), runs

    def _preload(self, routine: Routine, before: set[int]) -> int:
        bundles = {feed: self.trees.load(feed.sample_bytes(()), frozenset(feed.cores)) for feed in routine.preloads}
        transfers = {feed: self._scripts.transfer(bundle, 1.0, prefetch=True) for feed, bundle in bundles.items()}
        script = self._scripts.close()
        self._plays[script] = 1
        run = self._add((routine, self._segment, 0, None), script, before, NONE)
        # Without overlap the whole segment waits for its weights, so no tile has to.
        self._preloads[routine] = run, transfers if self._problem.chip.core.overlap else {}
        return run

    def _node(self, node: Routine | Loop, first_sample: int, band: int, before: set[int], piped: bool) -> set[int]:
        """Adds the runs below a node, which start after those in `before`, and returns those that it ends with."""
        if isinstance(node, Routine):
            return {self._run(node, first_sample, band, before, piped)}
        ends: dict[tuple[int, int], set[int]] = {}
        for child, turn, sample, own_band in node.turns(first_sample, band):
            if not node.stages:
                before = self._node(node.body[child], sample, own_band, before, piped)
                continue
            _, needs, frees = node.stages[child]
            waits = [(child, turn - 1), *((sibling, turn) for sibling in needs), *((s, turn - n) for s, n in frees)]
            start = set[int]().union(*(ends.get(wait, ()) for wait in waits)) or before
            ends[child, turn] = self._node(node.body[child], sample, own_band, start, True)
        last = node.steps * node.bands - 1
        return set[int]().union(*(ends[child, last] for child in range(len(node.stages)))) or before

    def _run(self, routine: Routine, first_sample: int, band: int, before: set[int], piped: bool) -> int:
        preload, transfers = self._preloads.get(routine, (NONE, {}))
        key = routine, band, self._cases(routine, band, first_sample)
        if (script := self._written.get(key)) is None:
            writer = ScriptWriter(self._problem, self._scripts, self.trees, routine, transfers, first_sample)
            script = self._written[key] = writer.write(band)
        self._plays[script] = self._plays.get(script, 0) * piped + 1
        if piped:  # stages that share a core take turns on it, in the order of its program
            cores = {work.station.core for work in routine.bands[band]}
            before = before | {self._last_on_core[core] for core in cores & self._last_on_core.keys()}
            self._last_on_core |= dict.fromkeys(cores, len(self._rows))
        return self._add((routine, self._segment, first_sample, band), script, before, preload)

    def _cases(self, routine: Routine, band: int, first_sample: int) -> tuple[int, ...]:
        """All in which a run differs from the others of its band: where the samples that it reads are kept."""
        if (varying := self._varying.get((routine, band))) is None:
            found = {
                id(feed.supply.cases): (feed.supply, [own.start for own in work.tiles.get(BATCH, [work.box[BATCH]])])
                for work in routine.bands[band]
                for feed in work.feeds.values()
                if feed.supply and len(feed.supply.fragments) > 1
            }
            varying = self._varying[routine, band] = list(found.values())
        return tuple(supply.case(first_sample + start) for supply, starts in varying for start in starts)

    def _add(
        self, label: tuple[Routine, int, int, int | None], script: int, before: Iterable[int], preload: int
    ) -> int:
        run, waits = len(self._rows), sorted(before)
        self.labels.append(label)
        self._rows.append((script, len(waits), preload, label[3] is None))
        self._follows += [(earlier, run) for earlier in waits]
        return run
