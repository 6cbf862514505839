import csv
import gzip

import pytest

from drivescape import DrivescapeError
from drivescape.tabular.delimited import read_delimited_table

EXPECTED_COLUMNS = {"id": ["007", "008"], "score": ["1", "2"], "note": ["a", None]}


@pytest.fixture
def table_reader(tmp_path):
    """A function that writes `content` to a file and reads its table with a score column."""

    def read_content(content, name="table.csv", header=None):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_delimited_table(path, lambda names: "score" in names, "a score", header)

    return read_content


@pytest.mark.parametrize(
    "text",
    [
        "id,score,note\n007,1,a\n008,2,\n",
        "id;score;note\r\n007;1;a\r\n008;2;",
        "id\tscore\tnote\r007\t1\ta\r008\t2\t\r",
        "\ufeffid|score|note\n007|1|a\n008|2|\n",
        "id score note\n007 1 a\n008 2\n",
        "sep=;\nid;score;note\n007;1;a\n008;2;\n",
        'The score of "each" driver\n\nExported today,,\nid,score,note\n007,1,a\n008,2,\n',
        "id,score,note\n\n007,1,a\n,,\n  \n008,2,\n,,\n",
        ",id,score,note,,\n,007,1,a,,\n,008,2,,,\n",
        "id,score,note,\n007,1,a\n008,2,,,,\n",
        '"id", "score", "note"\n"007", "1", "a"\n"008", "2", ""\n',
        "id,score,note\n007,1,a\n# second day\nid,score,note\n008,2,\n",
        "id,score,note\n-,-,\n007,1,a\n008,2,\nTotal,3,\n",
        "id,score,note\n007\0\0,1,a\n008,2,\0\0\n",
    ],
)
def test_read_delimited_returns_same_table_for_every_layout(table_reader, text):
    assert table_reader(text).table.to_pydict() == EXPECTED_COLUMNS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "é", "Šárka €5", "Ñ", "ÅÄÖ åäö"])
def test_read_delimited_detects_encoding(table_reader, encoding, name):
    text = "id;score\n" + "a;1\n" * 9000 + f"{name};2\n"
    assert table_reader(text.encode(encoding)).table["id"][-1].as_py() == name


def test_read_delimited_decompresses_gzip(table_reader):
    compressed = gzip.compress(b"id,score,note\n007,1,a\n008,2,\n")
    assert table_reader(compressed, "table.csv.gz").table.to_pydict() == EXPECTED_COLUMNS


def test_read_delimited_uses_header_option(table_reader):
    source_table = table_reader("007;1;a\n008;2;\n", header=["id", "score"])
    assert source_table.table.column_names == ["id", "score", "column_3"]
    assert source_table.table["id"].to_pylist() == EXPECTED_COLUMNS["id"]


def test_cell_error_reports_physical_line_number(table_reader):
    source_table = table_reader('Title\nid,score,note\n\n1,1,"two\nlines"\n,,\n2,high,\n')
    with pytest.raises(DrivescapeError, match="line 7, column 'score': 'high' is not a number"):
        source_table.parse_numbers("score")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        ("id,points\n1,2\n", "no header row with a score. It starts with: id,points"),
        ("id,score\n1,2\n2,3,5\n", "line 3: expected 2 cells, got 3"),
        ('id,score,note\n1,2,"open\n2,3,b\n', "line 2: a quoted field has no closing quote"),
        ('id,score,note\n1,2,"Main St\n2,3,b\n3,4,12"\n', "line 2.*spans several rows"),
        (b"id,score\n\x81\x8d\xff,2\n", "not text in UTF-8, UTF-16 or Windows-1252"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_delimited_raises_when_text_is_malformed(table_reader, content, message):
    with pytest.raises(DrivescapeError, match=message):
        table_reader(content)


def test_parse_numbers_accepts_decimal_commas_and_null_tokens(table_reader):
    numbers = table_reader("id;score\na;1,5\nb; 2,250 \nc;NA\nd;−3\n").parse_numbers("score")
    assert numbers.tolist() == pytest.approx([1.5, 2.25, float("nan"), -3], nan_ok=True)


@pytest.mark.parametrize(
    "cell", ["1,250.25", "1.250,25", "1\u00a0250,25", "1'250.25", "１２５０．２５"]
)
def test_parse_numbers_removes_unambiguous_thousands_separators(table_reader, cell):
    assert table_reader(f"```\nid;score\na;{cell}\n```\n").parse_numbers("score").tolist() == [
        1250.25
    ]


def test_parse_numbers_raises_when_comma_is_ambiguous(table_reader):
    source_table = table_reader("id;score\na;999\nb;1,250\n")
    with pytest.raises(DrivescapeError, match="decimal comma or a thousands separator"):
        source_table.parse_numbers("score")
    assert source_table.parse_numbers("score", below_1000=True).tolist() == [999, 1.25]


def test_read_delimited_logs_preamble_comments_and_footer(table_reader, caplog, tmp_path):
    table_reader("sep=,\n,,\nid,score,note\n\n007,1,a\nid,score,note\n")
    assert not caplog.messages
    table_reader("Scores\nid,score,note\n007,1,a\n# checked\n# twice\n008,2,\nTotal,3,\n")
    assert caplog.messages == [
        f"Excluded {description}: {tmp_path / 'table.csv'}."
        for description in (
            "1 line above the table",
            "2 comment lines starting with #",
            "1 row of totals below the table",
        )
    ]


def test_total_row_is_read_when_it_has_geometry(table_reader):
    assert len(table_reader('id,score,wkt\nTotal,1,"LINESTRING (1 2, 3 4)"\n').table) == 1


def test_read_delimited_restores_csv_field_size_limit(table_reader):
    note = "x" * 200_000
    source_table = table_reader(f"id,score,note\n1,2,{note}\n2,high\n")  # a short row forces `csv`
    assert (source_table.table["note"][0].as_py(), source_table.locate_row(1)) == (note, "line 3")
    assert csv.field_size_limit() < len(note)
