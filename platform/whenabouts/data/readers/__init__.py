"""Label files to rows. A new format is one module that fits `Format`, and an entry in `FORMATS`."""

from whenabouts.data.readers import captions, charades, delimited, jsonl, parquet
from whenabouts.data.readers.native import to_rows
from whenabouts.data.readers.source import Format, Record, Source
from whenabouts.data.rows import Row
from whenabouts.errors import InputError
from whenabouts.storage import Location, PathLike

# The first to recognise a file reads it.
FORMATS: tuple[Format, ...] = (parquet, captions, jsonl, charades, delimited)


def read_rows(path: PathLike | Location) -> list[Row]:
    """The checked rows of a label file, in the file's order, with times as it gives them."""
    return to_rows(read_records(path))


def read_records(path: PathLike | Location) -> list[Record]:
    source = Source.of(path)
    reader = next(reader for reader in FORMATS if reader.recognises(source))
    records = list(reader.records(source))
    if not records:
        raise InputError(f"{source.name} has no rows. Check the path, and that the file was written whole.")
    return records
