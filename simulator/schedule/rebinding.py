"""Carries a mapping's binding over to another chip."""

from collections import Counter

from simulator.chip import Chip
from simulator.errors import StmapError
from simulator.schedule.nodes import Mapping


def rebound(mapping: Mapping, old: Chip, new: Chip) -> Mapping:
    if mapping.binding is None or (old.width, old.live_cores) == (new.width, new.live_cores):
        return mapping
    same_grid = (old.width, old.height) == (new.width, new.height)
    homes = (_round_faults if same_grid else _by_rank)(mapping, old, new)
    taken = set(homes.values())
    idle = iter([*(core for core in new.live_cores if core not in taken), *new.live_cores * len(mapping.binding)])
    count = max(len(new.live_cores), max(homes, default=0) + 1)
    return mapping.but(binding=tuple(homes[core] if core in homes else next(idle) for core in range(count)))


def _by_rank(mapping: Mapping, old: Chip, new: Chip) -> dict[int, int]:
    """Each core goes to the one that is as far along the new chip's default order."""
    assert mapping.binding is not None
    rank = {core: place for place, core in enumerate(old.live_cores)}
    ranks = {core: rank[mapping.binding[core]] for core in mapping.root.used_cores}
    if (needed := max(ranks.values(), default=0) + 1) > len(new.live_cores):
        raise StmapError(f"it uses {needed} cores, and there are {len(new.live_cores)}")
    return {core: new.live_cores[place] for core, place in ranks.items()}


def _round_faults(mapping: Mapping, _old: Chip, new: Chip) -> dict[int, int]:
    """Only the work of dead cores moves: to the nearest idle core or, if there is none, in with a neighbour."""
    assert mapping.binding is not None
    homes, live = {core: mapping.binding[core] for core in mapping.root.used_cores}, set(new.live_cores)
    guests = Counter(set(homes.values()))
    moves = {}
    for dead in sorted(set(homes.values()) - live):
        (x, y), at = new.position(dead), new.position
        moves[dead] = min(new.live_cores, key=lambda core: (guests[core], abs(at(core)[0] - x) + abs(at(core)[1] - y)))
        guests[moves[dead]] += 1
    return {core: moves.get(home, home) for core, home in homes.items()}
