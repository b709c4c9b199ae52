import json
import shutil

import pytest

from simulator import Context, StmapError, load_chip, load_graph
from simulator.verification import programs_json, trace_json
from tests.replay.cases import DATA, planned, two_conv, verified, worked_example

ENTRIES = [verified, lambda ctx: programs_json(*planned(ctx)), lambda ctx: trace_json(*planned(ctx))]


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_logical_mapping_is_refused(entry):
    ctx = worked_example()
    ctx.unbind()
    with pytest.raises(StmapError, match=r"logical.*bind\(\)"):
        entry(ctx)


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_illegal_mapping_is_refused(entry):
    with pytest.raises(StmapError, match=r"illegal mapping.*core \[0, 0\] lacks"):
        entry(two_conv("core.sram=1KiB"))


def test_a_model_that_has_moved_is_found_by_its_hash(tmp_path):
    shutil.copy(DATA / "two_conv.onnx", tmp_path / "old.onnx")
    ctx = Context(load_graph(tmp_path / "old.onnx"), load_chip(DATA / "pair.yaml"))
    (tmp_path / "old.onnx").unlink()
    assert verified(ctx, model=DATA / "two_conv.onnx").ok
    assert verified(ctx, skip_numbers=True).max_error is None
    with pytest.raises(StmapError, match=r"old\.onnx"):
        verified(ctx)
    with pytest.raises(StmapError, match="hash differs"):
        verified(ctx, model=DATA / "tiny_mlp.onnx")


def test_a_saved_graph_that_the_model_no_longer_gives_is_refused(tmp_path):
    worked_example().save(tmp_path)
    saved = json.loads((tmp_path / "mapping.json").read_text())
    saved["graph"]["tasks"][0]["macs_per_point"] = 2
    (tmp_path / "mapping.json").write_text(json.dumps(saved))
    with pytest.raises(StmapError, match="other tasks than those that were mapped"):
        verified(Context.load(tmp_path))


def test_numbers_that_would_not_fit_the_host_are_refused():
    ctx = Context(load_graph(DATA / "tiny_unet.onnx"), load_chip("tile16"), batch=65536)
    ctx.tile("*", n=16384)
    with pytest.raises(StmapError, match=r"GiB of memory.*--skip-numbers"):
        verified(ctx)


def test_a_negative_seed_is_refused():
    with pytest.raises(StmapError, match="seed -1"):
        verified(two_conv(), seed=-1)
