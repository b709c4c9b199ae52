"""The two sides of a product, and how fast the MAC array multiplies them."""

from collections.abc import Callable
from typing import NamedTuple

from simulator.chip.parts import Core
from simulator.graph import Graph, Operand, Role, Task
from simulator.tensor import DType


class Product(NamedTuple):
    inputs: tuple[Operand, ...]
    weights: tuple[Operand, ...]  # where two activations are multiplied, the second takes their place
    rate: float  # MACs that a cell of the array does in a cycle


def find_product(graph: Graph, core: Core, task: Task, stored_type: Callable[[str], DType]) -> Product:
    factors = [operand for operand in task.operands if operand.sources and not operand.late]
    weights = [one for one in factors if all(graph.tensors[s.tensor].role is Role.WEIGHT for s in one.sources)]
    if task.row_state:  # attention multiplies by its keys and by its values, and only adds its bias
        factors, weights = factors[:3], factors[1:3]
    weights = weights or factors[1:][-1:]
    inputs = [operand for operand in factors if not any(operand is weight for weight in weights)]
    deciding = weights if weights and core.rates_follow == "weight" else factors
    types = [stored_type(operand.sources[0].tensor) for operand in deciding]
    widest = max((dtype.bits for dtype in types), default=0)
    rate = min((core.rate(dtype) for dtype in types if dtype.bits == widest), default=1.0)
    return Product(tuple(inputs), tuple(weights), rate)
