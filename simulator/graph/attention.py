"""Attention as one task: softmax(scale × queries · keys + bias) · values, whose scores are never stored."""

from collections.abc import Mapping
from typing import NamedTuple

from simulator.graph.index import Index, variable
from simulator.graph.task import KEYS, ROWS, LoopKind, Mask, Operand, Task

_OPS_PER_SCORE = 5  # scaling, the running maximum, a subtraction, the exponential and the running sum
_OPS_TO_CAP = 3
_ROW_STATE = 2  # the running maximum and the running sum


class AttentionShape(NamedTuple):
    """The extents of the loops y, g, x, k and c."""

    queries: int
    key_heads: int
    group: int  # the query heads that share a key head
    head_size: int  # of queries, keys and values alike; at least 2
    keys: int

    @property
    def loops(self) -> dict[str, int]:
        return dict(zip((ROWS, "g", "x", "k", KEYS), self, strict=True))

    def variables(self) -> tuple[Index, ...]:
        """Those of the loops, with which operands are indexed. That of a loop of one point is the constant 0."""
        return tuple(variable(loop, extent) for loop, extent in self.loops.items())


def attention_task(
    name: str,
    shape: AttentionShape,
    operands: tuple[Operand, ...],
    scale: float,
    mask: Mask | None = None,
    softcap: float | None = None,
    batches: Mapping[str, int] = {},
) -> Task:
    """`operands` are the queries, the keys, the values and any biases, which are added to the scores.

    The output has the axes of `batches`, which are further parallel loops, and y, g, x and k, without those of one
    point. With `softcap`, a scaled score s becomes softcap × tanh(s / softcap). A mask that hides anything needs
    several queries and several keys. A row that sees no key is zero.
    """
    loops = {loop: extent for loop, extent in {**batches, **shape.loops}.items() if extent > 1}
    kinds = dict.fromkeys(loops, LoopKind.PARALLEL) | {"k": LoopKind.WHOLE, KEYS: LoopKind.CONTRACTED}
    if mask and mask.pairs(range(shape.queries), range(shape.keys)) == shape.queries * shape.keys:
        mask = None
    assert "k" in loops and (mask is None or {ROWS, KEYS} <= loops.keys())
    return Task(
        name,
        "attention",
        loops,
        {loop: kinds[loop] for loop in loops},
        operands,
        attrs={"scale": scale, "softcap": softcap},
        macs_per_point=2,
        ops_per_output=1,  # the division by the sum
        ops_per_score=_OPS_PER_SCORE + len(operands[3:]) + _OPS_TO_CAP * bool(softcap),
        row_state=_ROW_STATE,
        mask=mask,
    )
