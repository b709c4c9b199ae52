"""The arguments and options that commands share."""

from collections.abc import Callable, Collection
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mapper.problem_options import OPTIONS

Command = Callable[..., None]

_MODEL_HELP = (
    "An .onnx or .nir file; a language model's config.json, its folder or hf:ORG/NAME; "
    "or resnet18, resnet50, mobilenet_v2, vgg16, bert or gpt."
)

Model = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]
ModelOption = Annotated[str, Option("--model", metavar="MODEL", help=_MODEL_HELP)]
Folder = Annotated[Path, Argument(metavar="DIR", help="A result folder, or its mapping.json.")]
ChipName = Annotated[str, Option("--chip", metavar="CHIP", help="A YAML file, or a preset: see `stmap chips`.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar=OPTIONS["set"].metavar, help=OPTIONS["set"].help)]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="The result folder.")]
Start = Annotated[Path | None, Option("--start", metavar="DIR|SCRIPT", help="A mapping to start from.")]
Json = Annotated[bool, Option("--json", help="Prints one JSON object, and all else on standard error.")]


def with_problem_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Shows Typer a flag for each of `OPTIONS` in place of a command's `problem` parameter, which gets their values."""
    options = {name: option for name, option in OPTIONS.items() if name not in without}
    flags = []
    for name, option in options.items():
        annotation = Annotated[option.flag_type, Option(option.flag, metavar=option.metavar, help=option.help)]  # type: ignore[name-defined]
        flags.append(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=option.default, annotation=annotation))

    def decorate(command: Command) -> Command:
        @wraps(command)
        def expanded(**arguments: Any) -> None:
            given = {name: value for name in options if (value := arguments.pop(name)) is not None}
            command(**arguments, problem={name: options[name].from_flag(value) for name, value in given.items()})

        own = signature(command).parameters.values()
        parameters = [each for parameter in own for each in (flags if parameter.name == "problem" else [parameter])]
        expanded.__signature__ = Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])  # type: ignore[attr-defined]
        return expanded

    return decorate
