"""Index expressions: where in a tensor a point of a loop nest reads.

An index is a sum of integer multiples of atoms. With floor division, remainder and clamping as atoms, every view can be
expressed, and interval arithmetic gives a range that covers what a box of points reads.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Any

import numpy as np

Ranges = Mapping[str, tuple[int, int]]
"""The first and last value of some variables; the others take their whole extent."""


@dataclass(frozen=True)
class Var:
    name: str
    extent: int

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Div:
    inner: Index
    by: int

    def __str__(self) -> str:
        return f"div({self.inner}, {self.by})"


@dataclass(frozen=True)
class Mod:
    inner: Index
    by: int

    def __str__(self) -> str:
        return f"mod({self.inner}, {self.by})"


@dataclass(frozen=True)
class Clamp:
    """`inner`, held between `low` and `high` inclusive. As a guard, the condition that it lies there."""

    inner: Index
    low: int
    high: int

    def __str__(self) -> str:
        return f"clamp({self.inner}, {self.low}, {self.high})"


Atom = Var | Div | Mod | Clamp


@dataclass(frozen=True)
class Index:
    """A quasi-affine expression. Build one with `variable`, `constant` and the operators, which simplify it."""

    terms: tuple[tuple[Atom, int], ...] = ()
    const: int = 0

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            if not (self.terms and other.terms):
                return Index(self.terms or other.terms, self.const + other.const)
            return _total((*self.terms, *other.terms), self.const + other.const)
        return Index(self.terms, self.const + int(other))

    __radd__ = __add__

    def __mul__(self, factor: int) -> Index:
        factor = int(factor)
        return Index(tuple((atom, scale * factor) for atom, scale in self.terms if factor), self.const * factor)

    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    def __floordiv__(self, by: int) -> Index:
        by = int(by)
        if by == 1:
            return self
        whole, rest = self._separate(by)
        low, high = rest.bounds
        if low // by == high // by:
            return whole + low // by
        if split := rest._common_factor(by):
            factor, coarse, _ = split
            return whole + coarse // (by // factor)
        match rest.terms:
            case ((Div(inner, first), 1),):
                return whole + (inner + rest.const * first) // (first * by)
            case ((Mod(inner, period), 1),) if rest.const == 0 and period % by == 0:
                return whole + inner // by % (period // by)
        return whole + _single(Div(rest, by))

    def __mod__(self, by: int) -> Index:
        by = int(by)
        _, rest = self._separate(by)
        low, high = rest.bounds
        if low // by == high // by:
            return rest - low // by * by
        if split := rest._common_factor(by):
            factor, coarse, fine = split
            return coarse % (by // factor) * factor + fine
        match rest.terms:
            case ((Mod(inner, period), 1),) if period % by == 0:
                return (inner + rest.const) % by
        return _single(Mod(rest, by))

    def clamp(self, low: int, high: int) -> Index:
        first, last = self.bounds
        if low <= first and last <= high:
            return self
        if last <= low or first >= high or low == high:
            return constant(min(max(first, low), high))
        match self.terms:
            case ((Clamp(inner, _, _), 1),):
                return (inner + self.const).clamp(max(first, low), min(last, high))
        return _single(Clamp(self, int(low), int(high)))

    def substitute(self, values: Mapping[str, Index]) -> Index:
        """This index with each named variable replaced."""
        total = constant(self.const)
        for atom, scale in self.terms:
            match atom:
                case Var(name):
                    value = values.get(name, _single(atom))
                case Div(inner, by):
                    value = inner.substitute(values) // by
                case Mod(inner, by):
                    value = inner.substitute(values) % by
                case Clamp(inner, low, high):
                    value = inner.substitute(values).clamp(low, high)
            if scale == 1 and len(self.terms) == 1 and not self.const:
                return value
            total += value * scale
        return total

    def at(self, point: Mapping[str, Any]) -> Any:
        """The value at a point, whose coordinates may be arrays that broadcast together."""
        total: Any = self.const
        for atom, scale in self.terms:
            match atom:
                case Var(name):
                    value = point[name]
                case Div(inner, by):
                    value = inner.at(point) // by
                case Mod(inner, by):
                    value = inner.at(point) % by
                case Clamp(inner, low, high):
                    value = np.clip(inner.at(point), low, high)
            total = total + value * scale
        return total

    def interval(self, ranges: Ranges) -> tuple[int, int]:
        """A first and last value that cover this index over `ranges`; exact for a single point."""
        first = last = self.const
        for atom, scale in self.terms:
            low, high = _atom_interval(atom, ranges)
            first += scale * (low if scale > 0 else high)
            last += scale * (high if scale > 0 else low)
        return first, last

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return self.interval({})

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset().union(*({a} if isinstance(a, Var) else a.inner.variables for a, _ in self.terms))

    @property
    def stride(self) -> int:
        """All values of this index differ by multiples of the stride."""
        return gcd(*(scale for _, scale in self.terms)) or 1

    def __str__(self) -> str:
        words = [str(atom) if scale == 1 else f"{scale}*{atom}" for atom, scale in self.terms]
        if self.const or not words:
            words.append(str(self.const))
        return " + ".join(words).replace("+ -", "- ")

    def _separate(self, by: int) -> tuple[Index, Index]:
        """`whole` and `rest` such that this index is `by * whole + rest`."""
        whole = tuple((atom, scale // by) for atom, scale in self.terms if scale % by == 0)
        rest = tuple((atom, scale) for atom, scale in self.terms if scale % by)
        return Index(whole, self.const // by), Index(rest, self.const % by)

    def _common_factor(self, by: int) -> tuple[int, Index, Index] | None:
        """A factor of `by`, `coarse` and `fine`, such that this is `factor * coarse + fine` and fine < factor."""
        for factor in sorted({gcd(scale, by) for _, scale in self.terms} - {1}, reverse=True):
            coarse, fine = self._separate(factor)
            if fine.bounds[0] >= 0 and fine.bounds[1] < factor:
                return factor, coarse, fine
        return None


def constant(value: int) -> Index:
    return Index((), int(value))


def variable(name: str, extent: int) -> Index:
    """A variable that runs from 0 to `extent` − 1; one with a single value is the constant 0."""
    return _single(Var(name, int(extent))) if extent > 1 else constant(0)


def _single(atom: Atom) -> Index:
    return Index(((atom, 1),))


def _atom_interval(atom: Atom, ranges: Ranges) -> tuple[int, int]:
    if isinstance(atom, Var):
        return ranges.get(atom.name, (0, atom.extent - 1))
    first, last = atom.inner.interval(ranges) if ranges else atom.inner.bounds
    match atom:
        case Div(_, by):
            return first // by, last // by
        case Mod(_, by):
            return (first % by, last % by) if first // by == last // by else (0, by - 1)
        case Clamp(_, low, high):
            return min(max(first, low), high), min(max(last, low), high)


def _total(terms: Iterable[tuple[Atom, int]], const: int) -> Index:
    """Sums `terms`. It recombines `x // n * n + x % n` to `x`, so that a reshape and its inverse cancel."""
    scales: dict[Atom, int] = {}
    for atom, scale in terms:
        scales[atom] = scales.get(atom, 0) + scale
    scales = {atom: scale for atom, scale in scales.items() if scale}
    for digit, scale in scales.items():
        if not isinstance(digit, Mod):
            continue
        quotient = digit.inner // digit.by
        for upper, upper_scale in scales.items():
            if upper_scale != scale * digit.by:
                continue
            if quotient == _single(upper):
                joined = digit.inner
            elif isinstance(upper, Mod) and quotient % upper.by == _single(upper):
                joined = digit.inner % (digit.by * upper.by)
            else:
                continue
            others = tuple(term for term in scales.items() if term[0] not in (digit, upper))
            return _total(others, const) + joined * scale
    return Index(tuple(sorted(scales.items(), key=lambda term: (-abs(term[1]), str(term[0])))), const)
