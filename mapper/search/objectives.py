"""An objective as the planner sees it: a price for each cycle, picojoule and byte-hop."""

from collections.abc import Iterable
from math import log

from simulator import objectives
from simulator.estimate.rates import ObjectiveWeights
from simulator.objectives import Limit


class Objective(objectives.Objective):
    def linearize(self, latency: float, energy: float, hops: float, pressing: Iterable[Limit] = ()) -> ObjectiveWeights:
        """The objective's slopes near these figures, with the limits that press on it counted in."""
        leanings = self.leanings(pressing)
        slopes = (
            2 * leaning / sum(leanings) / max(size, 1e-9)
            for leaning, size in zip(leanings, (latency, energy, max(hops, 1)), strict=True)
        )
        # Rounded, so that plans made at nearly the same prices share their rankings.
        return ObjectiveWeights(*(2 ** (round(2 * log(slope, 2)) / 2) if slope else 0.0 for slope in slopes))
