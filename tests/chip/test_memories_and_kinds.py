"""DRAMs of blocks, shared buffers and kinds of core, as a chip file states them."""

import pickle
import re

import pytest

from simulator import StmapError, load_chip
from simulator.chip import chip_from_data

CHIPS = "levels.1={name: chip, grid: [2, 1], topology: mesh, bandwidth: 1 GB/s, latency: 0, energy: 0, multicast: no}"
DRAM = "{capacity: 1 GiB, bandwidth: 8 GB/s, energy: 9 pJ/B, ports: [east, [0, 1]], latency: 50 ns}"
SRAM = "{size: 1 MiB, bandwidth: 8 GB/s, energy: 1 pJ/B, ports: [north]}"
LITTLE = "kinds.little={at: [[0, 0], [1, 0]], sram: 4 KiB, array: [{size: 2, over: [k]}]}"


def test_each_block_has_its_own_memories_with_ports_relative_to_it():
    chip = load_chip("tile16", [CHIPS, f"levels.0.dram={DRAM}", f"levels.0.sram={SRAM}"])
    second = chip.drams[1]
    assert [chip.position(port) for port in second.ports] == [(7, 0), (7, 1), (7, 2), (7, 3), (4, 1)]
    assert (second.name, second.latency, chip.dram_bandwidth) == ("the DRAM of chip [1, 0]", 50, 16)
    assert chip.memories[chip.home_buffer[chip.core_at(4, 3)]].name == "the shared buffer of chip [1, 0]"


def test_a_kind_has_the_usual_fields_that_it_does_not_state():
    chip = load_chip("tile16", [LITTLE, "core.vector_lanes=7"])
    little = chip.kind_at[chip.core_at(1, 0)]
    assert (little.sram, little.vector_lanes, little.peak_macs) == (4096, 7, 7)
    assert set(chip.live_cores[-2:]) == {0, 1}
    assert load_chip("tile16", [LITTLE, "kinds.little=null"]) == load_chip("tile16")


def test_a_kind_can_take_back_what_the_usual_core_has():
    chip = load_chip(
        "eyeriss-like", ["levels.0.grid=[2,1]", "core.launch=9", "kinds.v={at: [[1,0]], array: [], launch: 0}"]
    )
    assert (chip.kinds["v"].buffers, chip.kinds["v"].launch) == ((), 0)
    assert chip_from_data(chip.to_data(), "saved") == chip


def test_a_saved_chip_is_equal_and_its_kinds_still_follow_the_core():
    chip = load_chip("tile16", [CHIPS, f"levels.0.dram={DRAM}", f"levels.0.sram={SRAM}", LITTLE])
    data = chip.to_data()
    assert data["format"] == 2
    assert {chip_from_data(data, "saved"), pickle.loads(pickle.dumps(chip)), chip.model_copy()} == {chip}
    assert chip_from_data(data, "saved", ["core.vector_lanes=3"]).kinds["little"].vector_lanes == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([LITTLE, "kinds.v={at: [[1, 0]]}"], "kinds.v.at: [1, 0] is of the kind 'little' too; list it in one"),
        (["kinds.v={at: [[4, 0]]}"], "kinds.v.at: [4, 0] is outside the 4×4 grid of tile16; choose from"),
        (["kinds.v={at: []}"], "kinds.v.at: names no position"),
        (["kinds.v={sram: 1 KiB}"], "lacks at"),
        (["kinds.v={at: [[0, 0]], srma: 1}"], "kinds.v.srma: unknown field; did you mean 'sram'?"),
        (["kinds.Core={at: [[0, 0]]}"], "another kind is called 'Core'; rename this one"),
        (["kinds=[little]"], "expected names"),
        (["kinds.v={at: [[0, 0]], buffers: [{name: w, holds: [weight], size: 2, read: 0, write: 0}]}"], "buffer 'w'"),
        ([CHIPS, f"levels.0.dram={DRAM}", "dram.bandwidth=1 GB/s"], "its own DRAM; set levels.0.dram.bandwidth"),
        ([CHIPS, f"levels.0.dram={DRAM}", f"levels.1.dram={DRAM}"], "levels.0 has dram too; give it on one level"),
        ([CHIPS, f"levels.0.dram={DRAM}", f"levels.1.sram={SRAM}"], "a shared buffer would span several DRAMs"),
        ([CHIPS, f"levels.0.sram={SRAM}", "levels.0.sram.ports=[[4, 0]]"], "[4, 0] is outside the 4×4 block"),
        (["dram=null"], "is missing"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(StmapError, match=re.escape(message)):
        load_chip("tile16", changes)
