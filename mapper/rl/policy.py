"""A policy as plain arrays: its file, and its scores in NumPy.

One small network scores every action, from the action's own features, its identity and a summary of the state.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mapper.rl.v0.actions import ACTIONS
from mapper.rl.v0.estimates import ACTION_FEATURES
from mapper.rl.v0.features import LAYOUT, STATE_FEATURES, Observation
from simulator import StmapError
from simulator.files import PathLike

Arrays = Mapping[str, NDArray[Any]]

SHIPPED = Path(__file__).with_name("policy.npz")
FORMAT = 1
SUMMARY, HIDDEN, SECOND_HIDDEN = 32, 64, 32  # the layers' widths
SHAPES = {
    "summary.weight": (SUMMARY, STATE_FEATURES),
    "summary.bias": (SUMMARY,),
    "setting.weight": (HIDDEN, SUMMARY),
    "action.weight": (HIDDEN, ACTION_FEATURES),
    "identity.weight": (len(ACTIONS), HIDDEN),
    "judge.weight": (SECOND_HIDDEN, HIDDEN),  # the second hidden layer, under the name that saved policies use
    "judge.bias": (SECOND_HIDDEN,),
    "score.weight": (1, SECOND_HIDDEN),
}

_MOST_BYTES = 64 * 2**20
_REMEDY = "give the policy.npz that `stmap train` writes"


class Policy:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = {name: arrays[name].astype(np.float32) for name in SHAPES}

    @classmethod
    def load(cls, path: PathLike | None = None) -> Self:
        """The one in a file, or else the one that stmap ships."""
        return cls(read_arrays(SHIPPED if path is None else path))

    def logits(self, observation: Observation) -> Observation:
        """For each action; minus infinity for those that are masked."""
        arrays = self._arrays
        features = observation[STATE_FEATURES:].reshape(len(ACTIONS), ACTION_FEATURES)
        unmasked = np.flatnonzero(features[:, 0])
        summary = np.maximum(arrays["summary.weight"] @ observation[:STATE_FEATURES] + arrays["summary.bias"], 0)
        hidden = features[unmasked] @ arrays["action.weight"].T + arrays["identity.weight"][unmasked]
        hidden = np.maximum(hidden + arrays["setting.weight"] @ summary, 0)
        hidden = np.maximum(hidden @ arrays["judge.weight"].T + arrays["judge.bias"], 0)
        logits = np.full(len(ACTIONS), -np.inf, np.float32)
        logits[unmasked] = hidden @ arrays["score.weight"][0]
        return logits


def file_bytes(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    contents: dict[str, Any] = {"format": FORMAT, "layout": LAYOUT, **arrays}
    np.savez_compressed(buffer, **contents)
    return buffer.getvalue()


def read_arrays(path: PathLike) -> dict[str, NDArray[Any]]:
    """All the numbers in a policy or a checkpoint. Nothing is ever unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise StmapError(f"{path}: larger than the limit of {_MOST_BYTES:,} bytes; {_REMEDY}")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
            }
    except OSError as error:
        raise StmapError(f"{path}: cannot read it ({error.strerror}); {_REMEDY}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, RuntimeError):
        raise StmapError(f"{path}: not a file of plain arrays; {_REMEDY}") from None
    if "format" not in arrays or "layout" not in arrays:
        raise StmapError(f"{path}: not a policy; {_REMEDY}")
    if (version := str(arrays.pop("format"))) != str(FORMAT):
        raise StmapError(f"{path}: its format is {version[:20]}, and this stmap reads {FORMAT}; upgrade stmap")
    if (layout := str(arrays.pop("layout"))) != LAYOUT:
        raise StmapError(f"{path}: made for the observation layout {layout[:60]!r}, not {LAYOUT!r}; train it again")
    for name, array in arrays.items():
        if array.dtype.kind not in "fi" or not (np.abs(array.astype(float)) < 1e12).all():
            raise StmapError(f"{path}: {name[:60]} holds something other than finite numbers; train it again")
    for name, shape in SHAPES.items():
        if name not in arrays or arrays[name].shape != shape:
            raise StmapError(f"{path}: it lacks an array {name} of shape {shape}; {_REMEDY}")
    return arrays
