"""The pointwise operations: what each computes, and how many vector operations it takes.

The importer folds constants with these, and the replay runs epilogues with them. They bear ONNX's names.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from simulator.graph.task import Step
from simulator.graph.view import Array


class Operation(NamedTuple):
    compute: Callable[..., Any]
    ops: int = 1
    defaults: Mapping[str, Any] = {}  # its attributes
    boolean: bool = False


def is_integer(dtype: np.dtype[Any]) -> bool:
    return "int" in dtype.name


def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The least and greatest finite values."""
    describe: Any = ml_dtypes.iinfo if is_integer(dtype) else ml_dtypes.finfo
    return float(describe(dtype).min), float(describe(dtype).max)


def working_type(dtype: np.dtype[Any]) -> str:
    """The type that arithmetic on `dtype` is done in: narrow floats widen to float32, narrow integers to a byte."""
    if dtype.kind in "biu" or dtype == np.float64:
        return dtype.name
    return "int8" if is_integer(dtype) else "float32"


def run_step(step: Step, args: Sequence[Array]) -> Array:
    """The step's result. Arguments are float32 unless its `types` attribute says otherwise."""
    attrs = dict(step.attrs)
    types = attrs.pop("types", ["float32"] * len(args))
    with np.errstate(all="ignore"):
        typed = [np.asarray(arg).astype(name, copy=False) for arg, name in zip(args, types, strict=True)]
        return np.asarray(OPERATIONS[step.op].compute(*typed, **attrs))


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Array, approximate: str) -> Any:
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + _erf(np.asarray(x / math.sqrt(2))))


def _divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b


def _cast(x: Array, to: str, saturate: bool = False) -> Array:
    dtype = np.dtype(getattr(ml_dtypes, to, to))
    if saturate:
        x = np.clip(x, *limits(dtype))
    return x.astype(dtype).astype(working_type(dtype))


def _quantise(x: Array, scale: Array, zero: Array, to: str, saturate: bool = False) -> Array:
    dtype = np.dtype(getattr(ml_dtypes, to, to))
    if not is_integer(dtype):
        return _cast(x / scale + zero, to, saturate)
    return np.asarray(np.clip(np.rint(x / scale) + zero, *limits(dtype)))


def _dequantise(x: Array, scale: Array, zero: Array) -> Any:
    return (x.astype(scale.dtype) - zero.astype(scale.dtype)) * scale


def _is_infinite(x: Array, detect_negative: int, detect_positive: int) -> Any:
    return (np.isneginf(x) & bool(detect_negative)) | (np.isposinf(x) & bool(detect_positive))


OPERATIONS: Mapping[str, Operation] = {
    "Identity": Operation(np.asarray, 0),
    # Changing precision is free: a chip narrows and widens as it stores and loads.
    "Cast": Operation(_cast, 0),
    "QuantizeLinear": Operation(_quantise, 0),
    "DequantizeLinear": Operation(_dequantise, 0),
    "Add": Operation(np.add),
    "Sub": Operation(np.subtract),
    "Mul": Operation(np.multiply),
    "Div": Operation(_divide),
    "Pow": Operation(lambda a, b: np.power(a, b if a.dtype == b.dtype else b.astype(np.float64)).astype(a.dtype)),
    "Mod": Operation(lambda a, b, fmod: np.fmod(a, b) if fmod else np.mod(a, b), 1, {"fmod": 0}),
    "Max": Operation(np.maximum),
    "Min": Operation(np.minimum),
    "Clip": Operation(lambda x, low, high: np.minimum(np.maximum(x, low), high)),
    "Where": Operation(np.where),
    "Abs": Operation(np.abs),
    "Neg": Operation(np.negative),
    "Sign": Operation(np.sign),
    "Ceil": Operation(np.ceil),
    "Floor": Operation(np.floor),
    "Round": Operation(np.rint),
    "Reciprocal": Operation(np.reciprocal),
    "Sqrt": Operation(np.sqrt),
    "Exp": Operation(np.exp),
    "Expm1": Operation(np.expm1),
    "Log": Operation(np.log),
    "Log1p": Operation(np.log1p),
    "Erf": Operation(_erf),
    "Sin": Operation(np.sin),
    "Cos": Operation(np.cos),
    "Tan": Operation(np.tan),
    "Sinh": Operation(np.sinh),
    "Cosh": Operation(np.cosh),
    "Tanh": Operation(np.tanh),
    "Asin": Operation(np.arcsin),
    "Acos": Operation(np.arccos),
    "Atan": Operation(np.arctan),
    "Asinh": Operation(np.arcsinh),
    "Acosh": Operation(np.arccosh),
    "Atanh": Operation(np.arctanh),
    "Relu": Operation(lambda x: np.maximum(x, 0)),
    "Sigmoid": Operation(_sigmoid),
    "PRelu": Operation(lambda x, slope: np.where(x < 0, x * slope, x), 2),
    "LeakyRelu": Operation(lambda x, alpha: np.where(x < 0, x * alpha, x), 2, {"alpha": 0.01}),
    "ThresholdedRelu": Operation(lambda x, alpha: np.where(x > alpha, x, 0), 1, {"alpha": 1.0}),
    "Elu": Operation(lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), 3, {"alpha": 1.0}),
    "Celu": Operation(lambda x, alpha: np.where(x < 0, alpha * np.expm1(x / alpha), x), 4, {"alpha": 1.0}),
    "Selu": Operation(
        lambda x, alpha, gamma: gamma * np.where(x < 0, alpha * np.expm1(x), x),
        4,
        {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    ),
    "Shrink": Operation(
        lambda x, bias, lambd: np.where(np.abs(x) > lambd, x - np.sign(x) * bias, 0).astype(x.dtype),
        3,
        {"bias": 0.0, "lambd": 0.5},
    ),
    "HardSigmoid": Operation(lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), 3, {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": Operation(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), 4),
    "Swish": Operation(lambda x, alpha: x * _sigmoid(alpha * x), 2, {"alpha": 1.0}),
    "Softplus": Operation(lambda x: np.logaddexp(x, 0), 2),
    "Softsign": Operation(lambda x: x / (1 + np.abs(x)), 3),
    "Mish": Operation(lambda x: x * np.tanh(np.logaddexp(x, 0)), 4),
    "Gelu": Operation(_gelu, 5, {"approximate": "none"}),
    "BitwiseAnd": Operation(np.bitwise_and),
    "BitwiseOr": Operation(np.bitwise_or),
    "BitwiseXor": Operation(np.bitwise_xor),
    "BitwiseNot": Operation(np.invert),
    "BitShift": Operation(lambda a, b, direction: a << b if direction == "LEFT" else a >> b, 1, {"direction": "LEFT"}),
    "And": Operation(np.logical_and, boolean=True),
    "Or": Operation(np.logical_or, boolean=True),
    "Xor": Operation(np.logical_xor, boolean=True),
    "Not": Operation(np.logical_not, boolean=True),
    "Equal": Operation(np.equal, boolean=True),
    "Less": Operation(np.less, boolean=True),
    "LessOrEqual": Operation(np.less_equal, boolean=True),
    "Greater": Operation(np.greater, boolean=True),
    "GreaterOrEqual": Operation(np.greater_equal, boolean=True),
    "IsNaN": Operation(np.isnan, boolean=True),
    "IsInf": Operation(_is_infinite, 1, {"detect_negative": 1, "detect_positive": 1}, boolean=True),
}
