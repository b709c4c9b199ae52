"""Which version of the chip format a description needs. A chip is stored in the lowest that can hold it."""

from collections.abc import Iterator, Mapping

FORMAT = 2
"""The newest."""

_TYPES = "bool int4 uint4 int8 uint8 int16 uint16 int32 uint32 int64 uint64 fp8 f16 bf16 f32 f64"
_FORMAT_1_FIELDS = {
    "": "name clock precision core levels dram energy faults",
    "precision": "activation weight accumulator",
    "core": "sram alignment array vector_lanes overlap crossbar neurons event_driven",
    "array": "size over",
    "crossbar": "arrays rows columns cycles",
    "levels": "name grid topology bandwidth latency energy multicast",
    "dram": "capacity bandwidth energy ports",
    "energy": "mac vector sram_read sram_write static neuron spike",
    "faults": "cores links",
}
_FORMAT_1_VALUES = {"topology": "mesh torus", "activation": _TYPES, "weight": _TYPES, "accumulator": _TYPES}


def lowest_format(data: Mapping[str, object]) -> int:
    """For the fields of a chip that differ from their defaults, as plain data."""
    for section, field, value in _fields("", data):
        if field not in _FORMAT_1_FIELDS.get(section, "").split():
            return 2
        if field in _FORMAT_1_VALUES and value not in _FORMAT_1_VALUES[field].split():
            return 2
    return 1


def _fields(section: str, data: object) -> Iterator[tuple[str, str, object]]:
    if isinstance(data, Mapping):
        for field, value in data.items():
            yield section, field, value
            yield from _fields(field, value)
    elif isinstance(data, list):
        for entry in data:
            yield from _fields(section, entry)
