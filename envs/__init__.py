"""Gymnasium environments over a Context. Importing this package registers `stmap/Mapping-v0`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from envs.graph_observation import GraphObservation
    from envs.mapping_env import MappingEnv
    from mapper.rl.v0.actions import ACTIONS

__all__ = ["ACTIONS", "GraphObservation", "MappingEnv"]

_HOMES = {
    "ACTIONS": "mapper.rl.v0.actions",
    "GraphObservation": "envs.graph_observation",
    "MappingEnv": "envs.mapping_env",
}

gymnasium.register("stmap/Mapping-v0", entry_point="envs.mapping_env:MappingEnv")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'envs' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
