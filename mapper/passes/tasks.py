"""Passes that change single tasks: their splits, tiles and residences."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import islice, pairwise, product
from math import prod
from typing import NamedTuple

from mapper.planning.balance import evened
from mapper.planning.building import set_keep, set_split, streamed_from
from mapper.planning.chains import adapt_split
from mapper.planning.legalize import tilings
from mapper.search.space import Decision
from mapper.search.state import Search
from simulator import Context
from simulator.estimate.splits import RunShape, Split, other_orders
from simulator.schedule.iterations import IterationSlice, ParentContext
from simulator.schedule.nodes import Group, Order, Residence, Weights

# Numbers of options.
_SPLITS = 36
_NUDGES = 24
_TILINGS = 4
_SPLITS_OF_A_KIND = 3
_POSITIONS = 8
_CHAIN_LENGTHS = (1, 2, 3, 6)
_COST_FLOOR = 0.1  # of the mean cost, added to each task's, so that the cheapest are also tried


class Move(NamedTuple):
    apply: Callable[[Search, Sequence[str], Context, int], None]  # to some tasks, with the number of an option
    options: int
    weight: float = 1


def split(search: Search) -> None:
    """Tries other splits of each task; repeated layers change together."""
    search.explore(_decisions(search, [Move(_ranked, _SPLITS), Move(_follow, 4), *_kind_moves(search)], alone=False))


def split_alike(search: Search) -> None:
    """Gives all tasks of a segment one split, so that matching pieces run on one core."""
    shares = cost_shares(search)
    segments = [[task for task in node.tasks if task in shares] for node in search.context.mapping.root.children]
    weighed = [(tasks, sum(shares[task] for task in tasks)) for tasks in segments if tasks]
    search.explore([Decision(f"alike {tasks[0]}", _SPLITS, partial(_alike, search, tasks), w) for tasks, w in weighed])


def polish(search: Search, tasks: Collection[str]) -> None:
    """Tries the few most promising changes of some tasks that have just been planned afresh."""
    moves = [Move(_follow, 2), Move(_ranked, 3), *_memory_moves(search)[:2]]
    search.explore(_decisions(search, moves, alone=False, only=tasks))


def residences(search: Search) -> None:
    """Keeps or spills outputs, streams, holds or pins weights, and tiles to suit."""
    search.explore(_decisions(search, _memory_moves(search), alone=False))


def refine(search: Search) -> None:
    """All small changes at once."""
    moves = [Move(_ranked, _SPLITS, 2), Move(_follow, 4), Move(_nudge, _NUDGES, 2)]
    moves += [
        Move(_run, _SPLITS * len(_CHAIN_LENGTHS), 2),
        Move(_move, _POSITIONS, 0.5),
        *_memory_moves(search),
    ]
    moves += _kind_moves(search)
    search.explore(_decisions(search, moves, alone=True), "anneal")


def cost_shares(search: Search) -> dict[str, float]:
    """How much of the cost each task accounts for, in running order. Locked tasks are left out."""
    mapping = search.context.mapping
    weights, costs = search.target.objective, search.model.evaluate(mapping).costs
    shares = {task: weights.of_leaf(costs[task].figures, search.context.chip) for task in mapping.root.tasks}
    floor = _COST_FLOOR * sum(shares.values()) / max(len(shares), 1) + 1e-12
    return {task: share + floor for task, share in shares.items() if task not in mapping.locked_tasks}


def _identical_layers(search: Search, tasks: dict[str, float]) -> list[tuple[str, ...]]:
    """The tasks in classes that do the same work on the same cores, as the layers of repeated blocks do."""
    classes: dict[object, list[str]] = {}
    partitions = search.model.evaluate(search.context.mapping).partitions
    for task in tasks:
        readers = tuple(search.model.nests[reader] for reader in search.context.graph.readers[task])
        classes.setdefault((partitions[task], readers), []).append(task)
    return [tuple(members) for members in classes.values()]


def _kind_moves(search: Search) -> list[Move]:
    kinds = len(search.context.chip.core_kinds)
    return [Move(_by_kind, 2 * kinds * _SPLITS_OF_A_KIND)] if kinds > 1 else []


def _memory_moves(search: Search) -> list[Move]:
    residences = [Move(_weights, 2 + search.model.problem.warm, 0.7), Move(_output, 3, 0.4)]
    residences += [Move(_sharing, 2, 0.5)] if search.context.chip.shared_buffers else []
    return [*(residences if search.context.chip.has_dram else ()), Move(_tiles, _TILINGS, 0.3)]


def _decisions(
    search: Search, moves: Sequence[Move], *, alone: bool, only: Collection[str] | None = None
) -> list[Decision]:
    """One for each move and each class of identical layers and, if `alone`, for each member of a class too."""
    shares = {task: cost for task, cost in cost_shares(search).items() if only is None or task in only}
    sets = [(tasks, sum(shares[task] for task in tasks)) for tasks in _identical_layers(search, shares)]
    sets += [((task,), shares[task] / 2) for tasks, _ in sets if alone and len(tasks) > 1 for task in tasks]
    decisions = []
    for (tasks, share), (apply, options, weight) in product(sets, moves):
        name = f"{apply.__name__.lstrip('_')} {tasks[0]} ×{len(tasks)}"
        verb = "store" if apply in (_weights, _output, _sharing, _tiles) else "split"
        decisions.append(Decision(name, options, partial(apply, search, tasks), share * weight, tasks, verb))
    return decisions


def _iterations_and_cores(
    search: Search, context: Context, task: str, most: int = 0
) -> tuple[IterationSlice, Sequence[int]]:
    """What one run of a task covers, and the cores that it may use without enlarging its stage or copy.

    Outside any such, it has the target's cores, or the `most`.
    """
    path = context.mapping.path(task)
    cores: Sequence[int] = range(most or search.target.cores)
    for parent, node in pairwise(path):
        if isinstance(parent, Group) and (parent.order is Order.PIPELINE or parent.copy_cores):
            cores = node.used_cores if parent.order is Order.PIPELINE else parent.first_copy_cores
    return ParentContext.above(search.model.problem, path).iterations(context.mapping.leaf(task)), cores


def ranked_splits(search: Search, context: Context, task: str) -> list[Split]:
    """A task's best splits by estimate, with those of all memory penalties interleaved."""
    iterations, cores = _iterations_and_cores(search, context, task)
    leaf = context.mapping.leaf(task)
    width = len(cores) // leaf.copies
    if not context.chip.has_dram:  # the task was packed onto some of the cores, and the others have little room
        width = min(width, 2 << (leaf.pieces - 1).bit_length())
    run = RunShape(iterations.samples, len(iterations.rows) if iterations.rows else 1, max(width, 1))
    kept = bool(leaf.keep) or any(task in context.mapping.leaf(p).keep for p in context.graph.producers[task])
    return search.analytical.ranking(task, run, search.target, kept=kept or not context.chip.has_dram).splits


def _resplit(search: Search, context: Context, task: str, wanted: Split, *, force: bool = False) -> None:
    if task in context.mapping.locks:
        return
    iterations, cores = _iterations_and_cores(search, context, task)
    leaf = context.mapping.leaf(task)
    chosen = adapt_split(wanted, context.graph.by_name[task], iterations, len(cores) // leaf.copies)
    if chosen is not None and (chosen != leaf.split or force):
        count = prod(parts for _, parts in chosen)
        set_split(context, task, chosen, _nearest(leaf.used_cores, cores, count) if leaf.copies == 1 else None)


def _nearest(own: Sequence[int], share: Sequence[int], count: int) -> Sequence[int]:
    """So many of a share's cores: a task's own, and then those next to them."""
    if count == len(share) or tuple(own) == tuple(share[: len(own)]):
        return share[:count]
    if count <= len(own):
        return own[:count]
    middle = sum(own) / len(own)
    others = sorted(set(share) - set(own), key=lambda core: (abs(core - middle), core))
    return sorted([*own, *others[: count - len(own)]])


def _ranked(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    for wanted in ranked_splits(search, context, tasks[0])[option : option + 1]:
        for task in tasks:
            _resplit(search, context, task, wanted)


def _alike(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    heaviest = max(tasks, key=lambda task: context.graph.by_name[task].macs)
    _ranked(search, [heaviest, *tasks], context, option)


def _run(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Splits a task and the next few alike, as a change of layout in one alone costs two reshuffles."""
    rank, length = divmod(option, len(_CHAIN_LENGTHS))
    chain = list(tasks)
    for _ in range(_CHAIN_LENGTHS[length]):
        chain += [reader for task in chain[-len(tasks) :] for reader in context.graph.readers[task][:1]]
    _ranked(search, list(dict.fromkeys(chain)), context, rank)


def _follow(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Takes the split of a producer or a reader."""
    place, forwards = divmod(option, 2)
    for task in tasks:
        for neighbour in (context.graph.readers if forwards else context.graph.producers)[task][place : place + 1]:
            theirs = evened(context.mapping.leaf(neighbour).split)
            _resplit(search, context, task, theirs, force=True)


def _nudge(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Renumbers the pieces, moves a factor of two from one loop to another, or changes one count a little."""
    task = context.graph.by_name[tasks[0]]
    now = evened(context.mapping.leaf(task.name).split)
    loops = [loop for loop in ("n", *task.loops) if loop == "n" or task.kinds[loop].can_split]
    counts = dict(now)
    near = [*other_orders(now), now[::-1], (*now[1:], *now[:1])]
    for (loop, parts), to in product(now, loops):
        if parts % 2 == 0 and to != loop:
            near.append(tuple((counts | {loop: parts // 2, to: 2 * counts.get(to, 1)}).items()))
    near += [tuple((counts | {loop: new}).items()) for loop, parts in now for new in (parts // 2, parts - 1, parts + 1)]
    near += [tuple((counts | {loop: 2 * counts.get(loop, 1)}).items()) for loop in loops]
    wanted = tuple(item for item in near[option % len(near)] if item[1] > 1)
    for name in tasks:
        _resplit(search, context, name, wanted)


def _move(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Puts a task that leaves cores idle on others: spread out, or further along."""
    for task in tasks:
        _, cores = _iterations_and_cores(search, context, task)
        if (need := len(context.mapping.leaf(task).cores)) < len(cores):
            spread = [cores[place * len(cores) // need] for place in range(need)]
            context.place(task, cores[(len(cores) - need) * option // (_POSITIONS - 1) :][:need] if option else spread)


def _weights(_search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Holds what was streamed and the reverse: for all the tasks, or for the first only. The third option pins."""
    if tasks[0] in context.graph.weighted and (option != 1 or len(tasks) > 1):
        streamed = context.mapping.leaf(tasks[0]).weights in (Weights.STREAM, Weights.SHARE)
        for task in tasks[: 1 if option == 1 else None]:
            context.store(task, weights="pin" if option == 2 else "hold" if streamed else streamed_from(context.chip))
            context.tile(task)


def _output(_search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Keeps the output for all readers, for none, or for the nearest only."""
    for task in tasks:
        readers = context.graph.readers[task]
        keep = frozenset((readers, (), readers[:1])[option])
        if keep != context.mapping.leaf(task).keep:
            set_keep(context, task, keep)
            for changed in (name for name in (task, *readers) if name not in context.mapping.locks):
                context.tile(changed)


def _sharing(_search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Moves the weights, or the output that is not kept, from DRAM to the shared buffers or back."""
    first = context.mapping.leaf(tasks[0])
    for task in tasks:
        if option:
            rest = Residence.SPILL if first.share else Residence.SHARE
            set_keep(context, task, context.mapping.leaf(task).keep, rest)
        elif task in context.graph.weighted:
            context.store(task, weights="stream" if first.weights is Weights.SHARE else "share")


def _by_kind(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    """Splits a task over the cores of one kind, or over those of all the others."""
    rank, choice = divmod(option, 2 * len(context.chip.core_kinds))
    kind, others = divmod(choice, 2)
    binding, numbers = context.mapping.binding, context.chip.kind_numbers
    assert binding is not None
    for task in tasks:
        iterations, cores = _iterations_and_cores(search, context, task, len(context.chip.live_cores))
        chosen = [core for core in cores if (numbers[binding[core]] == kind) != others]
        if chosen and context.mapping.leaf(task).copies == 1:
            run = RunShape(iterations.samples, iterations.bands, len(chosen))
            for wanted in search.analytical.ranking(task, run, search.target).splits[rank : rank + 1]:
                set_split(context, task, wanted, chosen)


def _tiles(search: Search, tasks: Sequence[str], context: Context, option: int) -> None:
    if not context.mapping.leaf(tasks[0]).tiles:
        return
    evaluation = search.model.evaluate(context.mapping)
    room = min(evaluation.room_for_scratch(task, search.target.capacity, search.target.margin) for task in tasks)
    chosen = list(islice(tilings(search.analytical, search.target, evaluation, tasks[0], room), option, option + 1))
    for tiles in chosen:
        for task in tasks:
            context.tile(task, **dict(tiles))
