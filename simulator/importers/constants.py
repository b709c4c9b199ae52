"""Tensors that are the same for every input. Their values are computed only when asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from simulator.graph.view import Array, View

# Small results are computed at once, so that a long chain of shape arithmetic does not become a deep recursion.
_SMALL = 64


@dataclass(frozen=True)
class Constant:
    label: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    compute: Callable[[], Array]
    known: bool  # computing it needs no weight file
    parameters: Mapping[str, int]  # the model's parameters that it is computed from, with their sizes

    @cached_property
    def value(self) -> Array:
        return np.asarray(self.compute()).astype(self.dtype, copy=False).reshape(self.shape)


class Constants:
    def __init__(self) -> None:
        self.stored: dict[str, Constant] = {}

    def __contains__(self, view: View) -> bool:
        return all(source.tensor in self.stored for source in view.sources)

    def is_known(self, view: View) -> bool:
        return view in self and all(self.stored[source.tensor].known for source in view.sources)

    def value(self, view: View) -> Array:
        return view.evaluate(lambda tensor: self.stored[tensor].value)

    def add(self, constant: Constant) -> View:
        """A view of `constant`. A single known number is not stored, but becomes the view's fill."""
        if constant.known and prod(constant.shape) == 1 and constant.dtype.kind not in "OUSc":
            number = constant.value.item()
            if float(number) == number:
                return View(constant.shape, constant.dtype, fill=float(number))
        return self.store(constant)

    def store(self, constant: Constant) -> View:
        name = f"%c{len(self.stored)}"
        self.stored[name] = constant
        return View.of(name, constant.shape, constant.dtype)

    def literal(self, label: str, value: Array) -> View:
        return self.add(Constant(label, value.shape, value.dtype, lambda: value, True, {}))

    def parameter(
        self, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], compute: Callable[[], Array], known: bool = True
    ) -> View:
        """A tensor that the model stores. It counts as a parameter unless it has the type of a shape or a mask."""
        counted = {} if dtype in (np.int64, np.bool_) else {f"%c{len(self.stored)}": prod(shape)}
        return self.add(Constant(label, shape, dtype, compute, known, counted))

    def recounted(self, unpacked: View, packed: View) -> View:
        """Makes `unpacked` count as the parameters that are packed, several to an element, in `packed`."""
        for source, origin in zip(unpacked.sources, packed.sources, strict=False):
            self.stored[source.tensor] = replace(self.stored[source.tensor], parameters={origin.tensor: unpacked.size})
        return unpacked

    def derive(
        self,
        label: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        compute: Callable[..., Array],
        args: Sequence[View],
        counted: int | None = None,
    ) -> View:
        """`compute` of constant `args`, of which the first `counted` (by default all) may hold parameters."""
        parameters: dict[str, int] = {}
        for arg in args[:counted]:
            for source in arg.sources:
                parameters |= self.stored[source.tensor].parameters
        known = all(self.is_known(arg) for arg in args)
        constant = Constant(label, shape, dtype, lambda: compute(*map(self.value, args)), known, parameters)
        if known and dtype.kind in "ib" and 0 < prod(shape) <= _SMALL:
            _ = constant.value
        return self.add(constant)
