"""The one way to compile a hot loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event, types
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compiles `function` on first use and keeps the result on disk.

    Numba notices edits to a kernel's own file only: after editing a kernel that others call, run `make clean-kernels`.
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))


def helper(function: _Function) -> _Function:
    """Compiles a function that only kernels call. It may not allocate, so its arrays need no reference counts."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, named: template(tuple(map(types.unliteral, args)), named)
    return cast(_Function, compiled)


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Calls `notify` once, if a kernel has to be compiled inside the block."""
    pending = [notify]

    def on_start(_self: object, _event: object) -> None:
        while pending:
            pending.pop()()

    listener = type("Notice", (event.Listener,), {"on_start": on_start, "on_end": lambda *_: None})()
    with event.install_listener("numba:compile", listener):
        yield
