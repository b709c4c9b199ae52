"""Runs exported programs by the rules in docs/replay.md, with none of the replay's code."""

import json
from collections import Counter
from itertools import pairwise, product
from math import prod

from hypothesis import assume, given, settings

from simulator.tensor import DType
from simulator.verification import programs_json
from tests.cost.cases import contexts
from tests.replay.cases import planned, two_conv, worked_example
from tests.strategies import edit_at_random, randoms

OUTPUT_KINDS = ("parallel", "whole", "ordered")


class Reader:
    """Tallies the DRAM bytes of a file, and what its cores send and receive."""

    def __init__(self, text):
        self.data, self.dram, self.sent, self.received = json.loads(text), {}, Counter(), Counter()
        for core in self.data["cores"]:
            self.core = core["core"]
            for statement in core["program"]:
                self.statement(statement, 0, 0)

    def statement(self, own, sample, band):
        match own["op"]:
            case "preload" | "stage":
                self.dram[own["tree"]] = own["bytes"]
            case "segment" | "sequence" | "pipeline":
                for step, inner, child in product(range(own.get("steps", 1)), range(own.get("bands", 1)), own["body"]):
                    self.statement(child, sample + step * own.get("step_samples", 0), band + inner)
            case "run":
                loops = self.data["tasks"][own["task"]]["loops"]
                self.reduced = {loop for loop, (_, kind) in loops.items() if kind not in OUTPUT_KINDS}
                for send in own["bands"][band]["sends"]:
                    for turn, samples, place in self.fetches(send, send["trips"], send["samples"], True):
                        for part, core in product(self.fragments(send, sample + samples.start, place), send["cores"]):
                            self.sent[self.message(send, sample, turn, part, self.core, core)] = 1
                for piece in own["bands"][band]["pieces"]:
                    for instruction in piece["body"]:
                        self.instruction(instruction, piece, sample, band)

    def instruction(self, own, piece, sample, band):
        if own["op"] == "store":
            dtype = DType(self.data["tensors"][own["tensor"]]["dtype"])
            counts = dict(piece["tiles"])
            outputs = [loop for loop in piece["box"] if loop not in self.reduced]
            tiles = product(*(cut(*piece["box"][loop], counts.get(loop, 1)) for loop in outputs))
            size = sum(len(samples) * dtype.nbytes(prod(map(len, rest))) for samples, *rest in tiles)
            self.dram[own["tensor"], piece["piece"], sample, band] = size
        elif own["op"] in ("load", "gather", "receive"):
            batched = own["op"] == "gather" or self.data["tensors"][own["tensor"]]["role"] != "weight"
            for turn, samples, place in self.fetches(own, piece["tiles"], piece["box"]["n"], batched):
                if own["op"] != "receive":
                    if "memory" not in own or self.data["memories"][own["memory"]]["kind"] == "dram":
                        self.dram[own["tree"], sample, turn] = self.loaded(own, sample, samples, place, batched)
                    continue
                for part in self.fragments(own, sample + samples.start, place):
                    block, _, _, size, offset = part
                    source = self.data["blocks"][block].get("core")
                    assert (offset is None) == (source == self.core)
                    assert offset is None or offset + size <= own["to"]["slot_bytes"]
                    if offset is not None and source is not None:
                        self.received[self.message(own, sample, turn, part, source, self.core)] = 1

    def loaded(self, own, sample, samples, place, batched):
        if "origins" in own:
            return sum(size for *_, size in self.fragments(own["origins"], sample + samples.start, place))
        return own["tiles"][place]["bytes"] * (len(samples) if batched else 1)

    def fetches(self, own, tiles, samples, batched):
        """The turn, the samples and the place in the table of each fetch."""
        counts, last, turn = dict(tiles), None, 0
        for numbers in product(*map(range, counts.values())):
            at, place = dict(zip(counts, numbers, strict=True)), 0
            if own["late"] and any(at[loop] < counts[loop] - 1 for loop in self.reduced & at.keys()):
                continue
            for loop in own["loops"]:
                place = place * counts[loop] + at[loop]
            part = cut(*samples, counts.get("n", 1))[at.get("n", 0)]
            if last != (last := (place, batched and part)):
                yield turn, part, place
                turn += 1

    def fragments(self, own, first_sample, place):
        def holds(case):
            return any(first_sample % own["period"] in range(a, a + n * by, by) for a, n, by in case["when"])

        (case,) = filter(holds, own["cases"])
        return case["tiles"][place]

    def message(self, own, sample, turn, part, source, destination):
        return own["tree"], sample, turn, source, destination, str(part[:4])


def cut(start, stop, count):
    return [range(a, b) for a, b in pairwise(start + (stop - start) * part // count for part in range(count + 1))]


@settings(max_examples=60)
@given(ctx=contexts(), rng=randoms)
def test_the_file_moves_the_static_bytes_and_every_send_is_received(ctx, rng):
    assume(edit_at_random(ctx, rng, 40).evaluate().legal)
    reader = Reader(programs_json(*planned(ctx)))
    assert sum(reader.dram.values()) == ctx.evaluate().dram_bytes
    assert reader.sent == reader.received


def test_the_worked_example_sends_one_row_each_way():
    data = json.loads(programs_json(*planned(worked_example())))
    assert (data["format"], data["version"]) == ("stmap programs", 1)
    _, second = data["cores"][1]["program"][0]["body"][0]["body"]
    (band,) = second["bands"]
    (send,), (piece,) = band["sends"], band["pieces"]
    assert [instruction["op"] for instruction in piece["body"]] == ["receive", "load", "compute", "finish", "store"]
    ((row,),) = send["cases"][0]["tiles"]
    assert (send["cores"], row[1:]) == ([0], [[0, 1], [[0, 8, 1], [4, 1, 1], [0, 8, 1]], 64])
    assert data["blocks"][row[0]]["core"] == 1


def test_the_file_does_not_grow_with_the_batch():
    def statements(batch):
        ctx = two_conv("core.sram=1MiB", batch=batch)
        ctx.split("a", n=2)
        ctx.tile("a", n=batch // 2)
        ctx.store("a", output="keep")
        ctx.fuse("b", name="late")
        ctx.steps("late", n=batch)
        return programs_json(*planned(ctx)).count(",")

    assert statements(512) == statements(4)
