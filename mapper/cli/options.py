"""The arguments and options that commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from mapper.cli.output import tell
from simulator.errors import StmapError

if TYPE_CHECKING:
    from simulator import Context
    from simulator.graph import Graph

_MODEL_HELP = "An .onnx or .nir file, or resnet18, resnet50, mobilenet_v2, vgg16, bert or gpt."

Model = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]
ModelOption = Annotated[str, Option("--model", metavar="MODEL", help=_MODEL_HELP)]
Folder = Annotated[Path, Argument(metavar="DIR", help="A result folder, or its mapping.json.")]
ChipName = Annotated[str, Option("--chip", metavar="CHIP", help="A YAML file, or a preset: see `stmap chips`.")]
Batch = Annotated[int, Option("--batch", metavar="N", help="The number of inputs in a run.")]
Dims = Annotated[list[str] | None, Option("--dim", metavar="NAME=VALUE", help="Binds a symbolic dimension.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Overrides a chip field, as in core.sram=512KiB.")
]
Warm = Annotated[bool, Option("--warm", help="Pinned weights are already in place, as in steady serving.")]
Timesteps = Annotated[int | None, Option(metavar="T", help="The timesteps of a spiking run; 16 by default.")]
Dt = Annotated[float | None, Option(metavar="TIME", help="A timestep's length, in the unit of the time constants.")]
Rates = Annotated[
    list[str] | None, Option("--rate", metavar="[LAYER=]RATE", help="Spikes of a neuron in a timestep; 1 by default.")
]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="The result folder.")]
Start = Annotated[Path | None, Option("--start", metavar="DIR|SCRIPT", help="A mapping to start from.")]
Json = Annotated[bool, Option("--json", help="Prints one JSON object, and all else on standard error.")]


class Spiking(NamedTuple):
    """The options of a spiking run, as given."""

    timesteps: int | None = None
    dt: float | None = None
    rates: list[str] | None = None

    def rate(self) -> dict[str, float] | None:
        found = {}
        for text in self.rates or ():
            layer, _, value = (part.strip() for part in text.rpartition("="))
            try:
                found[layer or "*"] = float(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
            except ValueError:
                raise StmapError(f"--rate {text!r}: write a number, as in --rate 0.1 or --rate lif1=5%") from None
        return found or None


def open_graph(model: str, dims: list[str] | None, spiking: Spiking | None = None) -> Graph:
    from simulator import load_graph

    bound = {}
    for text in dims or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value.isdecimal() or len(value) > 18:
            raise StmapError(f"--dim {text!r}: write a name and a whole number, as in --dim sequence=128")
        bound[name] = int(value)
    run = spiking or Spiking()
    graph = load_graph(model, dims=bound, timesteps=run.timesteps, dt=run.dt, rate=run.rate())
    for warning in graph.warnings:
        tell(f"warning: {warning}")
    return graph


def open_context(
    model: str,
    chip: str,
    batch: int,
    dims: list[str] | None,
    overrides: list[str] | None,
    warm: bool,
    spiking: Spiking | None = None,
) -> Context:
    from simulator import Context, load_chip

    hardware = load_chip(chip, overrides or ())
    return Context(open_graph(model, dims, spiking), hardware, batch, warm=warm)


def starting_point(context: Context, start: Path) -> Context:
    from simulator import Context
    from simulator.msl import run_script

    if start.is_dir() or start.suffix.lower() == ".json":
        return Context.load(start)
    run_script(context, start, echo=tell)
    return context
