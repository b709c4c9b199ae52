"""Reads an ONNX file, without its weight files, and resolves the shapes of its inputs."""

import hashlib
import re
import stat
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from simulator.errors import StmapError, suggest

_LARGEST_FILE = 2**31
_BATCH = re.compile(r"batch([ _]?(size|dim))?|n|b|bs", re.IGNORECASE)
_NOT_A_BATCH = re.compile(r"seq|time|len|token|frame|step|^[tls]$", re.IGNORECASE)


def read_model(path: Path) -> tuple[onnx.ModelProto, str]:
    """The model, and the SHA-256 of its file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise StmapError(f"{path}: it is {kind}; name an .onnx file")
        if status.st_size >= _LARGEST_FILE:
            raise StmapError(f"{path}: over ONNX's limit of 2 GiB; name the .onnx file, not its weight file")
        data = path.read_bytes()
    except OSError as error:
        raise StmapError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    if not data:
        raise StmapError(f"{path}: the file is empty; export or download the model again")
    if data.startswith(b"version https://git-lfs"):
        raise StmapError(f"{path}: a Git LFS pointer, not the model; run `git lfs pull`")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        raise StmapError(f"{path}: not an ONNX model, or cut short; export or download it again") from None
    if not model.graph.output or not model.opset_import:
        raise StmapError(f"{path}: no outputs or no opset, so not a whole ONNX model; export or download it again")
    return model, hashlib.sha256(data).hexdigest()


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must supply. Old files also list their weights as inputs."""
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def declared_shape(value: onnx.ValueInfoProto) -> list[int | str]:
    """Each extent, or its name. One that has neither is called after its place, as `image.2` is."""
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"{value.name}.{axis}"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    ]


def bind_dimensions(inputs: Sequence[onnx.ValueInfoProto], dims: Mapping[str, int], file: str) -> dict[str, int]:
    """A value for every symbolic dimension of the inputs."""
    for value in inputs:
        if not value.type.tensor_type.HasField("shape"):
            raise StmapError(f"{file}: input {value.name!r} is not a tensor of known rank; export it with a shape")
    shapes = [declared_shape(value) for value in inputs]
    symbols = dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str))
    # Exporters name a cache's length after a sum, such as "past_length + 1".
    sums = {symbol: [term.strip() for term in symbol.split("+")] for symbol in symbols if "+" in symbol}
    symbols |= dict.fromkeys(term for terms in sums.values() for term in terms if not term.isdecimal())
    for name, extent in dims.items():
        if name not in symbols:
            raise StmapError(f"{file}: no symbolic dimension is called {name!r}; {suggest(str(name), symbols)}")
        if not isinstance(extent, Integral) or isinstance(extent, bool) or not 0 <= int(extent) < 2**31:
            raise StmapError(f"{file}: dimension {name} is {extent!r}; give a whole number from 0 to {2**31 - 1}")
    leading = {shape[0] for shape in shapes if shape}
    inner = {dim for shape in shapes for dim in shape[1:]}
    bound = {
        symbol: 1
        for symbol in symbols
        if (symbol in leading and symbol not in inner and not _NOT_A_BATCH.search(symbol))
        or (_BATCH.fullmatch(symbol) and (symbol in leading or len(symbol) > 1))
    } | {name: int(extent) for name, extent in dims.items()}
    for symbol, terms in sums.items():
        if symbol not in dims and all(term.isdecimal() or term in bound for term in terms):
            bound[symbol] = sum(int(term) if term.isdecimal() else bound[term] for term in terms)
    if unbound := [symbol for symbol in symbols if symbol not in bound and symbol not in sums]:
        options = " ".join(f"--dim {symbol}=VALUE" for symbol in unbound)
        raise StmapError(f"{file}: the inputs have dimensions with no value ({', '.join(unbound)}); add {options}")
    return bound
