import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import StmapError
from simulator.files import read_text

SAVERS = {
    "UTF-8": lambda text: text.encode(),
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16, little-endian": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "UTF-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
}
# Short texts with few letters are those that a statistical detector gets wrong.
TEXTS = ["", "a", "µ", "×", "4×4", "5 µs", "# —\n", "“x”", "a:\xa01", "½°²", "# coding: cp1252 µ", "x\n" * 3000 + "é"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "file"

    def read(data):
        path.write_bytes(data)
        return read_text(path, limit=20_000)

    return read


@pytest.mark.parametrize("encoding", SAVERS)
def test_a_text_reads_the_same_in_every_encoding(read, encoding):
    assert [read(SAVERS[encoding](text)) for text in TEXTS] == TEXTS


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from(list(SAVERS)[:4]))
def test_any_unicode_text_is_read_back(read, text, encoding):
    assert read(SAVERS[encoding](text)) == text


def test_a_comment_in_another_code_page_does_not_stop_the_reading(read):
    # Shift JIS uses byte 0x81, which cp1252 leaves undefined.
    assert read("sram: 4 KiB  # メモリー\n".encode("shift_jis")).startswith("sram: 4 KiB  # ")


def test_line_endings_become_line_feeds(read):
    assert read(b"a\r\nb\rc\n") == "a\nb\nc\n"


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\r", "a: 1".encode("utf-16-le"), "a: 1".encode("utf-32")])
def test_a_binary_file_is_refused(read, data):
    with pytest.raises(StmapError, match="not a text file; save it as UTF-8"):
        read(data)


def test_a_file_over_the_limit_is_refused(read):
    with pytest.raises(StmapError, match="larger than the limit of 20,000 bytes"):
        read(b"a" * 20_001)
