"""The commands on a saved mapping: `stmap eval`, `stmap verify` and `stmap export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mapper.cli import options as shared
from mapper.cli.output import answer, compile_notice, fail_if, tell
from simulator.errors import StmapError


def evaluate(
    folder: shared.Folder,
    chip: Annotated[str | None, Option("--chip", metavar="CHIP", help="Tries the mapping on another chip.")] = None,
    overrides: shared.Overrides = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Evaluates a saved mapping from nothing."""
    from mapper.cli.summary import summary, violations
    from mapper.results.result import save_with_report
    from simulator import Context, load_chip

    other = None if chip is None else load_chip(chip, overrides or ())
    context = Context.load(folder, chip=other, overrides=overrides or ())
    with compile_notice():
        if out is not None:
            save_with_report(context, out)
        answer(summary(context), context.evaluate().to_dict(), as_json=as_json)
    fail_if(violations(context, f"`stmap map --start {folder}` repairs it"))


def verify(
    folder: shared.Folder,
    model: Annotated[Path | None, Option(metavar="FILE", help="The model file, if it has moved.")] = None,
    skip_numbers: Annotated[bool, Option("--skip-numbers", help="Checks counts and time only.")] = False,
    seed: Annotated[int, Option(metavar="N", help="Seeds the inputs, and any weights that the file lacks.")] = 0,
    dump: Annotated[Path | None, Option(metavar="FILE", help="Gets the first wrong tensor, as raw bytes.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Runs a saved mapping core by core, and checks its numbers, counts and time."""
    from simulator import Context, verification
    from simulator.context import cost_model

    context = Context.load(folder)
    with compile_notice():
        static, costs = context.evaluate(), cost_model(context)
        verdict = verification.verify(
            costs.problem,
            context.mapping,
            costs.addresses(context.mapping),
            static,
            model=model,
            skip_numbers=skip_numbers,
            seed=seed,
            dump=dump,
        )
    numbers = "not checked" if verdict.max_error is None else f"largest error {verdict.max_error:.2g} against the model"
    cycles = verdict.static_latency_cycles
    gap = cycles / max(verdict.latency_cycles, 1) - 1
    lines = [
        f"{folder}: {'verified' if verdict.ok else 'FAILED'}",
        f"  numbers  {numbers}",
        f"  counts   {verdict.macs:,} MACs, {verdict.dram_bytes:,} DRAM bytes, {verdict.noc_byte_hops:,} byte-hops",
        f"  time     {verdict.latency_cycles:,} cycles; the static figure is {cycles:,} ({gap:+.1%})",
    ]
    if context.graph.rates:
        lines.append("           the counts and both times are at a firing rate of 1")
    if verdict.fault_tolerance is not None:
        tried = f", and {verdict.losses_on_numbers} of them on numbers" if verdict.losses_on_numbers else ""
        lines.append(f"  faults   tolerance {verdict.fault_tolerance:.3g}, with each used core dead in turn{tried}")
    if verdict.firing_rates:
        lines.append("  rates    " + " ".join(f"{layer}={rate:.3g}" for layer, rate in verdict.firing_rates.items()))
    answer("\n".join(lines), verdict.to_dict(), as_json=as_json)
    fail_if(verdict.problems)


def export(
    folder: shared.Folder,
    programs: Annotated[Path | None, Option(metavar="FILE", help="Gets one program for each core, as JSON.")] = None,
    trace: Annotated[Path | None, Option(metavar="FILE", help="Gets the timed run, for Perfetto.")] = None,
) -> None:
    """Writes a saved mapping's per-core programs, or a trace of its run."""
    if programs is None and trace is None:
        raise StmapError("nothing to export; give --programs FILE, --trace FILE or both")
    from simulator import Context, verification
    from simulator.context import cost_model
    from simulator.files import write_files

    context = Context.load(folder)
    writers = [(programs, verification.programs_json), (trace, verification.trace_json)]
    with compile_notice():
        costs = cost_model(context)
        files = {
            path: write(costs.problem, context.mapping, costs.addresses(context.mapping))
            for path, write in writers
            if path is not None
        }
    write_files(files)
    tell(f"wrote {' and '.join(map(str, files))}")
