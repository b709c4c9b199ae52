"""Makes pointwise drafts the epilogues of other tasks, wherever no value in between is needed elsewhere."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

from simulator.graph import Index, Operand, Source, Step, Task, constant, variable
from simulator.graph.index import Atom, Div, Mod, Var
from simulator.graph.view import LONGEST_INDEX, flatten, intricacy, substitute, unflatten

_LONGEST_EPILOGUE = 200


@dataclass
class Fused:
    tasks: dict[str, Task] = field(default_factory=dict)  # in topological order
    outputs: list[Operand] = field(default_factory=list)
    host: dict[str, str] = field(default_factory=dict)  # for each draft that is needed, the task that does its work
    last: dict[str, str] = field(default_factory=dict)  # for each task, the draft whose result it writes


@dataclass(frozen=True)
class _Member:
    """A draft whose points match those of its host one to one."""

    draft: Task
    offset: Index | None = None  # into the host's output, over the draft's loops; None if their loops are the same
    loops: Mapping[str, Index] | None = None  # the draft's loops, over the host's


def fuse(drafts: Sequence[Task], outputs: Sequence[Operand]) -> Fused:
    results = {source.tensor for output in outputs for source in output.sources}
    order = _deepest_last(_needed(drafts, results))
    place = {task.name: position for position, task in enumerate(order)}
    readers: dict[str, set[int]] = {task.name: {len(order)} if task.name in results else set() for task in order}
    for task in order:
        for tensor in (_tensors(task) & place.keys()) - {task.name}:
            readers[tensor].add(place[task.name])

    fused = Fused()
    moved: dict[str, _Member] = {}

    def redirect(operand: Operand) -> Operand:
        sources = (_moved(s, moved[s.tensor], fused) if s.tensor in moved else s for s in operand.sources)
        return Operand(tuple(sources), operand.fill, operand.late)

    for host in order:
        if host.name in fused.host:
            continue
        members = _followers(host, order, readers, lambda tensor: tensor in fused.host or tensor not in place)
        task = _joined(host, members)
        fused.tasks[host.name] = replace(task, operands=tuple(map(redirect, task.operands)))
        fused.host |= dict.fromkeys([host.name, *(member.draft.name for member in members)], host.name)
        fused.last[host.name] = members[-1].draft.name if members else host.name
        moved |= {member.draft.name: member for member in members[-1:]}
    fused.outputs = [redirect(output) for output in outputs]
    _inline_leftovers(fused)
    fused.tasks = {name: _without_duplicates(task) for name, task in fused.tasks.items()}
    return fused


def _tensors(task: Task) -> set[str]:
    return {source.tensor for _, source in task.reads}


def _point(task: Task) -> tuple[Index, ...]:
    return tuple(variable(loop, task.loops[loop]) for loop in task.output_loops)


def _needed(drafts: Sequence[Task], results: Iterable[str]) -> list[Task]:
    wanted = set(results)
    for task in reversed(drafts):
        if task.name in wanted:
            wanted |= _tensors(task)
    return [task for task in drafts if task.name in wanted]


def _deepest_last(drafts: Sequence[Task]) -> list[Task]:
    """A topological order in which a residual addition meets its longer branch last, and so joins that one."""
    depth: dict[str, int] = {}
    for task in drafts:
        depth[task.name] = max((depth.get(tensor, 0) for tensor in _tensors(task)), default=0) + (not task.pointwise)
    return sorted(drafts, key=lambda task: depth[task.name])


def _followers(
    host: Task, order: Sequence[Task], readers: Mapping[str, set[int]], is_ready: Callable[[str], bool]
) -> list[_Member]:
    """The longest run of pointwise drafts after `host` of which only the last is read elsewhere."""
    if host.opaque or host.op == "recurrent":
        return []
    members = {host.name: _Member(host)}
    unread = {host.name: set(readers[host.name])}
    queue = sorted(readers[host.name])
    length = 1
    while queue and queue[0] < len(order) and len(members) < _LONGEST_EPILOGUE:
        position = heapq.heappop(queue)
        draft = order[position]
        if draft.name in members:
            continue
        if not (member := _matched(draft, members, is_ready)):
            break
        members[draft.name] = member
        unread = {name: left for name, waiting in unread.items() if (left := waiting - {position})}
        if not unread:
            length = len(members)
        unread[draft.name] = set(readers[draft.name])
        for reader in readers[draft.name]:
            heapq.heappush(queue, reader)
    return list(members.values())[1:length]


def _matched(draft: Task, members: Mapping[str, _Member], is_ready: Callable[[str], bool]) -> _Member | None:
    """`draft` as a member, if it reads each of `members` at one and the same point, and every point once."""
    if not draft.pointwise:
        return None
    host = next(iter(members.values())).draft
    inner = []
    for operand, source in draft.reads:
        if source.tensor in members:
            if source.guards or len(operand.sources) > 1:
                return None
            inner.append((source, members[source.tensor]))
        elif not is_ready(source.tensor):
            return None
    aligned = draft.output_loops == host.output_loops and draft.output_shape == host.output_shape
    if aligned and all(member.offset is None and source.index == _point(draft) for source, member in inner):
        return _Member(draft)
    offsets = {_offset(source, member) for source, member in inner}
    if len(offsets) > 1 or prod(draft.output_shape) != prod(host.output_shape):
        return None
    offset = offsets.pop()
    loops = _inverse(offset, draft.loops, flatten(_point(host), host.output_shape))
    return None if loops is None else _Member(draft, offset, loops)


def _offset(source: Source, member: _Member) -> Index:
    if member.offset is None:
        return flatten(source.index, member.draft.output_shape)
    return member.offset.substitute(dict(zip(member.draft.output_loops, source.index, strict=True)))


def _inverse(offset: Index, loops: Mapping[str, int], flat: Index) -> dict[str, Index] | None:
    """The loops at which `offset` equals `flat`, if `offset` merely reorders their digits."""
    digits: dict[str, list[tuple[int, int, Index]]] = {loop: [] for loop in loops}
    expected = 1
    for atom, scale in sorted(offset.terms, key=lambda term: term[1]):
        digit = _digit(atom)
        if digit is None or scale != expected:
            return None
        loop, unit, radix = digit
        digits[loop].append((unit, radix, flat // scale % radix))
        expected *= radix
    values = {}
    for loop, found in digits.items():
        values[loop], expected = constant(0), 1
        for unit, radix, value in sorted(found, key=lambda digit: digit[0]):
            if unit != expected:
                return None
            values[loop] += value * unit
            expected *= radix
        if expected != loops[loop]:
            return None
    return None if offset.const else values


def _digit(atom: Atom) -> tuple[str, int, int] | None:
    """The loop, unit and radix such that `atom` is `loop // unit % radix`."""
    if isinstance(atom, Var):
        return atom.name, 1, atom.extent
    if not isinstance(atom, Div | Mod) or atom.inner.const or [scale for _, scale in atom.inner.terms] != [1]:
        return None
    inner = _digit(atom.inner.terms[0][0])
    if inner is None or inner[2] % atom.by:
        return None
    loop, unit, radix = inner
    return (loop, unit * atom.by, radix // atom.by) if isinstance(atom, Div) else (loop, unit, atom.by)


def _joined(host: Task, members: Sequence[_Member]) -> Task:
    operands, steps = list(host.operands), list(host.epilogue)
    results = {host.name: f"#{len(steps) - 1}" if steps else "$"}
    for member in members:
        args = []
        for operand in member.draft.operands:
            if operand.sources and operand.sources[0].tensor in results:
                args.append(results[operand.sources[0].tensor])
            else:
                sources = operand.sources if member.loops is None else substitute(operand.sources, member.loops)
                args.append(f"@{len(operands)}")
                operands.append(Operand(sources, operand.fill, late=not host.pointwise))
        results[member.draft.name] = f"#{len(steps)}"
        steps.append(replace(member.draft.epilogue[0], args=tuple(args)))
    ops = host.ops_per_output + sum(member.draft.ops_per_output for member in members)
    return replace(host, operands=tuple(operands), epilogue=tuple(steps), ops_per_output=ops)


def _moved(source: Source, member: _Member, fused: Fused) -> Source:
    """`source`, which reads a member, as a read of its host."""
    host = fused.tasks[fused.host[source.tensor]]
    if member.offset is None:
        return Source(host.name, source.index, source.guards)
    # Unflattening before substituting keeps a clamp on one axis from spreading to the others.
    values = dict(zip(member.draft.output_loops, source.index, strict=True))
    index = tuple(axis.substitute(values) for axis in unflatten(member.offset, host.output_shape))
    return Source(host.name, index, source.guards)


def _inline_leftovers(fused: Fused) -> None:
    """Moves a pointwise task into the epilogue of its only reader, if that repeats none of its work."""
    uses: dict[str, int] = {}
    for operand in (*fused.outputs, *(operand for task in fused.tasks.values() for operand in task.operands)):
        for source in operand.sources:
            uses[source.tensor] = uses.get(source.tensor, 0) + 1
    inlined: dict[str, str] = {}
    for name in list(fused.tasks):
        task = fused.tasks[name]
        for place in reversed(range(len(task.operands))):
            operand = task.operands[place]
            if len(operand.sources) != 1 or f"@{place}" not in {arg for step in task.epilogue for arg in step.args}:
                continue
            (source,) = operand.sources
            feeder = fused.tasks.get(source.tensor)
            if (
                feeder
                and feeder.pointwise
                and uses[feeder.name] == 1
                and not source.guards
                and intricacy([source]) * intricacy(own for _, own in feeder.reads) <= LONGEST_INDEX
                and prod(task.output_shape) <= prod(feeder.output_shape)
                and len(task.epilogue) + len(feeder.epilogue) < _LONGEST_EPILOGUE
            ):
                task = fused.tasks[name] = _with_feeder(task, place, fused.tasks.pop(feeder.name))
                inlined[feeder.name] = name
    for feeder_name in reversed(inlined):
        inlined[feeder_name] = inlined.get(inlined[feeder_name], inlined[feeder_name])
    fused.host = {draft: inlined.get(host, host) for draft, host in fused.host.items()}


def _with_feeder(task: Task, place: int, feeder: Task) -> Task:
    """`task`, computing its operand at `place` itself. That operand is left unused, and without sources."""
    operand = task.operands[place]
    values = dict(zip(feeder.output_loops, operand.sources[0].index, strict=True))
    added = [Operand(substitute(own.sources, values), own.fill, operand.late) for own in feeder.operands]
    first = _renamed(feeder.epilogue, {f"@{i}": f"@{len(task.operands) + i}" for i in range(len(added))})
    later = {f"#{i}": f"#{len(first) + i}" for i in range(len(task.epilogue))} | {f"@{place}": f"#{len(first) - 1}"}
    return replace(
        task,
        operands=(*task.operands[:place], Operand((), late=operand.late), *task.operands[place + 1 :], *added),
        epilogue=first + _renamed(task.epilogue, later),
        ops_per_output=task.ops_per_output + feeder.ops_per_output,
    )


def _renamed(steps: Iterable[Step], names: Mapping[str, str]) -> tuple[Step, ...]:
    return tuple(Step(step.op, tuple(names.get(arg, arg) for arg in step.args), step.attrs) for step in steps)


def _without_duplicates(task: Task) -> Task:
    """Drops the epilogue's repeated and unused operands. The main operation knows its own by their places."""
    if not task.epilogue:
        return task
    main = 0 if task.pointwise else sum(not operand.late for operand in task.operands)
    operands = list(task.operands[:main])
    places: dict[tuple[tuple[Source, ...], str], int] = {}
    names = {}
    for arg in dict.fromkeys(arg for step in task.epilogue for arg in step.args if arg[0] == "@"):
        operand = task.operands[int(arg[1:])]
        place = places.setdefault((operand.sources, repr(operand.fill)), len(operands))
        if place == len(operands):
            operands.append(operand)
        names[arg] = f"@{place}"
    ops = max(task.ops_per_output, int(task.pointwise))  # even a copy passes through the lanes
    return replace(task, operands=tuple(operands), epilogue=_renamed(task.epilogue, names), ops_per_output=ops)
