"""CSV and its kin, as spreadsheets save them and as people type them."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from pyarrow import csv

from whenabouts.data.readers import columns
from whenabouts.data.readers.source import Record, Source
from whenabouts.data.spreadsheet import unprotect
from whenabouts.errors import InputError

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20  # Titles and notes may come first.

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_LINE_END = re.compile(r"\r\n?|\n")


def recognises(source: Source) -> bool:
    """Any text may be a table, so this format is tried last."""
    return True


def records(source: Source) -> Iterator[Record]:
    if not source.text.strip():
        return
    line, offset, delimiter = _find_header(source)
    body = _tidy_quotes(source, offset, delimiter)
    header, *rows = _split(body, delimiter)
    columns.refuse_repeats(header, f"{source.name}, line {line}")
    line += _lines_in(header)
    for cells in rows:
        named = {name: unprotect(cell) for name, cell in zip(header, cells, strict=False)}
        record = Record(source.name, f"line {line}", dict.fromkeys(header) | named)
        line += _lines_in(cells)
        if cells == header or not "".join(cells).strip():  # Files that were joined repeat their header.
            continue
        if len(cells) > len(header):
            raise record.error(
                f"there are {len(cells)} cells under a header of {len(header)}. "
                f"Put double quotes round each sentence or number that holds {delimiter!r}."
            )
        yield record


def _find_header(source: Source) -> tuple[int, int, str]:
    """The line number, offset and delimiter of the early line that names the most native columns."""
    lines = islice(_LINE.finditer(source.text), HEADER_WITHIN_LINES)
    known = {
        (number, line.start(), delimiter): len({columns.native(cell) for cell in line[1].split(delimiter)} - {None})
        for number, line in enumerate(lines, start=1)
        for delimiter in DELIMITERS
    }
    best = max(known, key=known.__getitem__)
    if not known[best]:
        raise InputError(
            f"{source.name} has no header that names the columns video and query. "
            f"Give JSONL, Parquet, or CSV that starts like this: {','.join(columns.NATIVE[:6])}"
        )
    return best


def _tidy_quotes(source: Source, offset: int, delimiter: str) -> str:
    """The text from `offset` on, without spaces round quoted cells.

    PyArrow lets a quote that is never closed swallow the rows after it, so that is refused here.
    """
    edge = rf"[{re.escape(delimiter)}\r\n]"
    quoted = re.compile(rf'(?:^|(?<={edge})) *(?P<opened>"(?:[^"]|"")*+)(?P<closed>" *(?={edge}|$))?')

    def tidy(cell: re.Match[str]) -> str:
        if not cell["closed"]:
            line = _lines_in([source.text[: offset + cell.start()]])
            raise InputError(
                f"{source.name}, line {line}: a cell opens with a double quote and does not end with one. "
                'Quote the whole cell, and write a quote inside it as "".'
            )
        return f'{cell["opened"]}"'

    return quoted.sub(tidy, source.text[offset:])


def _split(text: str, delimiter: str) -> list[list[str]]:
    """Every row's cells as text, since guessing types would ruin ids such as 00607."""
    ragged: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    content = f"{text}\n".encode()
    table = csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(autogenerate_column_names=True, use_threads=False, block_size=len(content) + 1),
        csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        csv.ConvertOptions(default_column_type=pa.string()),
    )
    regular = iter(table.to_pylist())
    return [
        _split(ragged[index], delimiter)[0] if index in ragged else list(next(regular).values())
        for index in range(len(table) + len(ragged))
    ]


def _lines_in(cells: list[str]) -> int:
    return 1 + len(_LINE_END.findall(" ".join(cells)))
