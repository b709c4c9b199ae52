"""Writes tests/data/v1 with a release's code. The data is evidence: record it again only with that same release.

Unpack the release (version 1 is commit cc72ee7) and put it before this checkout on the path:

    mkdir RELEASE && git archive cc72ee7 | tar -x -C RELEASE
    PYTHONPATH=RELEASE:. python -P -m tests.compatibility.record [PART ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import simulator
from tests.compatibility.episodes import record_episodes
from tests.compatibility.interface import record_interface
from tests.compatibility.record_attention import record_attention
from tests.compatibility.record_files import record_files
from tests.compatibility.record_mappings import record_mappings

PARTS = {
    "mappings": record_mappings,
    "files": record_files,
    "episodes": record_episodes,
    "interface": record_interface,
    "attention": record_attention,
}

if __name__ == "__main__":
    if Path(simulator.__file__).parents[1] == Path(__file__).parents[2]:
        sys.exit("this is the checkout's own code; put a release before it in PYTHONPATH")
    for part in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
