"""A reduction without products is split across cores, and its owner combines the parts."""

import json

import numpy as np
import pytest

from mapper import optimize
from simulator import Context, load_chip, load_graph
from tests.cost.test_kernels import compare
from tests.importers.models import Net
from tests.replay.cases import DATA, verified

CHIP = load_chip(DATA / "pair.yaml", ["levels.0.grid=[3,2]"])
REDUCTIONS = ["ReduceMax", "ReduceMin", "ReduceProd", "ReduceMean", "ReduceL2", "ReduceLogSumExp"]


@pytest.mark.parametrize("op", [*REDUCTIONS, "GlobalMaxPool", "GlobalAveragePool"])
def test_a_split_reduction_verifies_and_has_the_reference_loads(tmp_path, op):
    net = Net(tmp_path)
    axes = [np.array([2, 3])] if op in REDUCTIONS else []
    graph = load_graph(net.save(getattr(net, op)(net.input(1, 3, 7, 4), *axes, name="fold")))
    ctx = Context(graph, CHIP, 2)
    ctx.split("fold", r=[2, 1, 4], s=2)
    ctx.tile("fold", s=2, k=2)
    compare(ctx)
    verdict = verified(ctx)
    assert verdict.ok, verdict.problems


def test_the_search_splits_a_long_sum_and_stores_it_as_version_2(tmp_path):
    net = Net(tmp_path)
    graph = load_graph(net.save(net.ReduceSum(net.input(6000), name="sum")))
    chip = load_chip(DATA / "pair.yaml", ["core.vector_lanes=1"])
    found = optimize(graph, chip, objective="latency", evals=30, out=tmp_path / "out").context
    assert found.mapping.leaf("sum").split == (("c", 2),)
    assert 3000 <= found.evaluate().latency_bound_cycles <= found.evaluate().latency_cycles < 3100
    assert json.loads((tmp_path / "out/mapping.json").read_text())["version"] == 2
