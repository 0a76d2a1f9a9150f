"""Reads CSV and JSON Lines files, including the dialects that spreadsheets export."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from webmcp_runtime.load.errors import suggest_name
from webmcp_runtime.load.scenario.cells import Cell, CsvRow, normalize_column
from webmcp_runtime.load.scenario.model import Data
from webmcp_runtime.model.options import MIB
from webmcp_runtime.util.files import FileTooLargeError, read_limited_bytes

_MAX_FILE_BYTES = 32 * MIB
_HEADER_SEARCH_RECORDS = 30

type DataRow = dict[str, Any]


def read_text_file(path: Path, encoding: str = "utf-8-sig", advice: str = "Save it as UTF-8.") -> str:
    """Read a file of limited size, or raise ``ValueError``. ``advice`` follows a decoding error."""
    try:
        # Unlike bytes.decode, the wrapper also translates newlines.
        text = io.TextIOWrapper(io.BytesIO(read_limited_bytes(path, _MAX_FILE_BYTES)), encoding).read()
    except FileTooLargeError as error:
        raise ValueError(f"{path} cannot be read: {error}. Use a smaller file.") from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}.") from None
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Use one such as 'cp1252' or 'utf-16'.") from None
    except UnicodeError:
        text = None
    # UTF-16 without a byte order mark decodes as UTF-8, with NUL characters.
    if text is None or "\0" in text:
        raise ValueError(f"{path} is not {encoding.removesuffix('-sig').upper()} text. {advice}")
    return text


def read_rows(data: Data, base_directory: Path, columns: Collection[str]) -> list[DataRow]:
    """Read a data file. Raise ``ValueError`` if it is malformed, is empty or lacks one of ``columns``."""
    path = base_directory / data.file
    advice = "Save it as UTF-8 CSV or JSON Lines, or set the data's encoding, such as 'cp1252' or 'utf-16'."
    parse = _parse_json_lines if path.suffix.lower() in (".jsonl", ".ndjson", ".json") else _parse_csv
    rows = parse(read_text_file(path, data.encoding, advice), path.name, columns, data.decimal)
    if not rows:
        raise ValueError(f"{path.name} has no rows. Add at least one.")
    return rows


def _parse_json_lines(
    text: str, filename: str, columns: Collection[str], decimal: str | None
) -> list[DataRow]:
    rows = []
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        location = f"{filename}, line {line_number}"
        try:
            row = msgspec.json.decode(line, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{location}: {error}. Each line must be one JSON object.") from None
        for column in columns:
            if (key := column.partition(".")[0]) not in row:
                raise ValueError(f"{location} has no key {key!r}. {suggest_name(key, row)}")
        # Exports often quote numbers, so strings are coerced like CSV cells.
        strings = {key: value for key, value in row.items() if isinstance(value, str)}
        rows.append(row | {key: Cell.from_text(value, location, decimal) for key, value in strings.items()})
    return rows


def _parse_csv(text: str, filename: str, columns: Collection[str], decimal: str | None) -> list[DataRow]:
    delimiter, header_index = _detect_layout(text, columns)
    records = _parse_records(text, delimiter, filename)[header_index:]
    if not records:
        return []
    (line_number, header), *body = records
    keys = [normalize_column(title) for title in header]
    if missing := [column for column in columns if not _has_column(keys, column)]:
        names = ", ".join(map(repr, missing))
        raise ValueError(f"{filename} has no column {names}. {suggest_name(missing[0], header)}")
    if duplicates := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise ValueError(f"{filename}, line {line_number} has two columns {duplicates[0]!r}. Rename one.")
    rows: list[DataRow] = []
    width = max(position for position, key in enumerate(keys, 1) if key)
    for line_number, cells in body:
        if cells == header:
            continue
        location = f"{filename}, line {line_number}"
        if any(cells[width:]):
            raise ValueError(f"{location} has more cells than the header. Quote cells with {delimiter!r}.")
        if line_number == body[-1][0] and re.fullmatch(r"(grand )?totals?:?", cells[0], re.IGNORECASE):
            raise ValueError(f"{location} looks like a totals row. Delete it, or move it up if it is data.")
        if len(cells) == 1 < width:
            raise ValueError(f"{location} has only the cell {cells[0]!r}, expected {width} cells.")
        padded = (_create_cell(cell, location, decimal, delimiter) for cell in cells + [""] * width)
        rows.append(CsvRow({title: cell for title, cell in zip(header, padded, strict=False) if title}))
    return rows


def _create_cell(text: str, location: str, decimal: str | None, delimiter: str) -> Cell:
    # In a comma-delimited file, the decimal separator is almost always a point.
    if decimal is None and delimiter == "," and "," not in text:
        decimal = "."
    # Exports write ="007" so that a spreadsheet keeps the leading zeros.
    return Cell.from_text(text[2:-1] if re.fullmatch(r'="[^"]*"', text) else text, location, decimal)


def _detect_layout(text: str, columns: Collection[str]) -> tuple[str, int]:
    """Return the delimiter and the header's index: the first record with ``columns``, or of typical width."""
    best_score, layout = (0, False), (",", 0)
    for delimiter in ",;\t|":
        records = _parse_records(text[:65_536], delimiter, None)[:_HEADER_SEARCH_RECORDS]
        width_counts = Counter(len(cells) for _, cells in records)
        for index, (_, cells) in enumerate(records):
            keys = [normalize_column(cell) for cell in cells]
            is_typical = width_counts[len(cells)] * 2 >= len(records) - index and sum(map(bool, keys)) > 1
            match_count = sum(_has_column(keys, column) for column in columns)
            score = match_count, is_typical and not cells[0].startswith("#")
            if score > best_score and (match_count or not columns or not index):
                best_score, layout = score, (delimiter, index)
    return layout


def _has_column(keys: list[str], column: str) -> bool:
    return normalize_column(column) in keys or normalize_column(column.partition(".")[0]) in keys


def _parse_records(text: str, delimiter: str, filename: str | None) -> list[tuple[int, list[str]]]:
    """Return each non-empty record with its line number. Without ``filename``, stop at an error."""
    is_strict = filename is not None
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=is_strict)
    records, line_number = [], 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                records.append((line_number, cells))
            line_number = reader.line_num + 1
    except csv.Error as error:
        if is_strict:
            raise ValueError(f"{filename}, line {line_number}: {error}. Check its quotation marks.") from None
    return records
