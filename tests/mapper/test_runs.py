"""Budgets, workers, interrupts and resuming."""

import json
import signal
import time

import pytest

from mapper import optimize
from simulator import Context, StmapError
from tests.mapper.problems import DATA, chip, edp, graph, start


def long_search(out, *options):
    return start("map", DATA / "tiny_unet.onnx", "--chip", "tile16", "--batch", 4, "--out", out, "--json", *options)


def wait_for_checkpoint(process, out):
    deadline = time.monotonic() + 240
    while not (out / "checkpoint" / "history.csv").exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


def test_a_budget_of_nothing_still_gives_the_rules_mapping():
    problem = graph("tiny_rescnn"), chip(), 4
    assert optimize(*problem, seconds=0).context.mapping == optimize(*problem, flow="rule").context.mapping


def test_workers_share_the_budget_and_repeat_themselves():
    problem = graph("tiny_rescnn"), chip(), 4
    first, second = (optimize(*problem, evals=400, workers=2) for _ in range(2))
    assert first.context.mapping == second.context.mapping and 400 <= first.evaluations < 420
    assert edp(first.metrics) <= edp(optimize(*problem, evals=200).metrics)


def test_ctrl_c_saves_the_best_so_far(tmp_path):
    process = long_search(tmp_path, "--seconds", 600)
    wait_for_checkpoint(process, tmp_path)
    process.send_signal(signal.SIGINT)
    printed, told = process.communicate(timeout=120)
    assert process.returncode == 0 and "Interrupted" in told
    assert Context.load(tmp_path).evaluate().latency_cycles == json.loads(printed)["latency_cycles"]
    assert not (tmp_path / "checkpoint").exists()


def test_resume_goes_on_after_a_kill(tmp_path):
    process = long_search(tmp_path, "--evals", 10**8)
    wait_for_checkpoint(process, tmp_path)
    process.kill()
    process.communicate()
    saved = json.loads((tmp_path / "checkpoint" / "metrics.json").read_text())
    found = optimize(graph("tiny_unet"), chip(), 4, evals=saved["evaluations"] + 50, out=tmp_path, resume=True)
    assert saved["evaluations"] + 50 <= found.evaluations < saved["evaluations"] + 70
    assert edp(found.metrics) <= saved["latency_cycles"] * saved["energy_pj"]
    assert found.history["module"].iloc[0] == "group"


def test_resume_refuses_another_problem(tmp_path):
    optimize(graph("tiny_mlp"), chip(), 4, evals=5, out=tmp_path)
    with pytest.raises(StmapError, match="another batch"):
        optimize(graph("tiny_mlp"), chip(), 2, evals=5, out=tmp_path, resume=True)
