"""Checks a spiking Program: in each timestep, every tile's spikes and potentials against the unsplit network's."""

from collections import Counter
from collections.abc import Mapping
from math import inf

import numpy as np

from simulator.graph import Role
from simulator.graph.view import Array, Read
from simulator.importers import SpikingReference
from simulator.replay.arithmetic import NO_STATE, run_epilogue
from simulator.replay.machine import Site, StoppedError, run_once, start_program
from simulator.replay.memories import is_poisoned, write
from simulator.replay.numerical_check import DISTINCT_INPUTS, CheckResult, check_host_memory, output_slices, outputs
from simulator.replay.program import Program, ReplayError

TOLERANCE = 1e-9
"""Relative to a layer's largest value in a timestep, or to 1 if that is more. A wrong spike is an error of 1."""

_USUAL_INPUT_RATE = 0.5  # replaces a rate of 1, as spikes everywhere would hide a wrong address


class SpikeCheck:
    def __init__(self, program: Program, reference: SpikingReference, seed: int) -> None:
        check_host_memory(program)
        self._program, self._reference, self._seed = program, reference, seed
        self._graph, self._batch = program.problem.graph, program.problem.batch
        self.firing_rates: dict[str, float] = {}

    def run(self) -> CheckResult:
        return self._run(None)[0]

    def computed(self, task: str) -> Array:
        """A task's tensor as [sample, timestep, …], as the program computes it, with NaN for what it never reaches."""
        return self._run(task)[1]

    def _run(self, recorded: str | None) -> tuple[CheckResult, Array]:
        graph, reference, rng = self._graph, self._reference, np.random.default_rng(self._seed)
        simulations = [reference.start() for _ in range(min(self._batch, DISTINCT_INPUTS))]
        shape = (self._batch, graph.timesteps, *graph.tensors[recorded].shape) if recorded else (0,)
        record, fired = np.full(shape, np.nan, np.float32), Counter[str]()
        problems, wrong_task, worst = list[str](), None, 0.0

        def compare(site: Site, what: str, found: Array, expected: Array) -> None:
            nonlocal wrong_task
            expected = expected.reshape(site.task.output_shape)
            error = _error(found, expected[output_slices(site.task, site.box)], expected)
            if wrong_task is None and error > TOLERANCE:
                wrong_task = site.task.name
                problems.append(f"{site}, timestep {timestep}: its {what} differ from the network's by {error:.3g}")

        def finish(site: Site, total: Array, read: Read) -> Array:
            task, snapshot = site.task, snapshots[site.sample % len(snapshots)]
            state = NO_STATE if site.state is None else site.state.numpy()
            if is_poisoned(state):
                raise ReplayError("reads state that is unwritten or freed")
            values, state = run_epilogue(task, site.box, total, read, state)
            if site.state is not None:
                write(site.state, state)
            if (node := reference.node_of.get(task.name)) is not None:
                compare(site, "spikes" if task.fires else "values", values, snapshot.values[node])
                if task.neurons:
                    compare(site, "potentials", state[-1], snapshot.potentials[node])
            if task.name == recorded:
                record[site.sample, timestep, ...][output_slices(task, site.box)] = values
            return values

        try:
            memories = start_program(self._program, reference.weights)
            for timestep in range(graph.timesteps):
                distinct = [self._spikes(rng) for _ in simulations]
                snapshots = [simulation.advance(own) for simulation, own in zip(simulations, distinct, strict=True)]
                inputs = [distinct[sample % len(distinct)] for sample in range(self._batch)]
                for sample, results in enumerate(run_once(self._program, memories, inputs, finish)):
                    for name, found in outputs(graph, results).items():
                        expected = snapshots[sample % len(snapshots)].values[name]
                        if (error := _error(found, expected, expected)) > TOLERANCE >= worst:
                            problems.append(f"output {name} of sample {sample} differs from timestep {timestep} on")
                        worst = max(worst, error)
                for task in (task for task in graph.tasks if task.fires):
                    fired[task.name] += sum(snapshot.values[task.name].mean() for snapshot in snapshots)
        except StoppedError as stop:
            return CheckResult(inf, [*problems, str(stop)], wrong_task or stop.task), record
        self.firing_rates = {name: float(total) / graph.timesteps / len(simulations) for name, total in fired.items()}
        return CheckResult(worst, problems, wrong_task), record

    def _spikes(self, rng: np.random.Generator) -> Mapping[str, Array]:
        inputs = {name: info.shape for name, info in self._graph.tensors.items() if info.role is Role.INPUT}
        rates = {name: self._graph.rates.get(name, _USUAL_INPUT_RATE) for name in inputs}
        return {name: np.asarray(rng.random(shape) < rates[name], np.float64) for name, shape in inputs.items()}


def _error(found: Array, expected: Array, layer: Array) -> float:
    with np.errstate(invalid="ignore"):
        gaps = np.where(found == expected, 0, np.abs(found - expected)) / max(float(np.abs(layer).max()), 1.0)
    return float(np.nan_to_num(gaps, nan=inf).max())
