"""The estimate's ranking of splits, against the evaluator's."""

import numpy as np
import pytest

from mapper.planning.building import set_split
from simulator.estimate.splits import Estimates, RunShape, total_cost
from tests.mapper.problems import chip, graph
from tests.planning.problems import planning


def rank(values):
    return np.argsort(np.argsort(values))


@pytest.mark.parametrize(
    ("model", "preset", "batch"),
    [("resnet18", "tile16", 1), ("tiny_unet", "tile64", 2), ("tiny_transformer", "tile16", 2)],
)
def test_the_best_estimates_are_among_the_best_splits(model, preset, batch):
    """Tasks stand alone, with their inputs and weights in DRAM, and with SRAM enough to need no tiles."""
    context, analytical, target = planning(graph(model), chip(preset, "core.sram=64 MiB"), batch)
    run, objective = RunShape(batch, 1, target.cores), target.objective
    regrets, correlations = [], []
    for task in [task.name for task in context.graph.tasks if task.macs][:4]:
        table, evaluated = analytical.table(task, run), []
        estimates = Estimates(*analytical.estimates(task, run, target, resident=False, kept=False))
        estimated = total_cost(estimates, objective, context.chip.dram.bandwidth)
        for row in range(len(estimated)):
            set_split(context, task, table.split(row), range(target.cores))
            metrics = context.evaluate(task)
            evaluated.append(objective.cycle * metrics.latency_cycles + objective.picojoule * metrics.energy_pj)
        regrets.append(evaluated[estimated.argmin()] / min(evaluated))
        correlations.append(np.corrcoef(rank(estimated), rank(evaluated))[0, 1])
    assert max(regrets) < 1.03  # measured: 1.012
    assert min(correlations) > 0.8  # measured: 0.84
