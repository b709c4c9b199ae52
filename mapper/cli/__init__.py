"""The command line. Commands import what they need when they run, so that --help answers at once."""

import sys
from collections.abc import Callable

import typer

from mapper.cli import building, looking, mapping, reporting, saved, sweeping, training
from mapper.cli.output import reporting_errors

app = typer.Typer(
    help="Maps neural networks onto many-core chips, and proves the mappings by running them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "map": mapping.map_model,
    "inspect": looking.inspect,
    "chips": looking.chips,
    "run": building.run,
    "shell": building.shell,
    "eval": saved.evaluate,
    "verify": saved.verify,
    "export": saved.export,
    "report": reporting.report,
    "sweep": sweeping.sweep,
    "alloc": building.alloc,
    "train": training.train,
}
for name, command in _COMMANDS.items():
    app.command(name)(reporting_errors(command))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="stmap")
