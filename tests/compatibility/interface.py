"""Describes the names, signatures and flags that the manual shows, as plain data."""

import inspect
import json
import re
from enum import Enum
from importlib import import_module

import typer

import envs
from mapper.cli import app
from tests.compatibility.figures import V1

PACKAGES = ("simulator", "simulator.memory", "simulator.tensor", "simulator.msl", "mapper", "mapper.report", "envs")
INTERFACE = V1 / "interface.json"


def exported_names():
    return {package: list(import_module(package).__all__) for package in PACKAGES}


def members():
    """For each exported name, and each public member of an exported class: its parameters, or None for a value."""
    found = {}
    for package, names in exported_names().items():
        for name in names:
            value = getattr(import_module(package), name)
            found[f"{package}.{name}"] = _parameters(value)
            for member in _member_names(value) if inspect.isclass(value) else ():
                found[f"{package}.{name}.{member}"] = _parameters(getattr(value, member, None))
    return found


def _member_names(cls):
    own = [base for base in cls.__mro__ if base.__module__.split(".")[0] in PACKAGES]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith("_"))


def _parameters(value):
    """The name, kind and default of each parameter; the default is None for a required one."""
    if inspect.isclass(value):
        # Users receive enums, errors, metrics and results, and do not construct them.
        if issubclass(value, Enum | Exception) or value.__name__ in ("Metrics", "Result"):
            return None
    elif not (inspect.isfunction(value) or inspect.ismethod(value)):
        return None
    return [
        [parameter.name, parameter.kind.name, _default(parameter)]
        for parameter in inspect.signature(value).parameters.values()
        if not parameter.name.startswith("_")
    ]


def _default(parameter):
    if parameter.default is parameter.empty:
        return None
    return re.sub(r"<class '[\w.]*\.(\w+)'>", r"\1", repr(parameter.default))


def commands():
    """For each command, its options by flag and its arguments by position."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
        found[name] = {f"argument {number}": _usage(argument) for number, argument in enumerate(arguments, 1)}
        found[name] |= {flag: _usage(option) for option in options for flag in option.opts}
    return found


def _usage(parameter):
    return {
        "required": parameter.required,
        "takes_value": not getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
        "default": None if parameter.default is None else str(parameter.default),
    }


def record_interface(scratch):
    parts = {"exports": exported_names(), "members": members(), "commands": commands()}
    parts["actions"] = {name: number for number, name in enumerate(envs.ACTIONS)}
    # A line for each entry keeps the file short and searchable.
    lines = {
        part: ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in parts.items()
    }
    INTERFACE.write_text("{" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in lines.items()) + "}\n")
