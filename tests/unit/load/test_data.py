"""Reading of CSV and JSON Lines files, and coercion of their cells to a schema's types."""

import pytest

from webmcp_runtime.load import Data
from webmcp_runtime.load.scenario.cells import coerce_cells
from webmcp_runtime.load.scenario.data import read_rows
from webmcp_runtime.load.scenario.templates import render_template

SCHEMA = {"properties": {"id": {"type": "string"}, "unit_price": {"type": "number"}}}
INPUT_TEMPLATE = {"id": "${row.id}", "unit_price": "${row.unit_price}"}


def read_inputs(directory, content, filename="rows.csv", **options):
    """Write `content` to a data file, and return the tool input for each of its rows."""
    (directory / filename).write_bytes(content.encode() if isinstance(content, str) else content)
    rows = read_rows(Data(file=filename, **options), directory, ["id", "unit_price"])
    return [coerce_cells(render_template(INPUT_TEMPLATE, {"row": row}), SCHEMA, SCHEMA) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        "id,unit_price\n007,1234.5\n",
        "\ufeffid,unit_price\r\n007,1234.5\r\n,\r\n",
        "id,unit_price\r007,1234.5",
        "sep=;\nid;unit_price\n007;1.234,50\n",
        "Price list,,\n\nID, Unit Price ,\n 007 , 1234.5,\n",
        'unit_price\tid\n"1,234.50"\t"=""007"""\n',
    ],
)
def test_csv_in_spreadsheet_dialect_is_parsed(tmp_path, content):
    assert read_inputs(tmp_path, content) == [{"id": "007", "unit_price": 1234.5}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;unit_price\n1;1.234\n", "line 2: '1.234' is an ambiguous number"),
        ("id,unit_price\n1,cheap\n", "line 2: 'cheap' is not a number"),
        ("id,unit_price\n1,2,5\n", "line 2 has more cells"),
        ("id,unit_prise\n1,2\n", "Did you mean 'unit_prise'"),
        ("id,unit_price,ID\n1,2,3\n", "two columns"),
        ("id,unit_price\n1,2\nTotal,2\n", "line 3 looks like a totals row"),
        ('id,unit_price\n"1,2\n3,4\n', "line 2: .* quotation marks"),
        ("id,unit_price\n", "no rows"),
        ("id,unit_price\né,1".encode("cp1252"), "set the data's encoding"),
    ],
)
def test_csv_with_invalid_content_raises_with_location(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_inputs(tmp_path, content)


def test_csv_with_decimal_and_encoding_options_uses_them(tmp_path):
    content = "id;unit_price\né;1.234\nb;\n".encode("utf-16")
    rows = read_inputs(tmp_path, content, decimal=",", encoding="utf-16")
    assert rows == [{"id": "é", "unit_price": 1234}, {"id": "b"}]


def test_json_lines_preserve_types_and_report_invalid_line(tmp_path):
    line = '{"id": "007", "unit_price": 2}\r\n\n'
    assert read_inputs(tmp_path, line, "rows.jsonl") == [{"id": "007", "unit_price": 2}]
    assert read_inputs(tmp_path, line.replace("2", '"2.5"'), "rows.jsonl") == [
        {"id": "007", "unit_price": 2.5}
    ]
    with pytest.raises(ValueError, match="line 3"):
        read_inputs(tmp_path, line + "[1]", "rows.jsonl")


@pytest.mark.parametrize(
    ("encoding", "size", "message"), [("unknown", 1, "Unknown encoding"), ("utf-8", 32 * 2**20 + 1, "32 MiB")]
)
def test_data_file_with_unknown_encoding_or_excessive_size_raises(tmp_path, encoding, size, message):
    with pytest.raises(ValueError, match=message):
        read_inputs(tmp_path, b"x" * size, encoding=encoding)
