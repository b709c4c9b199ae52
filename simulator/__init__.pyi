from .chip import load_chip as load_chip
from .context import Context as Context
from .cost.metrics import Metrics as Metrics
from .errors import StmapError as StmapError
from .importers import load_graph as load_graph
