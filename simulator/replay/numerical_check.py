"""Checks a Program's numbers: each tile against the unmapped graph, and the outputs against the original model."""

from collections import ChainMap
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from simulator.graph import Graph, LoopKind, Source, Task
from simulator.graph.view import Array, Read, View
from simulator.importers import Reference
from simulator.replay.arithmetic import accumulate, finish
from simulator.replay.machine import Site, StoppedError, run_once, start_program
from simulator.replay.memories import check_host_memory
from simulator.replay.program import Program
from simulator.replay.rounding_ties import finish_like
from simulator.schedule.pieces import Box

TOLERANCE = 1e-3
"""The largest difference that is allowed, relative to the largest reference value."""

# A larger batch repeats these inputs. Their number is prime, so that a mix-up of samples between steps shows.
DISTINCT_INPUTS = 7


class CheckResult(NamedTuple):
    max_error: float  # infinite if the run stopped
    problems: list[str]
    wrong_task: str | None
    recorded: Array  # the chosen task's tensor for the whole batch, as it was computed, with NaN where it never was
    firing_rates: dict[str, float]


class _TestCase(NamedTuple):
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]  # of the original model
    tensors: Mapping[str, Array]  # of the unmapped graph
    scales: Mapping[str, float]  # the largest magnitude in each tensor


class NumericalCheck:
    def __init__(self, program: Program, reference: Reference, seed: int) -> None:
        check_host_memory(program)
        rng, batch = np.random.default_rng(seed), program.problem.batch
        distinct = [_test_case(reference, reference.sample_inputs(rng)) for _ in range(min(batch, DISTINCT_INPUTS))]
        self._program, self._reference = program, reference
        self._cases = [distinct[sample % len(distinct)] for sample in range(batch)]

    def run(self, record: str | None = None, variant: Program | None = None) -> CheckResult:
        """Runs the program, or a `variant` of it on the same inputs, and keeps the tensor of the task `record`."""
        wrong: list[tuple[Site, float]] = []
        shape = (len(self._cases), *self._reference.graph.tensors[record].shape) if record else (0,)
        recorded = np.full(shape, np.nan, np.float32)

        def checked(site: Site, total: Array, read: Read) -> Array:
            case, name, place = self._cases[site.sample], site.task.name, output_slices(site.task, site.box)
            expected = case.tensors[name][place]
            values = finish_like(site.task, site.box, total, read, expected)
            if not wrong and (error := _error(values, expected, case.scales[name])) > TOLERANCE:
                wrong.append((site, error))
            if name == record:
                recorded[site.sample, ...][place] = values
            return values

        try:
            inputs = [case.inputs for case in self._cases]
            program = variant or self._program
            results = run_once(program, start_program(program, self._reference.weights), inputs, checked)
            (max_error, problems), wrong_task = self._compare(results), None
        except StoppedError as stop:
            max_error, problems, wrong_task = inf, [str(stop)], stop.task
        for site, error in wrong:
            problems.insert(0, f"{site}: differs from the unmapped task by {error:.3g} of its largest value")
            wrong_task = site.task.name
        return CheckResult(max_error, problems, wrong_task, recorded, {})

    def _compare(self, results: list[dict[str, Array]]) -> tuple[float, list[str]]:
        worst, problems = 0.0, []
        for sample, (case, stored) in enumerate(zip(self._cases, results, strict=True)):
            for name, found in outputs(self._reference.graph, {**case.tensors, **stored}).items():
                expected = np.asarray(case.outputs[name]).astype(np.float64)
                error = _error(found, expected, _largest(expected)) if found.shape == expected.shape else inf
                if error > max(worst, TOLERANCE):
                    problems = [
                        f"output {name} of sample {sample} differs from the model's by {error:.3g} "
                        f"of its largest value, and {TOLERANCE:g} is allowed"
                    ]
                worst = max(worst, error)
        return worst, problems


def _test_case(reference: Reference, inputs: Mapping[str, Array]) -> _TestCase:
    expected, rounded = reference.run(inputs)
    tensors = interpret(reference.graph, reference.weights, inputs, rounded)
    scales = {name: _largest(tensors[name]) for name in reference.graph.by_name}
    return _TestCase(inputs, expected, tensors, scales)


def interpret(
    graph: Graph, weights: Mapping[str, Array], inputs: Mapping[str, Array], rounded: Mapping[str, Array] = {}
) -> dict[str, Array]:
    """Computes every task's tensor without splitting or tiling, and adds the inputs and weights that are outputs.

    `rounded` has the model's own values for tasks that quantise. They decide the roundings that fall on a tie.
    """
    tensors: dict[str, Array] = {}
    stored: Mapping[str, Array] = ChainMap(tensors, inputs, weights)  # type: ignore[arg-type]

    def read(source: Source, indices: tuple[Array, ...]) -> Array:
        return np.asarray(np.asarray(stored[source.tensor])[indices])

    for task in graph.tasks:
        result = tensors[task.name] = np.full(task.output_shape, np.nan)
        boxes = [task.whole_box]
        for loop in (loop for loop in task.loops if task.kinds[loop] is LoopKind.ORDERED):
            boxes = [box | {loop: range(step, step + 1)} for box in boxes for step in range(task.loops[loop])]
        for box in boxes:
            total, place = accumulate(task, box, read), output_slices(task, box)
            if task.name in rounded and np.size(rounded[task.name]) == result.size:
                wanted = np.reshape(rounded[task.name], result.shape).astype(np.float64)
                result[place] = finish_like(task, box, total, read, wanted[place])
            else:
                result[place] = finish(task, box, total, read)
    passed_through = {source.tensor for output in graph.outputs for source in output.value.sources} - tensors.keys()
    return tensors | {name: np.asarray(stored[name]) for name in passed_through}


def outputs(graph: Graph, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """The network's outputs, from the stored tensors that they are views of."""
    views = {out.name: View(out.shape, np.dtype(float), out.value.sources, out.value.fill) for out in graph.outputs}
    return {name: view.evaluate(tensors.__getitem__).astype(np.float64) for name, view in views.items()}


def output_slices(task: Task, box: Box) -> tuple[slice, ...]:
    return tuple(slice(box[loop].start, box[loop].stop) for loop in task.output_loops)


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _error(found: Array, expected: Array, scale: float) -> float:
    """Infinities and NaN must match exactly. Against a reference of zeros, the difference itself counts."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(found - expected)
        if not np.isfinite(gap := gaps.max(initial=0)):
            alike = (found == expected) | (np.isnan(found) & np.isnan(expected))
            gap = np.nan_to_num(np.where(alike, 0, gaps), nan=inf, posinf=inf).max(initial=0)
    return float(gap) / (scale or 1)
