"""Ports, packets and relays, in the evaluator and in the replay. On the pair chip a link moves 4 bytes a cycle."""

import pytest
from hypothesis import assume, given, settings

from simulator import Context, StmapError, load_chip, load_graph
from simulator.context import cost_model
from simulator.cost.tables import link_table
from simulator.traffic import Transfer, read_transfers, time_transfers
from tests.networks import networked_chips
from tests.replay.cases import DATA, random_model, two_conv, verified
from tests.strategies import edit_at_random, randoms

HEADER = "from_x,from_y,to_x,to_y,bytes"


@settings(max_examples=30)
@given(chip=networked_chips(), rng=randoms)
def test_a_legal_mapping_verifies_and_keeps_the_bounds(chip, rng, tmp_path_factory):
    graph = load_graph(random_model(rng, tmp_path_factory.mktemp("model")))
    ctx = edit_at_random(Context(graph, chip, rng.choice([1, 4])), rng, 40)
    metrics = ctx.evaluate()
    assume(metrics.legal)
    verdict = verified(ctx)
    assert verdict.problems == []
    assert min(verdict.latency_cycles, metrics.latency_cycles) >= metrics.latency_bound_cycles
    assert metrics.energy_pj >= metrics.energy_bound_pj


def both_times(ctx):
    return ctx.evaluate().latency_cycles, verified(ctx).latency_cycles


@pytest.mark.parametrize(
    ("noc", "cycles"),
    [
        ("{port_bandwidth: 0.25 B/cycle}", (512 + 576) * 4),
        ("{packet_size: 100 B, packet_issue: 500 cycles}", (6 + 6) * 500),
        ("{packet_issue: 5000 cycles}", 2 * 5000),
    ],
)
def test_a_port_or_an_issuer_limits_a_task(noc, cycles):
    """Each of the two tasks reads 512 bytes of inputs and 576 of weights."""
    ctx = two_conv(f"noc={noc}")
    ctx.place("*", [1])
    assert both_times(ctx) == pytest.approx((2 * cycles, 2 * cycles), rel=0.03)


def test_the_first_reader_relays_what_a_memory_cannot_multicast():
    def shared_inputs(relay):
        noc = f"noc={{port_bandwidth: 0.25 B/cycle, memory_port_bandwidth: 4 B/cycle, relay: {relay}}}"
        ctx = two_conv("levels.0.grid=[3,1]", "levels.0.empty=[[0, 0]]", noc)
        ctx.split("*", k=2)
        return ctx

    direct, relayed = shared_inputs(False), shared_inputs(True)
    assert both_times(direct) == pytest.approx([2 * (512 + 288) * 4] * 2, rel=0.03)
    assert both_times(relayed) == pytest.approx([2 * 2 * 512 * 4] * 2, rel=0.05)
    busiest = max(link_table(cost_model(relayed), relayed.mapping), key=lambda row: row["utilization"])
    assert (busiest["kind"], busiest["from_x"], busiest["bytes"]) == ("issuer", 1, 0)
    assert "the packet issuer of [1, 0]" in relayed.explain()


@pytest.mark.parametrize(
    ("overrides", "transfers", "cycles"),
    [
        ([], [(0, 1, 400), (1, 0, 400), (2, 3, 400)], 100),
        ([], [(0, 3, 4000), (1, 2, 4000)], 2000),
        ([], [(1, 1, 400), (0, 1, 0)], 0),
        (["levels.0.topology=bus"], [(0, 1, 400), (1, 0, 400), (2, 3, 400)], 300),
        (["levels.0.topology=crossbar"], [(0, 3, 4000), (1, 2, 4000)], 1000),
        (["levels.0.topology=one_way_tori"], [(0, 1, 4000, 0), (0, 1, 4000, 1)], 1000),
        (["noc={port_bandwidth: 1 B/cycle, port_latency: 50}"], [(1, 1, 400), (2, 1, 400)], 850),
        (["noc={packet_size: 64 B, packet_issue: 100}"], [(0, 1, 65), (2, 1, 1), (2, 3, 128)], 300),
        (["levels.0.topology=one_way_tori", "noc.packet_issue=900"], [(0, 1, 64, 0), (0, 1, 64, 1)], 900),
    ],
)
def test_transfers_that_can_be_timed_by_hand(overrides, transfers, cycles):
    chip = load_chip(DATA / "pair.yaml", ["levels.0.grid=[4,1]", *overrides])
    times = time_transfers(chip, [Transfer(*transfer) for transfer in transfers])
    assert times.latency_cycles == cycles
    assert times.replay_cycles == pytest.approx(cycles, rel=0.02)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER},network\n0,1,1,1,2048,\n2,1,1,2,4096,1\n",
        "\ufeffReads\r\nId;From X;From Y;To X;To Y;Bytes;Network\r\na;0;1;1;1;2 048\r\n;;;\r\nb;2;1;1;2;4096,0;1\r\n",
        f'{HEADER},network\n0,1,1,1,"2,048"\n# a remark\n2,1,1,2,4.096E3,1\nTotal,,,,6144,\n',
    ],
)
def test_a_traffic_file_reads_as_spreadsheets_save_it(text, tmp_path):
    (file := tmp_path / "transfers.csv").write_text(text, encoding="utf-8")
    assert read_transfers(file, load_chip("n150-like")) == [(10, 11, 2048, None), (12, 21, 4096, 1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("from_x,from_y,to_x,to_y\n0,0,1,0", "row 1: no column 'bytes'"),
        (HEADER, "no transfers"),
        (f"{HEADER}\n0,0,4,0,8", r"row 2: \[4, 0\] is outside the 4×4 grid"),
        (f"{HEADER}\n0,0,1,0,-8", "row 2: bytes is -8"),
        (f"{HEADER}\n0,0,1,,8", "row 2: to_y is empty"),
        (f"{HEADER},network\n0,0,1,0,8,1", "row 2: tile16 has no network 1"),
    ],
)
def test_a_bad_traffic_file_is_refused_with_its_row(text, cause, tmp_path):
    (file := tmp_path / "transfers.csv").write_text(text)
    with pytest.raises(StmapError, match=cause):
        read_transfers(file, load_chip("tile16"))
