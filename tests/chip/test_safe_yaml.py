import pytest

from simulator.chip import load_chip
from simulator.chip.safe_yaml import MAX_BYTES, parse_yaml
from simulator.errors import StmapError

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 8)}]\n" for i in range(12)
)


def test_only_plain_numbers_and_words_are_converted():
    data = parse_yaml("[8, -1.5, True, ~, no, 010, 1:30, 1.50, 2024-01-02, '8', !!str 8]", "f").data
    assert data == [8, -1.5, True, None, "no", "010", "1:30", "1.50", "2024-01-02", "8", "8"]


def test_lines_are_remembered():
    assert parse_yaml("# note\na:\n  - 1\n  - b: 2\n", "f").lines == {
        ("a",): 2,
        ("a", 0): 3,
        ("a", 1): 4,
        ("a", 1, "b"): 4,
    }


def test_aliases_are_copies_and_merges_yield_to_own_keys():
    data = parse_yaml("a: &a {x: [1], y: 2}\nb: {y: 3, <<: *a}\n", "f").data
    assert data["b"] == {"x": [1], "y": 3}
    assert data["b"]["x"] is not data["a"]["x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "line 3: 'a' is given twice, first on line 1"),
        ("a: [1, 2\nb: 3\n", "line 2: not valid YAML.*from line 1"),
        ("a:\n  b: 1\n\tc: 2\n", "line 3: .*tabs"),
        ("a: 1\n---\na: 2\n", "line 3: a second document"),
        ("a: &a [*a]\n", "line 1: .a has no finished anchor"),
        ("a: !!python/tuple [1]\n", "line 1: the tag"),
        ("[1]: 2\n", "line 1: a key must be"),
        ("a: {<<: 1}\n", "line 1: '<<' merges mappings only"),
        pytest.param("[" * 50 + "]" * 50, "line 1: nested deeper than the limit", id="deep"),
        pytest.param("[" * 100_000, "line 1: .*nest", id="deep enough for the parser to object first"),
        pytest.param(BOMB, "line 6: more than the limit of 100,000 values", id="aliases"),
    ],
)
def test_refusals_name_the_line(text, message):
    with pytest.raises(StmapError, match=f"^my.yaml, {message}"):
        parse_yaml(text, "my.yaml")


def test_control_characters_are_refused():
    with pytest.raises(StmapError, match="characters that YAML does not allow"):
        parse_yaml("a: \x07", "f")


def test_an_oversized_file_is_refused(tmp_path):
    (tmp_path / "big.yaml").write_text("#" * (MAX_BYTES + 1))
    with pytest.raises(StmapError, match=r"big\.yaml: larger than the limit"):
        load_chip(tmp_path / "big.yaml")
