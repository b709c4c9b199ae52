"""Actions as verbs of a Context. One on groups, copies, tiles or cores is offered as an edit, or the reason why not."""

from collections.abc import Callable
from functools import cache, partial

from mapper.rl.v0.actions import PLACEMENTS, SLOTS, slot_loops
from simulator import Context
from simulator.graph import BATCH, ROWS, LoopKind
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.nodes import Group, Leaf, Node, Order
from simulator.schedule.rules import piece_extent

Edit = Callable[[Context], object]
Offer = Edit | str

_NOT_GROUPED = "the task is in no group; fuse or pipeline first"


def offers(context: Context, path: list[Node], iterations: IterationSlice, free: Callable[[Node], bool]) -> list[Offer]:
    """For the task at the end of `path`, in the order of `VERBS`. `free` says whether a node may change."""
    root, segment, leaf = path[0], path[1], path[-1]
    assert isinstance(root, Group) and isinstance(leaf, Leaf)
    if not free(segment):
        return [*["the segment holds a task that is locked or out of scope"] * 9, *_tilings(context, leaf, iterations)]
    after = root.child_with[segment.name] + 1
    following = root.children[after] if after < len(root.children) else None
    cores, used = len(context.chip.live_cores), len(segment.used_cores)
    fuse: Offer = "no segment that may change follows this one"
    pipeline = fuse
    if following is not None and free(following):
        fuse = partial(_join, segment, following, Order.SEQUENCE)
        pipeline = "the two segments need more cores than the chip has"
        if used + len(following.used_cores) <= cores:
            pipeline = partial(_join, segment, following, Order.PIPELINE)
    grouped = isinstance(segment, Group)
    samples = context.batch // segment.copies // (segment.steps if isinstance(segment, Group) else 1)
    name, copies = segment.name, segment.copies
    return [
        fuse,
        pipeline,
        (lambda c: c.ungroup(name)) if grouped else _NOT_GROUPED,
        (lambda c: c.replicate(name, 2 * copies, segment.spare))
        if 2 * used <= cores and (segment.spare or samples % 2 == 0)
        else "twice the copies need more cores, or more of the batch, than there is",
        (lambda c: c.replicate(name, copies // 2, segment.spare)) if copies > 1 else "there is only one copy",
        *(_repeats(context, segment, samples) if isinstance(segment, Group) else [_NOT_GROUPED] * 4),
        *_tilings(context, leaf, iterations),
    ]


def placements(leaves: list[Leaf], cores: int) -> list[Offer]:
    """For tasks that may use any of the chip's cores and leave some idle, in the order of `PLACEMENTS`."""
    found = list[Offer]()
    for way in range(len(PLACEMENTS)):
        moves = [(leaf.name, to) for leaf in leaves if (to := _placed(len(leaf.cores), cores)[way]) != leaf.cores]
        found.append(partial(_place, moves) if moves else "no selected task has other cores to move to")
    return found


@cache
def _placed(need: int, cores: int) -> list[tuple[int, ...]]:
    runs = [tuple(range(first, first + need)) for first in (0, (cores - need) // 2, cores - need)]
    return [*runs, tuple(piece * cores // need for piece in range(need))]


def resplit(task: str, parts: dict[str, int], context: Context) -> None:
    if context.mapping.leaf(task).tiles:
        context.tile(task)
    context.split(task, **parts)


def store(task: str, affected: list[str], context: Context, **residence: str) -> None:
    """Tiles that were cut for the old residence go with it."""
    context.store(task, **residence)
    for name in affected:
        if context.mapping.leaf(name).tiles:
            context.tile(name)


def in_turn(edits: list[Edit], context: Context) -> None:
    for edit in edits:
        edit(context)


def _place(moves: list[tuple[str, tuple[int, ...]]], context: Context) -> None:
    for task, cores in moves:
        context.place(task, cores)


def _join(first: Node, second: Node, order: Order, context: Context) -> None:
    """A plain group of the same kind grows, as nesting it would change nothing but the depth."""
    targets = []
    for node in (first, second):
        if isinstance(node, Group) and node.order is order and node.steps == node.bands == node.copies == 1:
            context.ungroup(node.name)
            targets += [child.name for child in node.children]
        else:
            targets.append(node.name)
    (context.fuse if order is Order.SEQUENCE else context.pipeline)(*targets)


def _repeats(context: Context, group: Group, samples: int) -> list[Offer]:
    def edit(steps: int, bands: int) -> Edit:
        return lambda c: c.steps(group.name, n=steps, y=bands)

    sink, steps, bands = context.graph.by_name[group.tasks[-1]], group.steps, group.bands
    return [
        edit(steps * _least_factor(samples), bands) if samples > 1 else "each step has one sample already",
        edit(steps // _least_factor(steps), bands) if steps > 1 else "there is only one step",
        edit(steps, 2 * bands) if sink.loops.get(ROWS, 1) >= 2 * bands else "the last task has too few rows",
        edit(steps, bands // 2) if bands > 1 else "there is only one band",
    ]


def _tilings(context: Context, leaf: Leaf, iterations: IterationSlice) -> list[Offer]:
    task, tiles = context.graph.by_name[leaf.name], dict(leaf.tiles)
    loops, found = slot_loops(task), list[Offer]()
    for loop in (loops[SLOTS.index(slot)] for slot in "nkcy"):
        count = 2 * tiles.get(loop, 1)
        tileable = loop == BATCH or task.kinds.get(loop, LoopKind.WHOLE).can_tile
        if tileable and count <= piece_extent(task, leaf, iterations, loop):
            found.append(partial(_tile, leaf.name, tiles | {loop: count}))
        else:
            found.append("the task has no such loop to tile, or too few points along it")
    return [*found, partial(_tile, leaf.name, {}) if tiles else "the task has no tiles"]


def _tile(task: str, counts: dict[str, int], context: Context) -> None:
    context.tile(task, **counts)


def _least_factor(number: int) -> int:
    return next(factor for factor in range(2, number + 1) if number % factor == 0)
