"""Completes the shell's input: verbs, the names of tasks and groups, loops, keywords and their values."""

import inspect
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from simulator import Context
from simulator.context import checkpoint_names
from simulator.graph import BATCH, Task
from simulator.msl import Verbs, keywords
from simulator.schedule.nodes import LANES, Group, Residence, Weights
from simulator.schedule.printing import escape_controls, loop_text
from simulator.schedule.syntax import literal, unquoted

Candidates = Mapping[str, str]
"""What may be typed, each with a note to show beside it."""

_TEXT = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_VERB = re.compile(r"\s*(\w*)")
_CALL = re.compile(
    rf"""\s*(?P<verb>\w+)\s*\(\s*
    (?P<earlier>(?P<first>{_TEXT})?(?:(?:{_TEXT}|[^"',])*+,)*+)\s*
    (?:(?P<keyword>\w+)\s*=\s*)?
    (?P<quote>["']?)(?P<typed>[^"']*)""",
    re.VERBOSE,
)
_WITHOUT_TARGET = frozenset({"bind", "unbind", "merge", "at", "undo", "redo", "checkpoint", "save", "quit", "exit"})
_MANY_TARGETS = frozenset({"fuse", "pipeline", "reorder"})
_ON_GROUPS = frozenset({"steps", "ungroup"})


class VerbCompleter(Completer):
    def __init__(self, context: Context, verbs: Verbs) -> None:
        self._context = context
        self._verbs = verbs

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor
        if typed := _VERB.fullmatch(line):
            notes = {verb: inspect.getdoc(function) or "" for verb, function in self._verbs.items()}
            yield from _words(notes, typed[1], "(")
        elif (call := _CALL.fullmatch(line)) and (verb := call["verb"].lower()) in self._verbs:
            task = self._task(unquoted(call["first"])) if call["first"] else None
            keyword = (call["keyword"] or "").lower()
            if not keyword and not call["quote"] and (call["earlier"] or verb in _WITHOUT_TARGET):
                free = {k: note for k, note in self._keywords(verb, task).items() if not _is_given(k, call["earlier"])}
                yield from _words(free, call["typed"], "=")
            texts = self._values(keyword, task) if keyword else self._arguments(verb, task, bool(call["earlier"]))
            yield from _texts(texts, call["quote"], call["typed"])

    def _task(self, target: str) -> Task | None:
        """The first task that a target stands for."""
        mapping = self._context.mapping
        if target in mapping.root.child_with:
            return self._context.graph.by_name[mapping.node(target).tasks[0]]
        return next((task for task in self._context.graph.tasks if fnmatchcase(task.name, target)), None)

    def _keywords(self, verb: str, task: Task | None) -> Candidates:
        if (known := keywords(verb, self._verbs)) is not None:
            return dict.fromkeys((word for word in known if word not in ("task", "target", "group")), "")
        if task is None:
            return {}
        allowed = {loop: {"split": kind.can_split, "tile": kind.can_tile} for loop, kind in task.kinds.items()}
        usable = {loop: extent for loop, extent in task.loops.items() if allowed[loop].get(verb, True)}
        return {loop: f"{extent} points" for loop, extent in {BATCH: self._context.batch, **usable}.items()}

    def _arguments(self, verb: str, task: Task | None, is_later: bool) -> Candidates:
        if verb == "help":
            return dict.fromkeys(self._verbs, "")
        if verb == "rollback":
            return dict.fromkeys(checkpoint_names(self._context), "")
        if verb == "unroll" and task:
            loops = (
                loop for kind in self._context.chip.core_kinds.values() for axis in kind.array for loop in axis.over
            )
            return dict.fromkeys((*(loop for loop in loops if loop in (BATCH, *task.loops)), *LANES), "")
        if verb in _WITHOUT_TARGET or (is_later and verb not in _MANY_TARGETS):
            return {}
        return self._names(only_groups=verb in _ON_GROUPS)

    def _values(self, keyword: str, task: Task | None) -> Candidates:
        if keyword in ("target", "phase"):
            return self._names(only_groups=False)
        readers = self._context.graph.readers[task.name] if task else ()
        choices = {"output": tuple(map(str, Residence)), "weights": tuple(map(str, Weights)), "reader": readers}
        return dict.fromkeys(choices.get(keyword, ()), "")

    def _names(self, *, only_groups: bool) -> Candidates:
        tasks = self._context.graph.by_name
        notes = {}
        for name in self._context.mapping.root.child_with:
            if name not in tasks and isinstance(group := self._context.mapping.node(name), Group):
                notes[name] = group.order.value
            elif not only_groups:
                notes[name] = f"{tasks[name].op} {loop_text(tasks[name].loops.items())}"
        return notes


def _is_given(keyword: str, arguments: str) -> bool:
    return bool(re.search(rf",\s*{re.escape(keyword)}\s*=", "," + arguments, re.IGNORECASE))


def _words(candidates: Candidates, typed: str, suffix: str) -> Iterator[Completion]:
    for word, note in candidates.items():
        if word.startswith(typed.lower()):
            yield _completion(escape_controls(word) + suffix, typed, word, note)


def _texts(candidates: Candidates, quote: str, typed: str) -> Iterator[Completion]:
    """If no name begins with what was typed, any part of one matches, as exported names share long prefixes."""
    part = typed.lower()
    starting = [text for text in candidates if text.lower().startswith(part)]
    for text in starting or [text for text in candidates if part in text.lower()]:
        yield _completion(literal(text), quote + typed, text, candidates[text])


def _completion(text: str, replaced: str, shown: str, note: str) -> Completion:
    return Completion(text, -len(replaced), display=escape_controls(shown), display_meta=escape_controls(note))
