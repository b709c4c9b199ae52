"""Writes the script that rebuilds a mapping: its final decisions, and none of its history."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from simulator.errors import StmapError
from simulator.schedule import core_edits, group_edits, leaf_edits
from simulator.schedule.nodes import Group, Leaf, Mapping, Node, Order
from simulator.schedule.problem import Problem
from simulator.schedule.rules import initial_mapping

VERSION = 1
HEADER = "# stmap script, format"


def script_text(problem: Problem, mapping: Mapping) -> str:
    writer = _Writer(problem, mapping)
    try:
        writer.write(logical_first=mapping.binding is None)
    except StmapError:
        # Shares that overlap in the end may need more cores than the chip has on the way there.
        writer = _Writer(problem, mapping)
        writer.write(logical_first=True)
    about = f"# {json.dumps(problem.graph.name)} on {json.dumps(problem.chip.name)}, batch {problem.batch}"
    return "\n".join([f"{HEADER} {VERSION}", about, *writer.lines]) + "\n"


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else ascii(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_literal(item)}" for key, item in value.items()) + "}"
    return repr(value)


class _Writer:
    """Applies each line as it writes it, so that it states only what the verbs would not choose by themselves."""

    def __init__(self, problem: Problem, goal: Mapping) -> None:
        self.problem, self.goal, self.now = problem, goal, initial_mapping(problem)
        self.lines: list[str] = []

    def write(self, *, logical_first: bool) -> None:
        if logical_first:
            self.now = self.now.but(binding=None)
            self._say("unbind")
        else:
            self._bind()
        if self.goal.root.tasks != self.now.root.tasks:
            self._reorder()
        for segment in self.goal.root.children:
            self.lines.append("")
            self._build(segment)
            for leaf in segment.leaves():
                self._finish(leaf)
        self._bind()
        for name in sorted(self.goal.locks):
            self._say("lock", name)

    def _say(self, verb: str, /, *args: Any, **named: Any) -> None:
        words = [*map(_literal, args), *(f"{name}={_literal(value)}" for name, value in named.items())]
        self.lines.append(f"{verb}({', '.join(words)})")

    def _bind(self) -> None:
        if self.goal.binding in (None, self.now.binding):
            return
        assert self.goal.binding is not None
        usual = core_edits.bind(self.problem, self.now, {}).binding or ()
        position = self.problem.chip.position
        moved = {core: position(at) for core, at in enumerate(self.goal.binding) if usual[core : core + 1] != (at,)}
        self.now = core_edits.bind(self.problem, self.now, moved)
        self._say("bind", *([moved] if moved else []))

    def _reorder(self) -> None:
        pairs = zip(self.goal.root.tasks, self.now.root.tasks, strict=True)
        moved = [wanted for wanted, actual in pairs if wanted != actual]
        self.now = group_edits.reorder(self.problem, self.now, moved)
        self._say("reorder", *moved)

    def _build(self, node: Node) -> None:
        if isinstance(node, Leaf):
            self._shape(node)
        else:
            for child in node.children:
                self._build(child)
            self._gather(node)

    def _shape(self, leaf: Leaf) -> None:
        problem, name = self.problem, leaf.name
        if leaf.split:
            self.now = leaf_edits.split(problem, self.now, name, dict(leaf.split))
            self._say("split", name, **dict(leaf.split))
        if leaf.copies > 1:
            self._replicate(leaf)
        # A pipeline shares out cores itself; `_gather` mends what it does differently.
        if not self._in_pipeline(leaf):
            self._place(leaf)

    def _gather(self, group: Group) -> None:
        problem, names = self.problem, [child.name for child in group.children]
        self.now = group_edits.gather(problem, self.now, names, group.order, group.name)
        self._say("pipeline" if group.order is Order.PIPELINE else "fuse", *names, name=group.name)
        if steps := {loop: count for loop, count in (("n", group.steps), ("y", group.bands)) if count > 1}:
            self.now = group_edits.steps(problem, self.now, group.name, group.steps, group.bands)
            self._say("steps", group.name, **steps)
        if group.copies > 1 or not self._in_pipeline(group):
            for part in _placed_parts(group.children):
                self._place(part)
        if group.copies > 1:
            self._replicate(group)
            self._place(group)

    def _in_pipeline(self, node: Node) -> bool:
        above = self.goal.path(node.name)[:-1]
        return any(isinstance(group, Group) and group.order is Order.PIPELINE for group in above)

    def _replicate(self, node: Node) -> None:
        self.now = group_edits.replicate(self.problem, self.now, node.name, node.copies, node.spare)
        self._say("replicate", node.name, node.copies, **({"spare": True} if node.spare else {}))

    def _place(self, node: Node) -> None:
        if _cores(self.now.node(node.name)) != (cores := _cores(node)):
            self.now = core_edits.place(self.problem, self.now, node.name, cores)
            self._say("place", node.name, cores)

    def _finish(self, leaf: Leaf) -> None:
        name, now = leaf.name, self.now.leaf(leaf.name)
        if leaf.tiles:
            self._say("tile", name, **dict(leaf.tiles))
        if leaf.unroll:
            self._say("unroll", name, *leaf.unroll)
        readers = self.problem.graph.readers[name]
        stored: dict[str, str] = {} if leaf.weights is now.weights else {"weights": leaf.weights.value}
        if leaf.keep != now.keep and len(leaf.keep) in (0, len(readers)):
            stored = {"output": "keep" if leaf.keep else "spill", **stored}
        elif leaf.keep != now.keep:
            for reader in (reader for reader in readers if reader in leaf.keep ^ now.keep):
                self._say("store", name, output="keep" if reader in leaf.keep else "spill", reader=reader)
        if stored:
            self._say("store", name, **stored)


def _cores(node: Node) -> tuple[int, ...]:
    return node.cores if isinstance(node, Leaf) else sum(node.copy_cores, node.share)


def _placed_parts(nodes: Sequence[Node]) -> Iterator[Node]:
    """The leaves, and after its own leaves each group with copies."""
    for node in nodes:
        if isinstance(node, Group):
            yield from _placed_parts(node.children)
        if isinstance(node, Leaf) or node.copies > 1:
            yield node
