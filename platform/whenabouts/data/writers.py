"""Rows to label files that `read_rows` reads back unchanged."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, fields
from pathlib import PurePath

import pyarrow as pa
import pyarrow.parquet as pq

from whenabouts.data.rows import Row
from whenabouts.data.spreadsheet import csv_bytes
from whenabouts.errors import InputError
from whenabouts.storage import Location, PathLike

_SCHEMA = pa.schema((field.name, pa.string() if field.type is str else pa.float64()) for field in fields(Row))


def write_rows(rows: Iterable[Row], path: PathLike | Location) -> None:
    """Writes JSONL, CSV or Parquet, as the extension says. Readers see the old file or the new one, never a part."""
    location = Location.of(path)
    encode = _ENCODERS.get(PurePath(location.name).suffix.lower())
    if encode is None:
        raise InputError(f"Cannot tell which format to write to {location}. End its name in {', '.join(_ENCODERS)}.")
    location.write_bytes(encode(pa.Table.from_pylist([asdict(row) for row in rows], schema=_SCHEMA)))


def _jsonl(table: pa.Table) -> bytes:
    records = ({name: cell for name, cell in record.items() if cell is not None} for record in table.to_pylist())
    return "".join(json.dumps(record, ensure_ascii=False, allow_nan=False) + "\n" for record in records).encode()


def _csv(table: pa.Table) -> bytes:
    return csv_bytes(table.column_names, table.to_pylist())


def _parquet(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer)
    return bytes(buffer.getvalue())


_ENCODERS: dict[str, Callable[[pa.Table], bytes]] = {".jsonl": _jsonl, ".csv": _csv, ".parquet": _parquet}
