"""The one way to compile a hot loop."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.types.misc import unliteral
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compiles `function` on first use and keeps the result on disk."""
    # Numba notices edits to a kernel's own file only, so the name that it is kept under covers its neighbours too.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))


@cache
def _digest(folder: Path) -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(folder.glob('*.py')))):08x}"


def helper(function: _Function) -> _Function:
    """Compiles a function that only kernels call. It may not allocate, so its arrays need no reference counts."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, named: template(tuple(map(unliteral, args)), named)
    return cast(_Function, compiled)


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Times the outermost of nested events, and tells a watcher when one starts."""

    def __init__(self, notify: Callable[[], None] = lambda: None) -> None:
        self.seconds, self._depth, self._started, self._notify = 0.0, 0, 0.0, notify

    def on_start(self, _event: object) -> None:
        if not self._depth:
            self._started = time.perf_counter()
            self._notify()
        self._depth += 1

    def on_end(self, _event: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.seconds += time.perf_counter() - self._started


_PREPARING = _Stopwatch()
event.register("numba:compiler_lock", _PREPARING)


def preparing_seconds() -> float:
    """The time that this process has spent compiling kernels or loading them, which a search is not charged for."""
    return _PREPARING.seconds


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Calls `notify` once, if a kernel has to be compiled inside the block."""
    with event.install_listener("numba:compile", _Stopwatch(cache(notify))):
        yield
