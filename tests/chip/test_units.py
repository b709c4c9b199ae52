import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator.chip import units
from simulator.chip.units import BANDWIDTH, DURATION, ENERGY, ENERGY_PER_BYTE, FREQUENCY, POWER
from simulator.errors import StmapError


@pytest.mark.parametrize(
    ("dimension", "expected", "spellings"),
    [
        (FREQUENCY, 1e9, ["1 GHz", "1ghz", "1000 MHz", "1000 mhz", "1e9 Hz", "1E+9", 10**9, "1,000,000 kHz"]),
        (BANDWIDTH, 2, ["4 GB/s", "32 Gbit/s", "32 Gb/s", "32 Gbps", "4 GBps", "4 GB/S", "4 gbyte/s", "4000 MB / s"]),
        (BANDWIDTH, 2, ["2 B/cycle", "16 bits per cycle", "2 Bytes/Clk"]),
        (DURATION, 20, [20, "20 cycles", "10 ns", "10 NS", "0.01 us", "0,01 \u00b5s"]),
        (ENERGY, 0.018, ["0.018 pJ", "18 fJ", "1.8e-5 nJ", "0,018 PJ", ".018 pj", "0.018 pJ/MAC"]),
        (ENERGY_PER_BYTE, 5.6, ["5.6 pJ/B", "5,6 pJ/byte", "0.7 pJ/bit", "0.7 pJ/b", "5600 FJ/B"]),
        (POWER, 1024.5, ["1024.5 W", "1,024.5 W", "1.024,5 W", "1\u00a0024.5\u00a0W", "1.0245 kW", "1_024_500 mw"]),
        (POWER, 0, [0, "0 W", "-0.0"]),
    ],
)
def test_spellings_give_the_same_float(dimension, expected, spellings):
    assert {text: units.parse_quantity(text, dimension, clock=2e9) for text in spellings} == dict.fromkeys(
        spellings, expected
    )


@pytest.mark.parametrize(
    "text", ["64 KiB", "64KiB", "64 kib", "64 KIB", 65536, 65536.0, "65_536 bytes", "0x10000", "512 Kibit", "65.536 kB"]
)
def test_sizes(text):
    assert units.parse_bytes(text) == 65536


def test_decimal_prefixes_are_powers_of_a_thousand_and_fractions_round_down():
    assert units.parse_bytes("64 KB") == 64_000
    assert units.parse_bytes("0.1 KiB") == 102


@pytest.mark.parametrize(
    ("value", "dimension", "cause"),
    [
        ("1,024 MHz", FREQUENCY, "decimals or thousands; write 1.024 or 1024"),
        ("1,00,0 MHz", FREQUENCY, "separators"),
        (1000, FREQUENCY, "no unit"),
        (24, BANDWIDTH, "no unit"),
        (0.1, ENERGY, "no unit"),
        ("4 gb/s", BANDWIDTH, "bits or bytes"),
        ("4 GBPS", BANDWIDTH, "bits or bytes"),
        ("4 GB/s", BANDWIDTH, "needs a clock"),
        ("1 pj/b", ENERGY_PER_BYTE, "per bit or per byte"),
        ("1 MW", POWER, "milli or mega"),
        ("1 GB", FREQUENCY, "'GB' is not a unit.*1 GHz"),
        ("\u22121 W", POWER, "negative"),
        (float("nan"), POWER, "not a finite number"),
        (float("inf"), POWER, "not a finite number"),
        (True, POWER, "not a finite number"),
        (None, POWER, "an empty value"),
        ("1e999 W", POWER, "limit"),
        ("1e-999 W", POWER, "limit"),
        ("9" * 5000, POWER, "not a finite number"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals_name_the_cause(value, dimension, cause):
    with pytest.raises(StmapError, match=cause):
        units.parse_quantity(value, dimension)


@pytest.mark.parametrize(
    ("value", "cause"),
    [("16 Gb", "bits or bytes"), (65.536, "whole number"), ("64.000", "thousands"), ("1 bit", "less than a byte")],
)
def test_unclear_sizes(value, cause):
    with pytest.raises(StmapError, match=cause):
        units.parse_bytes(value)


def test_a_caller_may_accept_bare_numbers():
    assert units.parse_quantity("5", POWER, bare=True) == 5


@given(st.floats(1e-17, 1e17))
def test_a_printed_float_reads_back_exactly(number):
    assert units.parse_quantity(f"{number!r} B/cycle", BANDWIDTH) == number


@given(st.text("0123456789.,_ '-exW", max_size=10))
def test_any_text_is_read_or_refused(text):
    try:
        assert 0 <= units.parse_quantity(text, POWER, bare=True) <= 1e18
    except StmapError as error:
        assert "; " in str(error)
