"""Plays the shell sessions in the docs. `python -m tests.language.transcripts` writes today's output into them."""

import io
import re
import shlex
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from mapper.shell import run_shell
from simulator import Context, load_chip, load_graph
from tests.language.walks import restarted

ROOT = Path(__file__).parents[2]
REFERENCE, TUTORIAL = ROOT / "docs/language.md", ROOT / "docs/tutorial.md"

_BLOCK = re.compile(r"(?<=```console\n).*?(?=```\n)", re.DOTALL)
_EFFECT = re.compile(r"(latency .* B( \(.*\))?|not legal: .*|now legal)\n")
_START, _PROMPT = "$ stmap shell ", "stmap> "


def played(page):
    """The page with each call's real output. What it saves goes to the working directory.

    The reference starts each block afresh, and leaves out the figures that follow an edit.
    """
    context = None

    def play(block):
        nonlocal context
        context, lines = restarted(context) if context and page == REFERENCE else context, []
        for line in block[0].splitlines(keepends=True):
            if line.startswith(_START):
                context = _opened(*shlex.split(line.removeprefix(_START)))
                lines.append(line)
            elif line.startswith(_PROMPT):
                before, output = context.mapping, _typed(context, line.removeprefix(_PROMPT))
                lines += [
                    line,
                    _EFFECT.sub("", output) if page == REFERENCE and context.mapping is not before else output,
                ]
        return "".join(lines)

    return _BLOCK.sub(play, page.read_text(encoding="utf-8"))


def _opened(model, *options):
    named = dict(zip(options[::2], options[1::2], strict=True))
    chip = load_chip(ROOT / named["--chip"], [named["--set"]] if "--set" in named else [])
    return Context(load_graph(ROOT / model), chip, int(named.get("--batch", 1)))


def _typed(context, line):
    output = io.StringIO()
    with (
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(line.encode()))),
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        run_shell(context)
    return output.getvalue().replace("standard input, line 1, ", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for path in (REFERENCE, TUTORIAL):
            path.write_text(played(path), encoding="utf-8")
