import pytest

from simulator.errors import InfeasibleError, StmapError
from simulator.memory import Allocation, allocate, allocate_file
from simulator.memory.table import read_table

HEADER = "id,lower,upper,size\n"
PLAIN = HEADER + "007,0,1,1000\nb,0,2,1000\nc,1,2,2000\n"


@pytest.fixture
def files(tmp_path):
    def write(content):
        (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "in.csv", tmp_path / "out.csv"

    return write


def test_offsets_are_added_to_the_rows_as_they_were_written(files):
    path, out = files('Size;Offset;ID;note;upper;lower\n8;99;007;"a; b";2;0\n4,0;99;1e3;;2;1\n')
    assert allocate_file(path, out, alignment=16) == Allocation(buffers=2, peak_bytes=20, live_bytes=12)
    assert out.read_text() == 'Size;ID;note;upper;lower;offset\n8;007;"a; b";2;0;0\n4,0;1e3;;2;1;16\n'


def test_a_plan_over_capacity_is_not_written(files):
    path, out = files(PLAIN)
    with pytest.raises(InfeasibleError, match=r"needs 4,000 bytes, 1,000 more .* 'best'"):
        allocate_file(path, out, capacity=3000)
    with pytest.raises(InfeasibleError, match="3,000 bytes are live at once, 1 more"):
        allocate_file(path, out, strategy="best", capacity=2999)
    assert not out.exists()
    assert allocate_file(path, out, strategy="best", capacity=3000).peak_bytes == 3000


def test_a_faulty_plan_is_not_written(files, monkeypatch):
    path, out = files(PLAIN)
    monkeypatch.setattr(allocate, "plan", lambda lower, *_, **__: 0 * lower)
    with pytest.raises(RuntimeError, match="'007' and 'b' address 0 at time 0"):
        allocate_file(path, out)
    assert not out.exists()


def test_a_header_alone_is_an_empty_plan(files):
    assert allocate_file(*files(HEADER), strategy="best") == Allocation(0, 0, 0)


SAVED = {
    "byte order mark and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "separator hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "title and blank rows": "Buffers, by size\n\n" + PLAIN.replace("\nb", "\n,,,\n\nb"),
    "comments": "# made by a script\n" + PLAIN + "# the end\n",
    "Markdown fence": f"```csv\n{PLAIN}```\n",
    "total row": PLAIN + "Total,1,5,4000\n",
    "padding": PLAIN.replace(",", " , ").replace("size", "SIZE"),
    "trailing commas": PLAIN.replace("000\n", "000,,\n"),
    "repeated header": PLAIN.replace("\nc", "\n" + HEADER + "c"),
    "floats": PLAIN.replace("1000", "1000.0").replace("2000", "2.00E+03"),
    "grouped digits": PLAIN.replace("1000", '"1,000"').replace("2000", "2\u202f000"),
    "grouped with decimals": PLAIN.replace(",", ";").replace("1000", "1.000,00"),
}


@pytest.mark.parametrize("form", SAVED)
def test_other_ways_of_saving_read_the_same(files, form):
    table = read_table(files(SAVED[form])[0])
    assert table.ids == ["007", "b", "c"]
    assert (table.lower.tolist(), table.upper.tolist()) == ([0, 0, 1], [1, 2, 2])
    assert table.size.tolist() == [1000, 1000, 2000]


def test_a_buffer_may_be_called_total(files):
    assert read_table(files(PLAIN + "total,1,2,8\n")[0]).ids[-1] == "total"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("id,lower,size\na,0,4\n", "row 1: no column 'upper'"),
        ("id,lower,upper,size,Size\n", "row 1: more than one column is 'size'"),
        (HEADER + "a,0,1,4\n\nb,5,2,4\n", "row 4: buffer 'b' has lower 5 after upper 2"),
        (HEADER + "a,1,1,4\n", "row 2: buffer 'a' is never live"),
        (HEADER + "a,0,1,-4\n", "row 2: buffer 'a' has size -4"),
        (HEADER + "a,0,1\n", "row 2: size is empty"),
        (HEADER + ",0,1,4\n", "row 2: the id is empty"),
        (HEADER + "a,0,1,4,096\n", "row 2: more cells"),
        (HEADER + "a,0,1,4 KiB\n", "row 2: size is '4 KiB', not a whole number"),
        (HEADER + "a,0.5,1,4\n", "row 2: lower is '0.5', not a whole number"),
        (HEADER + "a,0,1,4.000\n", "row 2: size is '4.000', where '.' may mark thousands or decimals"),
        (HEADER + "a,0,1,1e30\n", "row 2: size .* beyond the limit"),
        (HEADER + "a,0,1,1e18\nb,0,1,1e18\n", "the sizes add up"),
        (HEADER + "a,0,1,4\na,1,2,4\n", "row 3: row 2 has the id 'a' too"),
    ],
)
def test_refusals_name_the_file_and_the_row(files, content, message):
    with pytest.raises(StmapError, match=rf"in\.csv.*{message}"):
        allocate_file(*files(content))
