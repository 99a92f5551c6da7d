"""Tables of video lengths, for label files that give none."""

from collections.abc import Sequence
from dataclasses import replace

from whenabouts.core.errors import InputError, some_of
from whenabouts.core.rows import Row
from whenabouts.io.location import PathLike
from whenabouts.labels.readers import delimited, values
from whenabouts.labels.readers.native import read_cell
from whenabouts.labels.readers.source import Source

_LAYOUTS = (("video", "duration"), ("id", "length"), ("id", "duration"), ("video", "length"))


def with_listed_durations(rows: list[Row], tables: Sequence[PathLike]) -> list[Row]:
    """Fills in each duration that a row lacks. Charades' own CSV files serve as they are."""
    listed = {video: seconds for table in tables for video, seconds in _read(Source.of(table)).items()}
    if tables and (missing := sorted({row.video for row in rows if row.duration is None} - listed.keys())):
        raise InputError(f"{', '.join(map(str, tables))}: there is no duration for video {some_of(missing)}.")
    return [replace(row, duration=listed.get(row.video)) if row.duration is None else row for row in rows]


def _read(source: Source) -> dict[str, float]:
    listed = {}
    for typed in delimited.records(source):
        record = replace(typed, cells={name.strip().lower(): cell for name, cell in typed.cells.items()})
        layout = next((pair for pair in _LAYOUTS if set(pair) <= record.cells.keys()), None)
        if layout is None:
            raise record.error("a table of durations has the columns video and duration, or id and length.")
        video, seconds = read_cell(record, layout[0], values.text), read_cell(record, layout[1], values.number)
        if seconds is not None and seconds <= 0:
            raise record.error(f"{layout[1]} is {seconds:g}. Give the video's length in seconds.")
        if video and seconds:
            listed[video] = seconds
    return listed
