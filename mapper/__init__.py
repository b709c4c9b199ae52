"""Searches for mappings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapper.flows import Flow
    from mapper.frames import load_results, load_table
    from mapper.optimizing import optimize
    from mapper.result import Result
    from mapper.searchers import Decision

__all__ = ["Decision", "Flow", "Result", "load_results", "load_table", "optimize"]

# Numba and ONNX take a second to import, which `stmap --help` should not pay.
_HOMES = {
    "Decision": "searchers",
    "Flow": "flows",
    "Result": "result",
    "optimize": "optimizing",
    "load_results": "frames",
    "load_table": "frames",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mapper' has no attribute {name!r}")
    return getattr(import_module(f"mapper.{_HOMES[name]}"), name)
