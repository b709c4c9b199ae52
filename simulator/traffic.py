"""Times a list of transfers on a chip's network, with the evaluator's rules and with the replay's."""

from collections.abc import Sequence
from typing import NamedTuple

from simulator.chip import Chip, Flow
from simulator.cost.flows import flow_cost
from simulator.errors import StmapError
from simulator.files import PathLike
from simulator.replay.timing.flows import replay_flows
from simulator.spreadsheets import read_sheet, whole_number

_COLUMNS = ("from_x", "from_y", "to_x", "to_y", "bytes")
_FILE_LIMIT = 4 * 2**20  # about 200,000 transfers, which take the replay a minute
_MOST_BYTES = 2**40


class Transfer(NamedTuple):
    source: int  # a position's number, as is the next
    reader: int
    size: int
    network: int | None = None  # by default, the one that a mapping would use


class TrafficTimes(NamedTuple):
    latency_cycles: int
    replay_cycles: int
    transfers: int
    bytes: int
    noc_byte_hops: int
    busiest: str | None  # the link, port or issuer that sets `latency_cycles`


def time_transfers(chip: Chip, transfers: Sequence[Transfer]) -> TrafficTimes:
    network, arrivals = chip.network.with_arrivals()
    issuers = [network.issuers(number).tolist() for number in range(network.networks)]
    flows = []
    for source, reader, size, number in (transfer for transfer in transfers if transfer.size):
        if number is None:
            number = 0 if source == reader else int(network.network[network.last_link[source, reader]])
        issuer = issuers[number][reader] if issuers[number] else -1
        flows.append(Flow(source, int(arrivals[number, reader]), issuer, size))
    static = flow_cost(chip, network, flows)
    return TrafficTimes(
        latency_cycles=static.latency_cycles,
        replay_cycles=replay_flows(chip, network, flows),
        transfers=len(transfers),
        bytes=sum(transfer.size for transfer in transfers),
        noc_byte_hops=static.byte_hops,
        busiest=None if static.busiest_link is None else chip.link_name(static.busiest_link),
    )


def read_transfers(path: PathLike, chip: Chip) -> list[Transfer]:
    sheet = read_sheet(path, _COLUMNS, ["network"], limit=_FILE_LIMIT)
    columns = {name: found[0] for name in (*_COLUMNS, "network") if (found := sheet.columns(name))}
    transfers, sizes = [], list[int]()
    for line, row in sheet.rows():
        cells = {name: row[column].strip() for name, column in columns.items()}
        is_comment = row[0].strip().startswith(("#", "```")) and not cells["bytes"].isdigit()
        if is_comment or sheet.is_total(line, cells["from_x"], cells["bytes"], sizes):
            continue
        place = f"{path}, row {line}"
        stated = {name: cell for name, cell in cells.items() if cell or name in _COLUMNS}
        numbers = {name: whole_number(f"{place}: {name}", cell, sheet.delimiter) for name, cell in stated.items()}
        try:
            transfers.append(_transfer(chip, numbers))
        except StmapError as error:
            raise StmapError(f"{place}: {error}") from None
        sizes.append(numbers["bytes"])
    if not transfers:
        raise StmapError(f"{path}: no transfers; put a row for each below the header")
    return transfers


def _transfer(chip: Chip, numbers: dict[str, int]) -> Transfer:
    size, network = numbers["bytes"], numbers.get("network")
    if not 0 <= size <= _MOST_BYTES:
        raise StmapError(f"bytes is {size}; give from 0 to 2^40")
    if network is not None and not 0 <= network < chip.network.networks:
        choice = "0" if chip.network.networks == 1 else "0 or 1"
        raise StmapError(f"{chip.name} has no network {network}; give {choice}, or leave the column out")
    source, reader = (chip.core_at(numbers[f"{end}_x"], numbers[f"{end}_y"]) for end in ("from", "to"))
    return Transfer(source, reader, size, network)
