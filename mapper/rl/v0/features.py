"""The layout of an observation, and the features of tasks."""

from math import log2

import numpy as np
from numpy.typing import NDArray

from mapper.rl.v0 import tables as t
from mapper.rl.v0.actions import ACTIONS, WIDTH
from mapper.rl.v0.estimates import ACTION_FEATURES, PER_CYCLE, PER_PICOJOULE, squash
from mapper.rl.v0.tables import Tables
from simulator.cost import Evaluation
from simulator.jit import Floats, Ints, kernel

Observation = NDArray[np.float32]

TASK_FEATURES = 3 * WIDTH + 17
GLOBAL_FEATURES = 25
STATE_FEATURES = GLOBAL_FEATURES + 3 * TASK_FEATURES
OBSERVATION_SIZE = STATE_FEATURES + len(ACTIONS) * ACTION_FEATURES
BOUND = 4.0

LAYOUT = f"stmap/Mapping-v0:{STATE_FEATURES}+{len(ACTIONS)}x{ACTION_FEATURES}"
"""A policy records this. A change to the meaning of any feature or action needs a new version of the environment."""


def cost_columns(evaluation: Evaluation, task: str) -> list[float]:
    """What `describe` needs to know of a task's cost."""
    cost = evaluation.costs[task]
    figures = cost.figures
    cycles = max(figures.cycles, 1)
    busiest = cost.resource_cycles()
    shares = [busiest[resource] / cycles for resource in ("array", "vector", "link", "dram")]
    locality = figures.local_bytes / max(figures.operand_bytes, 1)
    return [cycles, *shares, figures.link_energy_pj, locality, evaluation.fullest_core_bytes(task)]


@kernel
def describe(tables: Tables, states: Ints, costs: Floats, scales: Floats, tasks: Ints, features: Observation) -> None:
    """Fills in a row of features for each of `tasks`, from its row of `costs`; that of task -1 stays zero."""
    chip = tables.chip
    for number in range(len(tasks)):
        task, row, pieces = tasks[number], features[number], 1
        if task < 0:
            continue
        state, cost = states[task], costs[number]
        for place in range(WIDTH - 1, -1, -1):
            slot = state[t.ORDER + place]
            parts = state[t.PARTS + slot]
            row[slot], row[WIDTH + slot] = log2(state[t.BOX + slot]) / 8, log2(parts) / 4
            row[2 * WIDTH + slot] = log2(2 * pieces) / 4 if parts > 1 else 0
            pieces *= parts
        cycles, array_share, vector_share, link_share, dram_share, link_energy, locality, fullest = cost
        rest = row[3 * WIDTH :]
        rest[0], rest[1] = 1, pieces / max(state[t.CORES], 1)
        rest[2] = squash(1e3 * cycles * scales[PER_CYCLE])
        rest[3], rest[4], rest[5], rest[6] = array_share, vector_share, link_share, dram_share
        rest[7] = squash(1e3 * link_energy * scales[PER_PICOJOULE])
        rest[8] = locality
        rest[9] = squash(10 * tables.shapes[task, t.WEIGHT_BYTES] / chip[t.SRAM])
        rest[10], rest[11] = squash(3 * fullest / chip[t.SRAM]), squash(state[t.RUNS] - 1)
        rest[12], rest[13] = state[t.HELD], state[t.KEEPS] / max(tables.shapes[task, t.READERS], 1)
        rest[14], rest[15], rest[16] = state[t.SPILLS], state[t.TILED], squash(state[t.COPIES] - 1)
        for column in range(TASK_FEATURES):
            row[column] = min(row[column], BOUND)
