"""What commands print, and how they end."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import wraps
from typing import Any, ParamSpec

import typer

from simulator.errors import InfeasibleError, StmapError

FAILED, BAD_INPUT = 1, 2

_Arguments = ParamSpec("_Arguments")


def printable(text: str) -> str:
    """Names come from users' files, and must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def answer(text: str, data: Mapping[str, Any], *, as_json: bool) -> None:
    if as_json:
        tell(text)
        print(json.dumps(data))
    else:
        print(printable(text))


def fail_if(reasons: Sequence[str]) -> None:
    if reasons:
        raise InfeasibleError("\n".join(reasons))


def reporting_errors(command: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Turns the errors that a user can cause into a message and an exit status."""

    @wraps(command)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except StmapError as error:
            tell(f"stmap: {error}")
            raise typer.Exit(FAILED if isinstance(error, InfeasibleError) else BAD_INPUT) from None

    return guarded


def compile_notice() -> ExitStack:
    """A block in which the first compilation of a kernel is announced."""
    from simulator.jit import on_first_compile

    stack = ExitStack()
    stack.enter_context(on_first_compile(lambda: tell("Compiling kernels: once only, in under half a minute")))
    return stack


def amount(value: float, unit: str, *, binary: bool = False) -> str:
    """Three significant digits, with a prefix."""
    base, prefixes = (
        (1024, ("", "Ki", "Mi", "Gi", "Ti")) if binary else (1000, ("p", "n", "u", "m", "", "k", "M", "G", "T"))
    )
    scale = prefixes.index("")
    while value >= 999.5 and scale + 1 < len(prefixes):
        value, scale = value / base, scale + 1
    while 0 < value < 1 and scale and not binary:
        value, scale = value * base, scale - 1
    return f"{value:.3g} {prefixes[scale]}{unit}"


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (
        (c.rjust(w) if i in right else c.ljust(w) for i, (c, w) in enumerate(zip(r, widths, strict=True))) for r in rows
    )
    return ["  ".join(row).rstrip() for row in cells]
