"""Rotary position embeddings: their parameters, and the angles that these give."""

from collections.abc import Mapping
from math import ceil, floor, log, pi, sqrt
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from simulator.errors import StmapError
from simulator.graph.view import Array
from simulator.importers.language.fields import Positive, Section, Size, validated

_NEEDED = {
    "linear": ("factor",),
    "dynamic": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor"),
    "longrope": ("short_factor", "long_factor"),
}
_HARMLESS = ("type", "finetuned")  # the first is the older name of rope_type


class Rotary(Section):
    """`rope_parameters`. A scaling changes the values in the tables, and never the work."""

    rope_type: Literal["default", "linear", "dynamic", "llama3", "yarn", "longrope"]
    rope_theta: Annotated[Positive, Field(gt=1)]
    partial_rotary_factor: Annotated[Positive, Field(le=1)]
    max_position_embeddings: Size
    original_max_position_embeddings: Annotated[Size, Field(gt=1)]
    factor: Positive | None = None
    attention_factor: Positive | None = None
    low_freq_factor: Positive = 1
    high_freq_factor: Positive = 4
    beta_fast: Positive = 32
    beta_slow: Positive = 1
    mscale: float = 0
    mscale_all_dim: float = 0
    truncate: bool = True
    short_factor: tuple[Positive, ...] = ()
    long_factor: tuple[Positive, ...] = ()

    def rotated(self, head_size: int) -> int:
        """How many of a head's elements turn. Element i is paired with the one half this number further on."""
        return int(head_size * self.partial_rotary_factor)

    def tables(self, head_size: int, positions: range) -> tuple[Array, Array]:
        """The cosines and sines, with a row for each position and a column for each element that turns."""
        angles = np.outer(positions, np.tile(self._frequencies(self.rotated(head_size), positions.stop), 2))
        return self._amplitude * np.cos(angles), self._amplitude * np.sin(angles)

    @property
    def _stretch(self) -> float:
        return self.factor or self.max_position_embeddings / self.original_max_position_embeddings

    def _frequencies(self, size: int, length: int) -> Array:
        pairs, stretch, trained = np.arange(size // 2), self._stretch, self.original_max_position_embeddings
        plain = self.rope_theta ** (-2 * pairs / size)
        kept: Any = 1.0  # the share of each frequency that is not stretched
        match self.rope_type:
            case "linear":
                kept = 0.0
            case "dynamic":
                growth = 1 + stretch * max(length / self.max_position_embeddings - 1, 0)
                return np.asarray(plain / growth ** (2 * pairs / max(size - 2, 1)))
            case "longrope":
                return np.asarray(plain / (self.long_factor if length > trained else self.short_factor))
            case "llama3":
                kept = np.interp(trained * plain / (2 * pi), (self.low_freq_factor, self.high_freq_factor), (0, 1))
            case "yarn":
                # The pairs that turn so many times over the trained length.
                turns = self.beta_fast, self.beta_slow
                first, last = (size / 2 * log(trained / (2 * pi * count), self.rope_theta) for count in turns)
                if self.truncate:
                    first, last = floor(first), ceil(last)
                first, last = max(first, 0), min(last, size - 1)
                kept = 1 - np.clip((pairs - first) / (last - first or 1e-3), 0, 1)
        return np.asarray(plain * (kept + (1 - kept) / stretch))

    @property
    def _amplitude(self) -> float:
        if self.rope_type not in ("yarn", "longrope"):
            return 1.0
        if self.attention_factor:
            return self.attention_factor
        growth = log(max(self._stretch, 1))
        if self.rope_type == "longrope":
            return sqrt(1 + growth / log(self.original_max_position_embeddings))
        above, below = (self.mscale, self.mscale_all_dim) if self.mscale and self.mscale_all_dim else (1, 0)
        return (1 + above * growth / 10) / (1 + below * growth / 10)


def parse_rotary(fields: Mapping[str, Any], place: str, head_size: int) -> Rotary:
    given = {name: value for name, value in fields.items() if value is not None and name not in _HARMLESS}
    rotary = validated(Rotary, given, place)
    for name in _NEEDED.get(rotary.rope_type, ()):
        if name not in given:
            raise StmapError(f"{place}{name} is missing, and the type {rotary.rope_type} needs it; add it")
    size = rotary.rotated(head_size)
    if size < 2 or size % 2:
        cause = f"rotary embeddings turn pairs, and {size} of a head's {head_size} elements would turn"
        raise StmapError(f"{cause}; correct head_dim or partial_rotary_factor")
    if rotary.rope_type == "longrope" and {len(rotary.short_factor), len(rotary.long_factor)} != {size // 2}:
        raise StmapError(f"{place}short_factor and long_factor need {size // 2} numbers each; correct them")
    return rotary
