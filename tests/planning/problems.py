from mapper.planning.analytical import AnalyticalModel, PlanTarget
from simulator import Context
from simulator.context import cost_model
from simulator.estimate.rates import ObjectiveWeights


def planning(graph, chip, batch=1):
    """A context that is bound to the chip's cores, its estimates, and a target that weighs time and energy alike."""
    context = Context(graph, chip, batch)
    context.bind(dict(enumerate(map(chip.position, chip.live_cores))))
    model = cost_model(context)
    objective = ObjectiveWeights(1 / model.bounds.latency_cycles, 1 / model.bounds.energy_pj, 0)
    return context, AnalyticalModel(model), PlanTarget(objective, chip.core.sram, len(chip.live_cores))
