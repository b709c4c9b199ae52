"""Carries a mapping's binding over to another chip."""

from collections import Counter

from simulator.chip import Chip
from simulator.errors import StmapError
from simulator.schedule.nodes import Mapping


def rebound(mapping: Mapping, old: Chip, new: Chip) -> Mapping:
    if mapping.binding is None or (old.width, old.live_cores) == (new.width, new.live_cores):
        return mapping
    same_grid = (old.width, old.height) == (new.width, new.height)
    before = {core: mapping.binding[core] for core in mapping.root.used_cores}
    physical = _around_faults(before, new) if same_grid else _by_rank(before, old, new)
    taken = set(physical.values())
    idle = iter([*(core for core in new.live_cores if core not in taken), *new.live_cores * len(mapping.binding)])
    count = max(len(new.live_cores), max(physical, default=0) + 1)
    return mapping.but(binding=tuple(physical[core] if core in physical else next(idle) for core in range(count)))


def _by_rank(physical: dict[int, int], old: Chip, new: Chip) -> dict[int, int]:
    """Moves each core to the core with the same rank in the new chip's default order."""
    rank = {core: place for place, core in enumerate(old.live_cores)}
    ranks = {core: rank[at] for core, at in physical.items()}
    if (needed := max(ranks.values(), default=0) + 1) > len(new.live_cores):
        raise StmapError(f"it uses {needed} cores, and there are {len(new.live_cores)}")
    return {core: new.live_cores[place] for core, place in ranks.items()}


def _around_faults(physical: dict[int, int], new: Chip) -> dict[int, int]:
    """Moves only the work of dead cores: to the nearest idle core or, if none is idle, the nearest least loaded.

    One of the same kind comes before a nearer one, and then one with the same DRAM.
    """
    live = set(new.live_cores)
    load = Counter(set(physical.values()))
    moves = {}
    for dead in sorted(set(physical.values()) - live):
        x, y = new.position(dead)
        distance = {core: abs(new.position(core)[0] - x) + abs(new.position(core)[1] - y) for core in live}
        tables = new.kind_numbers, new.home_dram
        differs = {core: [table[core] != table[dead] for table in tables] for core in live}
        moves[dead] = min(new.live_cores, key=lambda core: (load[core], differs[core], distance[core]))
        load[moves[dead]] += 1
    return {core: moves.get(at, at) for core, at in physical.items()}
