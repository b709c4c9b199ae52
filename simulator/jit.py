"""The one way to compile a hot loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compiles `function` on first use and keeps the result on disk.

    Numba notices edits to a kernel's own file only: after editing a kernel that others call, run `make clean-kernels`.
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def helper(function: _Function) -> _Function:
    """Compiles a function that only kernels call, which spares the time to build its Python wrapper."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(nogil=True, error_model="numpy", **options)(function))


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
