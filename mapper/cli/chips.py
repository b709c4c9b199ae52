"""`stmap chips`."""

from typing import Annotated

from typer import Argument

from mapper.cli import options as shared
from mapper.cli.output import amount, answer, columns


def command(
    chip: Annotated[str | None, Argument(metavar="[CHIP]", help="A preset or a file to print as YAML.")] = None,
    overrides: shared.Overrides = None,
    as_json: shared.Json = False,
) -> None:
    """Lists the preset chips, or prints one as YAML to start from."""
    from simulator.chip import chip_yaml, load_chip, preset_names

    if chip is not None:
        data = load_chip(chip, overrides or ()).to_data()
        answer(chip if as_json else chip_yaml(chip, overrides or ()).rstrip("\n"), data, as_json=as_json)
        return
    rows = [("preset", "cores", "SRAM a core", "MACs a core", "DRAM")]
    for name in preset_names():
        preset = load_chip(name)
        sram = amount(preset.core.sram, "B", binary=True)
        cores = str(len(preset.live_cores)) if preset.empty else f"{preset.width} x {preset.height}"
        dram = amount(preset.dram.bandwidth * preset.clock, "B/s") if preset.has_dram else "none"
        rows.append((name, cores, sram, f"{preset.core.peak_macs:,.0f}", dram))
    answer("\n".join(columns(rows)), {"presets": preset_names()}, as_json=as_json)
