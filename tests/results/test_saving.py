import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mapper import load_results
from simulator import Context, StmapError
from tests.language.walks import DATA, new_context
from tests.results.samples import TWO_CONV, contents, searched, stmap

FILES = {"mapping.json", "mapping.msl", "metrics.json", "tasks.csv", "cores.csv", "links.csv", "history.csv"}
MAP = ["map", DATA / "two_conv.onnx", "--chip", DATA / "pair.yaml", "--evals", 20]


@pytest.fixture(scope="module")
def results():
    """An old result with a front of two points, and a new one with a front of one."""
    old, new = searched(1), searched(2)
    return replace(old, pareto=(old.context, old.context)), replace(new, pareto=(new.context,))


@pytest.fixture
def small_reports(monkeypatch):
    monkeypatch.setattr("mapper.report.pages._plotly_bundle", lambda: b"")


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".stmap-draft-")}


def test_each_command_that_saves_writes_a_report(tmp_path):
    stmap(*MAP, "--out", tmp_path / "map")
    stmap("run", DATA / "two_conv.msl", *TWO_CONV, "--out", tmp_path / "run")
    stmap("eval", tmp_path / "run", "--out", tmp_path / "eval")
    for command in ("map", "run", "eval"):
        assert contents(tmp_path / command).keys() == FILES | {"report.html"}


def test_a_new_result_leaves_nothing_of_the_old_one(tmp_path, results):
    (tmp_path / "notes.txt").write_text("mine")
    results[0].save(tmp_path)
    assert contents(tmp_path / "pareto/01").keys() == FILES
    new_context().save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == FILES | {"notes.txt"}


@pytest.mark.usefixtures("small_reports")
@pytest.mark.parametrize("reader", [Context.load, load_results])
def test_a_kill_at_any_moment_leaves_the_old_result_or_the_new(tmp_path, results, monkeypatch, reader):
    folder, moments = tmp_path / "out", []
    results[0].save(folder)
    old = contents(folder)

    def copying_first(change):
        def changed(*arguments, **options):
            moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("write_bytes", "rename", "replace", "unlink", "rmdir"):
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        results[1].save(folder)
    new, states = contents(folder), []
    for moment in moments:
        reader(moment)
        states.append([old, new].index(visible(moment)))
    assert states == sorted(states)
    assert min(states.count(0), states.count(1)) > len(FILES)


@pytest.mark.usefixtures("small_reports")
@pytest.mark.parametrize("room", [0, 3, 15])
def test_a_full_disk_leaves_the_old_result(tmp_path, results, monkeypatch, room):
    results[0].save(tmp_path)
    old, write, left = contents(tmp_path), Path.write_bytes, iter(range(room))

    def filling(path, data):
        if next(left, None) is None:
            write(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(StmapError, match=r"cannot write it \(No space left on device\); free some space"):
        results[1].save(tmp_path)
    assert contents(tmp_path) == old


def test_only_drafts_that_were_abandoned_are_cleared(tmp_path):
    for age in ("old", "young"):
        (tmp_path / f".stmap-draft-{age}").mkdir()
    os.utime(tmp_path / ".stmap-draft-old", (0, 0))
    new_context().save(tmp_path)
    assert [path.name for path in tmp_path.glob(".*")] == [".stmap-draft-young"]


@pytest.mark.parametrize("beside_a_result", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("report.html", []),
        ("pareto.csv", ["--pareto", "latency,energy"]),
        ("pareto/00/tasks.csv", ["--pareto", "latency,energy"]),
        ("pareto", ["--pareto", "latency,energy"]),
        ("optuna.log", ["--searcher", "optuna"]),
    ],
)
def test_other_peoples_files_stop_a_search_before_it_starts(tmp_path, monkeypatch, name, options, beside_a_result):
    if beside_a_result:
        new_context().save(tmp_path)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    monkeypatch.setattr("mapper.run.optimize.run_workers", None)
    assert str(tmp_path / name) in stmap(*MAP, *options, "--out", tmp_path, status=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["tasks.csv", "mapping.json"])
def test_a_file_with_a_results_name_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(StmapError, match="not part of a stmap result"):
        new_context().save(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_other_peoples_files_outlast_results_that_do_not_need_their_names(tmp_path):
    for name in ("report.html", "pareto.csv", "optuna.log"):
        (tmp_path / name).write_text("mine")
    new_context().save(tmp_path)
    new_context().save(tmp_path)
    assert list(contents(tmp_path).values()).count(b"mine") == 3


def test_a_search_may_replace_its_own_files(tmp_path):
    for _ in range(2):
        stmap(*MAP, "--evals", 50, "--searcher", "optuna", "--pareto", "latency,energy", "--out", tmp_path)
    assert contents(tmp_path).keys() >= {"optuna.log", "pareto.csv", "pareto/00/mapping.json"}
