"""Records of any format to checked rows. Times are taken as given; `labels.repair` fits them to their video."""

import reprlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from whenabouts.core.errors import some_of
from whenabouts.core.progress import warn
from whenabouts.core.rows import Row
from whenabouts.labels.readers import columns, values
from whenabouts.labels.readers.source import Record

Value = TypeVar("Value")


def to_rows(records: list[Record]) -> list[Row]:
    records = [_with_native_names(record) for record in records]
    mark = values.decimal_mark(record.cells.get(column) for record in records for column in columns.TIMES)
    rows = [_row(record, number, mark) for number, record in enumerate(records)]
    _check_near_misses(records, rows)
    for record, row in zip(records, rows, strict=True):
        if problem := _contradiction(row):
            raise record.error(problem)
    _check_shared_ids(records, rows)
    return rows


def read_cell(record: Record, column: str, parse: Callable[[object], Value]) -> Value:
    cell = record.cells.get(column)
    try:
        return parse(cell)
    except ValueError as error:
        raise record.error(f"{column} {reprlib.repr(cell)} {error}") from error


def _with_native_names(record: Record) -> Record:
    columns.refuse_repeats(record.cells, f"{record.file}, {record.place}")
    return replace(record, cells={columns.native(header) or header: cell for header, cell in record.cells.items()})


def _row(record: Record, number: int, decimal_mark: str) -> Row:
    if missing := [column for column in columns.REQUIRED if column not in record.cells]:
        found = some_of([repr(header) for header in record.cells], most=12) or "none"
        raise record.error(f"there is no {' and no '.join(missing)} column (found: {found}). Add or rename one.")
    parse = partial(values.number, decimal_mark=decimal_mark)
    return Row(
        id=read_cell(record, "id", values.text) or str(number),
        video=_required_text(record, "video"),
        query=_required_text(record, "query"),
        **{column: read_cell(record, column, parse) for column in (*columns.TIMES, *columns.OF_PSEUDO_LABELS)},
    )


def _required_text(record: Record, column: str) -> str:
    if (text := read_cell(record, column, values.text)) is None:
        raise record.error(f"{column} is empty. Fill it in, or remove the row.")
    return text


def _contradiction(row: Row) -> str | None:
    if row.duration is not None and row.duration <= 0:
        return f"duration is {row.duration:g}. Give the video's length in seconds, or leave it empty."
    if row.start is not None and row.end is None:
        return "there is a start without an end. Give both; a single click goes under glance."
    if row.end is not None and row.start is None:
        return "there is an end without a start. Give both, or neither."
    if row.glance_end is not None and row.glance is None:
        return "there is a glance_end without a glance. Give the clip's beginning under glance."
    if row.clip is not None and row.clip[1] < row.clip[0]:
        return f"glance_end {row.glance_end:g} is before glance {row.glance:g}. Swap or correct them."
    return None


def _check_near_misses(records: list[Record], rows: list[Row]) -> None:
    """A header that resembles an absent column is an error where it leaves a row unlabelled, and else a warning."""
    ignored: dict[str, str] = {}
    for record, row in zip(records, rows, strict=True):
        for header, cell in record.cells.items():
            column = None if header in columns.NATIVE or cell in (None, "") else columns.resembled(header)
            if column is None or column in record.cells:
                continue
            if column in columns.LABELS and row.span is None and row.clip is None:
                raise record.error(
                    f"{header!r} is not a known column, so this row would have no label. Did you mean {column}? "
                    "Labels go under start, end, glance and glance_end, in seconds. Rename the column, or remove it."
                )
            ignored[header] = column
    for header, column in ignored.items():
        warn(f"{records[0].file}: the column {header!r} is ignored. If it means {column}, rename it.")


def _check_shared_ids(records: list[Record], rows: list[Row]) -> None:
    firsts: dict[str, tuple[Record, Row]] = {}
    for record, row in zip(records, rows, strict=True):
        first_record, first = firsts.setdefault(row.id, (record, row))
        if (row.video, row.query) != (first.video, first.query):
            differing = "video" if row.video != first.video else "query"
            raise record.error(
                f"id {row.id!r} is also the id of {first_record.place}, which has another {differing}. "
                "Rows share an id only as right answers to one query: give each query an id of its own."
            )
