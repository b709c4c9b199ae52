"""What version 1 wrote for models with attention still opens, runs, verifies and resumes. See record.py."""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest

from mapper import load_results, optimize
from simulator import Context, StmapError, load_chip, load_graph
from simulator.msl import run_script
from tests.compatibility.commands import PLACEHOLDER, TEXT_SUFFIXES, answer, stmap
from tests.compatibility.figures import V1, assert_same
from tests.compatibility.record_attention import CHIP, FOLDER, MODELS
from tests.compatibility.test_saved_files import edp, saved_metrics

PROBLEM = f"{MODELS['spelt_out']} {CHIP}"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    for name in ("cramped.yaml", "tiny_transformer.onnx"):
        shutil.copy(V1.parent / name, tmp_path)
    for path in (path for path in tmp_path.rglob("*") if path.suffix in TEXT_SUFFIXES):
        path.write_bytes(path.read_bytes().replace(PLACEHOLDER, bytes(tmp_path)))
    monkeypatch.chdir(tmp_path)


def fresh():
    return Context(load_graph("tiny_transformer.onnx", {"sequence": 12}), load_chip("cramped.yaml"), 2)


@pytest.mark.parametrize("name", MODELS)
def test_a_result_verifies_on_numbers_and_its_script_rebuilds_it(name):
    verdict = answer(f"verify {name}")
    assert verdict["ok"] and verdict["max_error"] < 1e-4
    assert_same(saved_metrics(name), answer(f"run {name}/mapping.msl --model {MODELS[name]} {CHIP} --out again"))
    assert Path("again/mapping.msl").read_text() == Path(name, "mapping.msl").read_text()
    assert json.loads(Path("again/mapping.json").read_text())["version"] == 1


@pytest.mark.parametrize(
    "options", ["--start spelt_out --out new", "--start spelt_out/mapping.msl --out new", "--resume --out spelt_out"]
)
def test_a_search_goes_on_with_the_same_tasks(options):
    saved = saved_metrics("spelt_out")
    found = answer(f"map {PROBLEM} --evals 120 {options}")
    assert found["legal"] and edp(found) <= edp(saved) * (1 + 1e-9)
    assert "node_softmax" in Context.load(options.split()[-1]).graph.by_name


def test_an_objective_with_a_default_limit_starts_from_the_same_tasks():
    new = fresh()
    found = optimize(new.graph, new.chip, 2, objective="power", start=Context.load("spelt_out"), evals=10)
    assert found.metrics.legal and not found.context.graph.has_attention


def test_a_sweep_opens_and_with_the_option_repeats_no_job(monkeypatch):
    monkeypatch.setattr("mapper.sweep.grid.VERSION", "0.1.0")
    assert load_results("sweep").status.tolist() == ["ok"]
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("dims:", "attention: separate, dims:"))
    assert answer("sweep sweep.yaml --out sweep")["ran"] == 0


@pytest.mark.parametrize(
    ("text", "is_fused"),
    [
        ('split("node_softmax", g=2)', False),
        ('split("node_matmul_1", k=2)', False),
        ('split("node_matmul_1", g=2)', True),
        ('# stmap script, format 1\nsplit("node_matmul_1", g=2)', False),
    ],
)
def test_a_script_gets_the_tasks_that_it_was_written_for(text, is_fused):
    Path("own.msl").write_text(text)
    context, said = fresh(), []
    run_script(context, "own.msl", echo=said.append)
    assert (context.graph.has_attention, not said) == (is_fused, is_fused)
    assert context.evaluate().cores_used == 2


def test_a_faulty_script_is_refused_at_its_own_fault_and_changes_nothing():
    Path("own.msl").write_text('split("node_softmax", g=2)\nsplit("nothing", g=2)')
    context = fresh()
    with pytest.raises(StmapError, match=r"line 2.*'nothing'"):
        run_script(context, "own.msl")
    assert context.graph.has_attention


@pytest.mark.parametrize("target", ["node_softmax", "*softmax"])
def test_a_verb_on_an_old_task_names_the_option(target):
    with pytest.raises(StmapError, match=r"part of the attention task 'node_matmul_1'.*--attention separate"):
        fresh().split(target, g=2)


def test_the_option_gives_the_released_tasks_and_a_new_result_has_the_new_formats():
    answer(f"map {PROBLEM} --flow rule --attention separate --out old")
    graphs = (json.loads(Path(name, "mapping.json").read_text())["graph"] for name in ("old", "spelt_out"))
    assert next(graphs) == next(graphs)
    new = answer(f"map {PROBLEM} --searcher rl --evals 30 --out new")
    assert json.loads(Path("new/mapping.json").read_text())["version"] == 2
    assert answer("verify new")["ok"]
    assert answer(f"run new/mapping.msl --model {PROBLEM}")["latency_cycles"] == new["latency_cycles"]
    assert "did you mean 'separate'" in stmap(f"map {PROBLEM} --attention seperate").output


def test_the_first_environment_has_separate_tasks_unless_it_is_told_otherwise():
    problem = {"model": "tiny_transformer.onnx", "dims": {"sequence": 12}, "chip": "tile16", "batch": 2}
    for given, is_fused in (({}, False), ({"attention": "fused"}, True)):
        env = gymnasium.make("envs:stmap/Mapping-v0", passes=20, **problem, **given)
        env.action_space.seed(0)
        _, info = env.reset(seed=0)
        for _ in range(100):
            observation, _, ended, cut_short, info = env.step(env.action_space.sample(info["action_mask"]))
            assert observation in env.observation_space
            info = env.reset()[1] if ended or cut_short else info
        assert env.unwrapped.context.graph.has_attention == is_fused
