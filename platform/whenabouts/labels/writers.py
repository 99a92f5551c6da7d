"""Rows to label files that `read_rows` reads back unchanged."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import PurePath

import pyarrow as pa
import pyarrow.parquet as pq

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Row
from whenabouts.io.location import Location, PathLike
from whenabouts.io.spreadsheet import csv_bytes

Records = list[dict[str, object]]
_SCHEMA = pa.schema((field.name, pa.string() if field.type is str else pa.float64()) for field in fields(Row))


def write_rows(rows: Iterable[Row], path: PathLike | Location) -> None:
    location = Location.of(path)
    location.write_bytes(encode_rows(rows, location))


def encode_rows(rows: Iterable[Row], file: Location, blanks: Sequence[str] = ()) -> bytes:
    """Rows as JSONL, CSV or Parquet, by the extension of `file`.

    JSONL leaves out what a row lacks, but for the columns in `blanks`, which are there to be filled in.
    """
    encode = _ENCODERS.get(PurePath(file.name).suffix.lower())
    if encode is None:
        raise InputError(f"Cannot tell which format to write to {file}. End its name in {', '.join(_ENCODERS)}.")
    records = [{name: getattr(row, name) for name in _SCHEMA.names} for row in rows]
    return encode([{k: v for k, v in each.items() if v is not None or k in blanks} for each in records])


def _columns(records: Records) -> list[str]:
    """Only pseudo-labels have the `pseudo_` columns."""
    return [name for name in _SCHEMA.names if not name.startswith("pseudo_") or any(name in each for each in records)]


def _jsonl(records: Records) -> bytes:
    return "".join(json.dumps(record, ensure_ascii=False, allow_nan=False) + "\n" for record in records).encode()


def _csv(records: Records) -> bytes:
    return csv_bytes(_columns(records), records)


def _parquet(records: Records) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(records, schema=_SCHEMA).select(_columns(records)), buffer)
    return bytes(buffer.getvalue())


_ENCODERS: dict[str, Callable[[Records], bytes]] = {".jsonl": _jsonl, ".csv": _csv, ".parquet": _parquet}
