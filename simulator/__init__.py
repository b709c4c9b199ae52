"""The resource simulator: graphs, chips, mappings and what they cost."""

import lazy_loader

# The names in __init__.pyi are imported on first use, as Numba and ONNX take a second to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
