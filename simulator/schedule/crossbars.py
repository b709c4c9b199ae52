"""How a product's weights lie in the cells of crossbar arrays."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simulator.chip.parts import Crossbar
from simulator.graph import Graph, Operand, Role, Task

Extents = Mapping[str, Any]
"""The points of a piece along some loops: numbers, or arrays of them that broadcast together."""


class Cells(NamedTuple):
    """The loops that a task's weights span. Each point of its other loops is one product of a vector with them."""

    operand: Operand
    rows: tuple[str, ...]  # summed over: the fan-in
    columns: tuple[str, ...]  # outputs that share their inputs: the fan-out
    groups: tuple[str, ...]  # outputs with inputs of their own, as in a depthwise convolution

    @property
    def loops(self) -> tuple[str, ...]:
        return (*self.rows, *self.columns, *self.groups)

    def arrays(self, crossbar: Crossbar, extents: Extents) -> Any:
        """How many arrays a piece takes. Small groups share an array along its diagonal, but two pieces never do."""
        fan_in, fan_out, groups = (prod(extents[loop] for loop in loops) for loops in self[1:])
        each = np.ceil(fan_in / crossbar.rows) * np.ceil(fan_out / crossbar.columns)
        sharing = np.minimum(crossbar.rows // np.maximum(fan_in, 1), crossbar.columns // np.maximum(fan_out, 1))
        return each * np.ceil(groups / np.maximum(sharing, 1))


def find_cells(graph: Graph, task: Task) -> Cells | None:
    """The task's layout in crossbars, or None unless it multiplies by one weight operand, alike at every position."""
    factors = [operand for operand in task.operands if operand.sources and not operand.late]
    fixed = [o for o in factors if all(graph.tensors[source.tensor].role is Role.WEIGHT for source in o.sources)]
    if not task.macs or task.density or task.row_state or task.chosen_experts or len(fixed) != 1:
        return None
    spanned, fed = _loops(fixed), _loops([operand for operand in factors if operand is not fixed[0]])
    outputs = [loop for loop in task.output_loops if loop in spanned]
    rows = tuple(loop for loop in task.loops if loop not in task.output_loops)
    columns = tuple(loop for loop in outputs if loop not in fed)
    groups = tuple(loop for loop in outputs if loop in fed)
    return Cells(fixed[0], rows, columns, groups)


def _loops(operands: list[Operand]) -> set[str]:
    return {variable.name for operand in operands for source in operand.sources for variable in source.variables}
