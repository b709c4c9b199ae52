"""`stmap alloc`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mapper.cli import options as shared
from mapper.cli.output import answer
from simulator.errors import StmapError


def command(
    buffers: Annotated[Path, Argument(metavar="BUFFERS.csv", help="With the columns id, lower, upper and size.")],
    out: Annotated[Path, Option(metavar="FILE", help="The same table, with an offset column.")],
    strategy: Annotated[str, Option(metavar="NAME", help="best or first-fit.")] = "best",
    capacity: Annotated[
        str | None, Option(metavar="SIZE", help="The room, as in 1MiB; a plan that fits will do.")
    ] = None,
    alignment: Annotated[str, Option(metavar="SIZE", help="Offsets are multiples of this.")] = "1",
    seconds: Annotated[float | None, Option(metavar="S", help="The time that `best` may take.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Gives addresses to buffers whose lifetimes are known."""
    from simulator.memory import allocate_file

    room = None if capacity is None else _size("--capacity", capacity)
    unit = _size("--alignment", alignment)
    found = allocate_file(buffers, out, strategy=strategy.lower(), capacity=room, alignment=unit, seconds=seconds)  # type: ignore[arg-type]
    text = f"peak {found.peak_bytes:,} bytes, of which {found.live_bytes:,} are live at once; saved in {out}"
    answer(text, {"peak_bytes": found.peak_bytes, "live_bytes": found.live_bytes}, as_json=as_json)


def _size(option: str, text: str) -> int:
    from simulator.chip.units import parse_bytes

    try:
        return parse_bytes(text)
    except StmapError as error:
        raise StmapError(f"{option}: {error}") from None
