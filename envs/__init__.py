"""Gymnasium environments over a Context. Importing this package registers `stmap/Mapping-v0`."""

import gymnasium
import lazy_loader

# The names in __init__.pyi are imported on first use, as Numba and ONNX take a second to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("stmap/Mapping-v0", entry_point="envs.mapping_env:MappingEnv")
