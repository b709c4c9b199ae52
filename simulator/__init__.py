"""The resource simulator: graphs, chips, mappings and what they cost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simulator.errors import StmapError

if TYPE_CHECKING:
    from simulator.chip import load_chip
    from simulator.context import Context
    from simulator.cost.metrics import Metrics
    from simulator.importers import load_graph

__all__ = ["Context", "Metrics", "StmapError", "load_chip", "load_graph"]

# Numba and ONNX take a second to import, which `stmap --help` should not pay.
_HOMES = {"Context": "context", "Metrics": "cost.metrics", "load_chip": "chip", "load_graph": "importers"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simulator' has no attribute {name!r}")
    return getattr(import_module(f"simulator.{_HOMES[name]}"), name)
