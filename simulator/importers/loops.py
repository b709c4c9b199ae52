"""The loops of a task that is being built. They are named so that a name means one thing along a chain of tasks."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulator.graph import Index, LoopKind, Source, variable

TAPS = {"z": "t", "y": "r", "x": "s"}  # for each spatial loop, the loop over a window along it
_INHERITED = ("b", "y", "z", "x", "k", "g", "g1")


@dataclass(frozen=True)
class Loop:
    name: str
    extent: int
    kind: LoopKind = LoopKind.PARALLEL

    @property
    def index(self) -> Index:
        return variable(self.name, self.extent)


@dataclass(frozen=True)
class WindowAxis:
    """How a window moves along one spatial axis."""

    position: Loop
    tap: Loop
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.tap.extent - 1) * self.dilation + 1

    @property
    def index(self) -> Index:
        return self.position.index * self.stride + self.tap.index * self.dilation - self.before


def positions(count: int) -> list[str]:
    """The loops over `count` spatial axes."""
    return ["y", "x"][:count] if count < 3 else [*distinct(["z"] * (count - 2)), "y", "x"]


def tap_loops(kernel: Sequence[int]) -> list[Loop]:
    names = (name.translate(str.maketrans(TAPS)) for name in positions(len(kernel)))
    return [Loop(name, extent, LoopKind.WINDOW) for name, extent in zip(names, kernel, strict=True)]


def distinct(names: Sequence[str]) -> list[str]:
    """`names`, with all but the last of each repeated one numbered."""
    return [f"{name}{later}" if (later := names[place + 1 :].count(name)) else name for place, name in enumerate(names)]


def name_axes(shape: tuple[int, ...], produced: Sequence[tuple[Source, Sequence[str]]]) -> list[str]:
    """Names for the axes of a view, given some of its sources with the output loops of the tasks that write them."""
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    names = max((_inherited(source, loops) for source, loops in produced), key=len, default={})
    if not names:
        by_layout = ["b", "k", *positions(len(shape) - 2)] if len(shape) > 3 else ["b", "y", "k"][3 - len(shape) :]
        names = {axis: by_layout[axis] for axis in long}
    if "k" not in names.values() and len(names) == len(long):
        names = {axis: "k" if name == "g" else name for axis, name in names.items()}
    spare = [name for name in ("k", "y", "g", "x", "z") if name not in names.values()]
    for axis in reversed(long):
        if axis not in names:
            names[axis] = spare.pop(0) if spare else f"a{axis}"
    return [names.get(axis, f"a{axis}") for axis in range(len(shape))]


def _inherited(source: Source, loops: Sequence[str]) -> dict[int, str]:
    """Each of the producer's loops gives its name to one axis that moves along it."""
    by_loop = dict(zip(loops, source.index, strict=True))
    names: dict[int, str] = {}
    for name in _INHERITED:
        if name in by_loop:
            free = sorted({int(var.name[1:]) for var in by_loop[name].variables} - set(names))
            if free:
                # Features that are cut into heads keep their name in the inner axis; rows, in the outer one.
                names[free[-1] if name == "k" else free[0]] = name
    if "k" in by_loop and "g" not in names.values():
        heads = sorted({int(var.name[1:]) for var in by_loop["k"].variables} - set(names))
        names |= dict.fromkeys(heads[-1:], "g")
    return names
