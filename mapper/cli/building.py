"""The commands that build by hand: `stmap run`, `stmap shell` and `stmap alloc`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mapper.cli import options as shared
from mapper.cli.output import answer, compile_notice, fail_if, printable, tell
from simulator.errors import StmapError


def run(
    script: Annotated[Path, Argument(metavar="SCRIPT", help="A mapping script.")],
    model: shared.ModelOption,
    chip: shared.ChipName,
    batch: shared.Batch = 1,
    dim: shared.Dims = None,
    overrides: shared.Overrides = None,
    warm: shared.Warm = False,
    timesteps: shared.Timesteps = None,
    dt: shared.Dt = None,
    rate: shared.Rates = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Applies a mapping script, and evaluates the result."""
    from mapper.cli.summary import summary, violations
    from mapper.results.result import save_with_report
    from simulator.msl import run_script

    context = shared.open_context(model, chip, batch, dim, overrides, warm, shared.Spiking(timesteps, dt, rate))
    with compile_notice():
        run_script(context, script, echo=tell if as_json else lambda text: print(printable(text)))
        if out is not None:
            save_with_report(context, out)
        answer(summary(context), context.evaluate().to_dict(), as_json=as_json)
    fail_if(violations(context, f"split, tile or spill in {script}, or let `stmap map --start` repair it"))


def shell(
    model: shared.Model,
    chip: shared.ChipName,
    batch: shared.Batch = 1,
    dim: shared.Dims = None,
    overrides: shared.Overrides = None,
    warm: shared.Warm = False,
    timesteps: shared.Timesteps = None,
    dt: shared.Dt = None,
    rate: shared.Rates = None,
    start: shared.Start = None,
) -> None:
    """Maps by hand, a verb at a time."""
    from mapper.run.starting import started_from
    from mapper.shell import run_shell

    context = shared.open_context(model, chip, batch, dim, overrides, warm, shared.Spiking(timesteps, dt, rate))
    with compile_notice():
        run_shell(context if start is None else started_from(context, shared.starting_point(context, start)))


def alloc(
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

    with compile_notice():
        found = allocate_file(
            buffers,
            out,
            strategy=strategy.lower(),  # type: ignore[arg-type]
            capacity=None if capacity is None else _size("--capacity", capacity),
            alignment=_size("--alignment", alignment),
            seconds=seconds,
        )
    text = f"peak {found.peak_bytes:,} bytes, of which {found.live_bytes:,} are live at once; saved in {out}"
    answer(text, {"peak_bytes": found.peak_bytes, "live_bytes": found.live_bytes}, as_json=as_json)


def _size(option: str, text: str) -> int:
    from simulator.chip.units import parse_bytes

    try:
        return parse_bytes(text)
    except StmapError as error:
        raise StmapError(f"{option}: {error}") from None
