"""Reads users' text files, and writes files whole or not at all."""

import codecs
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from simulator.errors import StmapError

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, *, limit: int) -> str:
    """The text of a file of at most `limit` bytes, whatever its byte order mark and line endings."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise StmapError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    if len(data) > limit:
        raise StmapError(f"{path}: larger than the limit of {limit:,} bytes; check that it is the right file")
    try:
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise StmapError(f"{path}: not a text file; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Replaces the files only once all are on disk, so that a full disk leaves the old ones whole."""
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp") for path in contents}
    try:
        for path, content in contents.items():
            with _writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path].write_bytes(content.encode() if isinstance(content, str) else content)
        for path, draft in drafts.items():
            with _writing(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StmapError(f"{path}: cannot write it ({error.strerror}); choose another place") from None
