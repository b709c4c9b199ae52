"""The Task IR: tasks as loop nests over tensors."""

from simulator.graph.graph import Fate, Graph, NodeFate, Origin, Output, Role, TensorInfo
from simulator.graph.index import Clamp, Index, constant, variable
from simulator.graph.task import BATCH, ROWS, LoopKind, Operand, Source, Step, Task

__all__ = [
    "BATCH",
    "ROWS",
    "Clamp",
    "Fate",
    "Graph",
    "Index",
    "LoopKind",
    "NodeFate",
    "Operand",
    "Origin",
    "Output",
    "Role",
    "Source",
    "Step",
    "Task",
    "TensorInfo",
    "constant",
    "variable",
]
