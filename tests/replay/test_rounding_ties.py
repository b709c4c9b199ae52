import numpy as np
import pytest

from simulator import Context, load_chip, load_graph
from simulator.importers import load_reference
from simulator.replay.arithmetic import accumulate
from simulator.replay.rounding_ties import finish_like
from tests.importers.models import Net
from tests.replay.cases import DATA, verified


@pytest.mark.parametrize(
    ("value", "expected", "result"),
    [(2.5, 3, 3), (2.5, 2, 2), (2.5004, 2, 2), (2.4996, 3, 3), (2.51, 2, 3), (2.49, 3, 2), (2.5, 9, 3)],
)
def test_the_reference_decides_only_on_a_tie_and_only_between_its_neighbours(value, expected, result, tmp_path):
    net = Net(tmp_path)
    reference = load_reference(load_graph(net.save(net.QuantizeLinear(net.input(2), 0.5, np.int8(0)))).origin)
    (task,) = reference.graph.tasks
    stored = {"x0": np.full(2, value * 0.5), **reference.weights}
    box = {loop: range(extent) for loop, extent in task.loops.items()}

    def read(source, indices):
        return stored[source.tensor][indices]

    assert finish_like(task, box, accumulate(task, box, read), read, np.full(2, expected)).tolist() == [result] * 2


@pytest.mark.parametrize("seed", range(3))
def test_a_quantised_model_matches_exactly_with_its_sums_reordered(seed):
    ctx = Context(load_graph(DATA / "tiny_cnn_int8_qdq.onnx"), load_chip("tile16"), batch=2)
    for task in ctx.graph.tasks:
        if "c" in task.loops:
            ctx.split(task.name, c=2 + seed % 2)
    verdict = verified(ctx, seed=seed)
    assert (verdict.problems, verdict.max_error) == ([], 0)
