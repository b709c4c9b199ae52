import csv
import re
from dataclasses import replace

import pandas as pd
import pytest

from mapper import load_results, load_table
from simulator import Context, StmapError, load_chip, load_graph
from simulator.msl import run_script
from tests.language.walks import DATA, new_context
from tests.results.samples import AWKWARD_NAMES, chain, searched

TABLES = ["tasks", "cores", "links", "buffers", "history"]


@pytest.fixture(scope="module")
def result():
    return searched(4)


def test_the_tables_of_the_worked_example():
    run_script(context := new_context(), DATA / "two_conv.msl")
    tasks, cores, links, buffers, _ = (load_table(context, name) for name in TABLES)
    assert tasks[["task", "cycles", "dram_bytes"]].values.tolist() == [["a", 576, 1216], ["b", 576, 1088]]
    assert cores.macs.tolist() == [36864, 36864]
    assert links.bytes.sum() == 1856
    assert sorted(buffers.query("core == 0 and first_phase == 0").bytes) == [256, 320, 576]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_the_same_from_a_folder_and_is_documented(tmp_path, result, name):
    result.save(tmp_path)
    saved = load_table(tmp_path, name)
    assert set(saved.pop("folder")) == {str(tmp_path)}
    pd.testing.assert_frame_equal(saved, load_table(result, name), check_exact=True)
    page = (DATA.parents[1] / "docs/results.md").read_text(encoding="utf-8")
    section = page.partition(f"### {name}\n")[2].partition("\n#")[0]
    assert set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", section)))) == set(saved.columns)


def test_load_results_gathers_a_tree(tmp_path, result):
    replace(result, pareto=(result.context,) * 2).save(tmp_path / "b/deep")
    new_context().save(tmp_path / "a")
    new_context().save(tmp_path / "c/checkpoint")
    new_context("tiny_rescnn", "pair", 1, "core.sram=64").save(tmp_path / "d")
    table = load_results(tmp_path)
    assert table.folder.tolist() == [str(tmp_path / name) for name in ("a", "b/deep", "d")]
    assert table[["model", "batch", "legal"]].values.tolist() == [
        ["two_conv", 1, True],
        ["tiny_rescnn", 4, True],
        ["tiny_rescnn", 1, False],
    ]
    assert "lacks" in table.reason[2]
    assert table.latency_cycles[1] == result.metrics.latency_cycles
    assert load_table(tmp_path, "tasks").groupby("folder").macs.sum().tolist() == table.macs.tolist()
    assert len(load_results(tmp_path / "b/deep/pareto")) == 2


def test_names_stay_text(tmp_path):
    context = Context(load_graph(chain(tmp_path, AWKWARD_NAMES)), load_chip("tile16"))
    context.save(tmp_path / "out")
    assert load_table(tmp_path / "out", "tasks").task.tolist() == AWKWARD_NAMES
    with (tmp_path / "out/tasks.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert len(rows) == len(AWKWARD_NAMES) + 1
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]


def test_refusals(tmp_path):
    with pytest.raises(StmapError, match="no such folder"):
        load_results(tmp_path / "absent")
    with pytest.raises(StmapError, match="no finished result"):
        load_results(tmp_path)
    new_context().save(tmp_path)
    with pytest.raises(StmapError, match="did you mean 'tasks'"):
        load_table(tmp_path, "task")
    (tmp_path / "cores.csv").write_text("core;x\n0;1\n")
    with pytest.raises(StmapError, match=r"cores\.csv: not as stmap wrote it"):
        load_table(tmp_path, "cores")
    (tmp_path / "metrics.json").write_text("{")
    with pytest.raises(StmapError, match=r"metrics\.json: damaged"):
        load_results(tmp_path)
