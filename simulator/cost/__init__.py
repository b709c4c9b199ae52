"""The static evaluator. `CostModel.evaluate` gives an `Evaluation` of a mapping, with a `LeafCost` for each task."""

from simulator.cost.evaluation import Evaluation
from simulator.cost.kernels.leaf import Figures
from simulator.cost.kernels.lifetimes import Lifetime
from simulator.cost.leaf_cost import LeafCost
from simulator.cost.loop_nest import LoopNest
from simulator.cost.metrics import Metrics
from simulator.cost.model import CostModel
from simulator.cost.partition import Partition

__all__ = ["CostModel", "Evaluation", "Figures", "LeafCost", "Lifetime", "LoopNest", "Metrics", "Partition"]
