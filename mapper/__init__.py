"""Searches for mappings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapper.passes.flows import Flow
    from mapper.results.dataframes import load_results, load_table
    from mapper.results.result import Result
    from mapper.run.optimize import optimize
    from mapper.search.space import Decision

__all__ = ["Decision", "Flow", "Result", "load_results", "load_table", "optimize"]

# Numba and ONNX take a second to import, which `stmap --help` should not pay.
_HOMES = {
    "Decision": "search.space",
    "Flow": "passes.flows",
    "Result": "results.result",
    "optimize": "run.optimize",
    "load_results": "results.dataframes",
    "load_table": "results.dataframes",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mapper' has no attribute {name!r}")
    return getattr(import_module(f"mapper.{_HOMES[name]}"), name)
