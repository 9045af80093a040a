"""Reading loses nothing, and writing is whole and inert."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest

import equikern as ek
from equikern.tables import reading
from equikern.tables.table import parse_numbers
from equikern.tables.writing import Format, whole_file, write_table


@pytest.fixture
def read(tmp_path):
    def read_bytes(content):
        (tmp_path / "file.csv").write_bytes(content)
        return reading.read_csv(tmp_path / "file.csv")

    return read_bytes


def written(table, form):
    stream = io.StringIO()
    write_table(table, stream, form)
    return stream.getvalue()


def test_cells_stay_text(read):
    sheet = read(b'\xef\xbb\xbfa,1\r\n007,NA\r\n\r\n,"x\r\ny"')
    assert sheet.table.to_pydict() == {"a": ["007", ""], "1": ["NA", "x\r\ny"]}


def test_a_long_quoted_cell_of_many_lines(read):
    sheet = read(b'a,b\n"' + b'say ""x""\n' * 20_000 + b'",1\n\n')
    assert sheet.table.to_pydict() == {"a": ['say "x"\n' * 20_000], "b": ["1"]}


def test_ragged_rows_keep_their_place_and_their_cells(read):
    filler = b"5,6\n" * 400_000  # more than one of pyarrow's blocks
    sheet = read(b'a,b\n\n1\n"2\n2",2\n\n3,4,"5"\n' + filler + b"7\n8,9\n")
    assert sheet.ragged == {0: 1, 2: 3, 400_003: 1}
    rows = [
        tuple(row.values()) for row in sheet.table.take([0, 1, 2, 400_003, 400_004]).to_pylist()
    ]
    assert rows == [("1", ""), ("2\n2", "2"), ("3", "4,5"), ("7", ""), ("8", "9")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,\xe9\n", "line 2 of .* is not UTF-8"),
        (b'a,b\n1,"2\n3,4\n', "row 1 of .* unclosed quote"),
        (b'a,b\n1,2\n"3,4\n5,6\n', "row 2 of .* unclosed quote"),
        (b'a,b\n1,"x\n2,y\n3,"z"\n', "row 1 of .* unclosed quote"),
        (b'a,b\n1,"2\n', "row 1 of .* unclosed quote"),
        (b'a,b\r1,"2\r3,4\r', "row 1 of .* unclosed quote"),
        (b"a," * 2000, "2,001 columns"),
    ],
    ids=["encoding", "last cell", "first cell", "closed by another", "last row", "CR", "columns"],
)
def test_files_that_are_refused(read, content, message):
    with pytest.raises(ek.InputError, match=message):
        read(content)


def test_a_missing_or_oversized_file(read, tmp_path, monkeypatch):
    with pytest.raises(ek.InputError, match="No such file"):
        reading.read_csv(tmp_path / "absent.csv")
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 3)
    with pytest.raises(ek.InputError, match="larger than"):
        read(b"a,b\n")


def test_only_plain_numbers_are_numbers():
    good = {"1": 1, "+2.": 2, "-.5": -0.5, "1E-3": 0.001}
    bad = ["", "1,204", "20%", "0x10", "1_000", "inf", "1 2", "\N{ARABIC-INDIC DIGIT ONE}"]
    numbers = parse_numbers(pa.chunked_array([list(good), bad]))
    assert numbers[:4].tolist() == list(good.values())
    assert np.isnan(numbers[4:]).all()


def test_a_terminal_gets_no_control_codes():
    table = pa.table({"note": ["\x1b[2J\n", "[b]"], "price": [1.5, None]})
    assert written(table, Format.TABLE) == "note          price\n\\x1b[2J\\n  1.500000\n[b]\n"


def test_json_keeps_twin_columns_and_stays_json():
    table = pa.Table.from_arrays([[1.0], [np.inf]], names=["a", "a"])
    assert json.loads(written(table, Format.JSON)) == [{"a": 1.0, "a_": "inf"}]
    assert json.loads(written(table.slice(1), Format.JSON)) == []


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fill_the_disk():
        with whole_file(tmp_path / "out.csv") as stream:
            stream.write("new")
            raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ek.InputError, match="No space left"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
