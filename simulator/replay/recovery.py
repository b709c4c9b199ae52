"""The programs that are left when a core dies: stalled copies drop out, and spares stand in for them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from simulator.replay.program import Block, Feed, Loop, Program, Routine, Work
from simulator.schedule import nodes

_Digits = tuple[int, ...]
"""A copy's number in each replicated node above and including its leaf, outermost first."""


class _Family(NamedTuple):
    """The copies of one routine."""

    replicated: tuple[nodes.Node, ...]
    digits: list[_Digits]
    pieces: int  # in each copy

    def stand_in(self, copy: int, running: set[int]) -> int | None:
        """The nearest running copy that has the same samples."""
        own = self.digits[copy]

        def differences(other: int) -> list[bool]:
            return [mine != theirs for mine, theirs in zip(own, self.digits[other], strict=True)]

        def is_twin(other: int) -> bool:
            return all(n.spare or not differs for n, differs in zip(self.replicated, differences(other), strict=True))

        return min(filter(is_twin, sorted(running)), key=differences, default=None)


def blocks_read(feed: Feed) -> frozenset[Block]:
    cases = feed.supply.fragments if feed.supply else ()
    return frozenset(fragment.block for case in cases for fragments in case.values() for fragment in fragments)


class Recovery:
    """A run ends only when all its pieces have, so one dead piece stalls its whole copy."""

    def __init__(self, program: Program, mapping: nodes.Mapping) -> None:
        self._program, self.blocks_read = program, cache(blocks_read)
        self._families: dict[Routine, _Family] = {}
        self._copies_on: dict[int, set[tuple[Routine, int]]] = {}
        for routine in program.routines():
            replicated = tuple(node for node in mapping.path(routine.task.name) if node.copies > 1)
            digits = list(product(*(range(node.copies) for node in replicated)))
            family = self._families[routine] = _Family(replicated, digits, len(routine.stations) // len(digits))
            for work in (work for works in routine.bands for work in works):
                self._copies_on.setdefault(work.station.core, set()).add((routine, work.number // family.pieces))

    @property
    def used_cores(self) -> list[int]:
        return sorted(self._copies_on)

    def without(self, dead: int) -> Program:
        """Where no copy can stand in, its readers are left waiting for blocks that nothing writes."""
        running = self._running(dead)
        replaced = [pair for routine, copies in running.items() for pair in self._replaced(routine, copies)]
        works = {
            routine: [
                [w for w in band if w.number // self._families[routine].pieces in copies] for band in routine.bands
            ]
            for routine, copies in running.items()
        }
        feeds = {feed for bands in works.values() for band in bands for work in band for feed in work.feeds.values()}
        wanted = frozenset[Block]().union(*map(self.blocks_read, feeds))
        moved: dict[Block, Block] = {}
        changed: dict[Work, Work] = {}
        for lost, twin in replaced:
            spare = changed.setdefault(twin, replace(twin))
            spare.stores |= lost.stores
            for old, new in ((lost.block, twin.block), (lost.carried, twin.carried)):
                if old and new and old in wanted:
                    if old.area.core == dead:
                        moved[old] = new
                    else:
                        # A reader on that core has no room to receive what it used to read in place.
                        spare.refills += (old,)
        rerouted = {feed: _rerouted(feed, moved) for feed in feeds if not self.blocks_read(feed).isdisjoint(moved)}

        def patched(work: Work) -> Work:
            work = changed.get(work, work)
            if rerouted.keys().isdisjoint(work.feeds.values()):
                return work
            return replace(work, feeds={read: rerouted.get(feed, feed) for read, feed in work.feeds.items()})

        def rebuilt(node: Routine | Loop) -> Routine | Loop:
            if isinstance(node, Loop):
                return replace(node, body=tuple(map(rebuilt, node.body)))
            bands = [[patched(work) for work in band] for band in works[node]]
            return replace(node, bands=bands, stations=list(dict.fromkeys(w.station for b in bands for w in b)))

        return replace(self._program, segments=tuple(map(rebuilt, self._program.segments)))

    def _running(self, dead: int) -> dict[Routine, set[int]]:
        hit, stalled = self._copies_on.get(dead, set()), set[tuple[str, _Digits]]()
        for routine, copy in hit:
            family = self._families[routine]
            for depth, node in reversed(list(enumerate(family.replicated))):
                if node.spare:
                    outer = family.digits[copy][:depth]
                    stalled.add((node.name, family.digits[copy][: depth + 1]))
                    if any((node.name, (*outer, other)) not in stalled for other in range(node.copies)):
                        break
        return {
            routine: {
                copy
                for copy, digits in enumerate(family.digits)
                if (routine, copy) not in hit
                and stalled.isdisjoint((node.name, digits[: at + 1]) for at, node in enumerate(family.replicated))
            }
            for routine, family in self._families.items()
        }

    def _replaced(self, routine: Routine, running: set[int]) -> Iterator[tuple[Work, Work]]:
        """Each piece that no longer runs, with the one that does its work."""
        family = self._families[routine]
        stand_ins = {copy: family.stand_in(copy, running) for copy in range(len(family.digits)) if copy not in running}
        for band in routine.bands if stand_ins else ():
            by_number = {work.number: work for work in band}
            for work in band:
                copy, piece = divmod(work.number, family.pieces)
                if (twin := stand_ins.get(copy)) is not None:
                    yield work, by_number[twin * family.pieces + piece]


def _rerouted(feed: Feed, moved: Mapping[Block, Block]) -> Feed:
    assert feed.supply is not None
    cases = [
        {
            key: tuple(f._replace(block=moved.get(f.block, f.block)) for f in fragments)
            for key, fragments in case.items()
        }
        for case in feed.supply.fragments
    ]
    return replace(feed, supply=feed.supply._replace(fragments=cases))
