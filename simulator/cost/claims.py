"""What pieces take from their cores for the whole run: room for state, neurons and crossbar arrays."""

import numpy as np

from simulator.cost.grid import Grid
from simulator.cost.kernels.arrays import CORE, OWNER
from simulator.jit import Floats
from simulator.schedule.problem import Problem

# Claims are a matrix, with these rows and a column for each core. The first two are bytes of SRAM.
STATE, CARRIED, NEURONS, ARRAYS = range(4)
CLAIM_ROWS = 4


def has_claims(problem: Problem) -> bool:
    return any(problem.cells.values()) or any(map(problem.graph.is_stateful, problem.graph.by_name))


def claims_of(problem: Problem, grid: Grid, cores: int) -> Floats:
    """Every sample of the batch has state of its own, so a piece holds that of all its steps."""
    nest, task, core = grid.nest, grid.nest.task, problem.chip.core
    boxes, facts = grid.hull.boxes[0], grid.hull.facts
    lengths = np.maximum(boxes[..., 1] - boxes[..., 0], 0)
    working = lengths.all(axis=1)
    outputs = lengths[:, [nest.loops[loop] for loop in task.output_loops]].prod(axis=1)
    outputs *= working & (facts[:, OWNER] == np.arange(len(facts)))

    def held(bits: int) -> Floats:
        run = lengths[:, 0] * np.ceil(outputs * bits / 8)
        return np.asarray(np.ceil(run / core.alignment) * core.alignment * grid.steps)

    pieces = np.zeros((CLAIM_ROWS, len(facts)))
    pieces[STATE] = held(len(task.updates) * problem.chip.precision.accumulator.bits)
    pieces[CARRIED] = held(nest.output.bits * nest.is_carried)
    pieces[NEURONS] = outputs * lengths[:, 0] * grid.steps * task.neurons
    if nest.cells and core.crossbar:
        pieces[ARRAYS] = working * nest.cells.arrays(core.crossbar, dict(zip(nest.loops, lengths.T, strict=True)))
    return np.array([np.bincount(facts[:, CORE], row, cores) for row in pieces])


def capacities(problem: Problem) -> dict[int, tuple[int, float]]:
    """For each row that the chip limits: a core's capacity, and the bytes that one unit beyond it counts as."""
    core, found = problem.chip.core, {}
    if core.neurons:
        found[NEURONS] = core.neurons, max(core.sram / core.neurons, 1.0)
    if core.crossbar:
        cells = core.crossbar.rows * core.crossbar.columns
        found[ARRAYS] = core.crossbar.arrays, float(problem.chip.precision.weight.nbytes(cells))
    return found


def excess_bytes(problem: Problem, claims: Floats) -> Floats:
    """By core, the neurons and arrays that it lacks, in the bytes that search weighs every overflow in."""
    excesses = (np.maximum(claims[row] - most, 0) * worth for row, (most, worth) in capacities(problem).items())
    return sum(excesses, np.zeros(claims.shape[1]))
