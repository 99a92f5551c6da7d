"""Label files to rows. A new format is one module that fits `Format`, and an entry in `FORMATS`."""

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Row
from whenabouts.io.location import Location, PathLike
from whenabouts.labels.readers import (
    captions,
    charades,
    delimited,
    elan,
    jsonl,
    label_studio,
    listed,
    parquet,
    qvhighlights,
    via,
)
from whenabouts.labels.readers.native import to_rows
from whenabouts.labels.readers.source import Format, Hints, Record, Source

# The first to recognise a file reads it.
FORMATS: tuple[Format, ...] = (
    parquet,
    elan,
    via,
    label_studio,
    captions,
    listed,
    qvhighlights,
    jsonl,
    charades,
    delimited,
)


def read_rows(path: PathLike | Location, *, fps: float | None = None) -> list[Row]:
    """The checked rows of a label file of any supported format, in the file's order, with its times unrepaired.

    `fps` is the frame rate of the labelling set-up, which Label Studio's timeline labels need and do not give.
    """
    return to_rows(read_records(path, Hints(fps)))


def read_records(path: PathLike | Location, hints: Hints | None = None) -> list[Record]:
    source = Source.of(path, hints)
    reader = next(reader for reader in FORMATS if reader.recognises(source))
    records = list(reader.records(source))
    if not records:
        raise InputError(f"{source.name} has no rows. Check the path, and that the file was written whole.")
    return records
