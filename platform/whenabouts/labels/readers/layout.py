"""Which of a table's headers is read as which of our columns. Where two could be, the user is asked."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from whenabouts.core.errors import InputError, some_of
from whenabouts.labels.readers import columns, values
from whenabouts.labels.readers.columns import LENGTH, SPAN, VAGUE, Meaning
from whenabouts.labels.readers.source import Record, Source

HOW_TO_NAME = "--column {column}=HEADER, or data.columns.{column}=HEADER"
OF_MOMENTS = ("start", "end", "glance", SPAN)
SAID_OTHERWISE = {"start": {SPAN}, "end": {SPAN, LENGTH}, SPAN: {"start"}}


@dataclass(frozen=True)
class Layout:
    column_of: dict[str, str]
    """For each header that is read."""
    guessed: list[str]
    """The headers that are neither ours nor named by the user."""

    @classmethod
    def of(cls, source: Source, records: list[Record]) -> Self:
        cells: dict[str, list[object]] = {}
        for record in records:
            for header, cell in record.cells.items():
                cells.setdefault(header, []).append(cell)
        column_of = _named(source, list(cells))
        named = set(column_of.values())
        free = {header: meaning for header in cells if header not in column_of and (meaning := columns.meaning(header))}
        column_of |= {h: m.column for h, m in free.items() if columns.native(h) and m.column not in named}
        is_ours = not source.hints.columns and set(columns.REQUIRED) <= set(column_of.values())

        rivals: dict[str, dict[str, tuple[bool, int]]] = defaultdict(dict)
        for header, meaning in free.items():
            first = next((cell for cell in cells[header] if not values.is_empty(cell)), None)
            if first is not None and (fit := _column_for(meaning, first)) and not (fit == "id" and is_ours):
                rivals[fit][header] = (meaning.unit == "frames", meaning.rank)
        if "duration" not in named and (False, 0) in rivals["duration"].values():
            # The video's length is said outright, so a bare "duration" may be the moment's.
            column_of = {header: column for header, column in column_of.items() if column != "duration"}

        guessed = []
        for column in ("id", *columns.REQUIRED, "duration", "fps", "frames", "split", "start", "end", SPAN, "glance"):
            if column not in column_of.values() and (header := _surest(source, column, rivals[column], column_of)):
                has_only_an_end = "end" in column_of.values() and "start" not in column_of.values()
                column_of[header] = "start" if column == "glance" and has_only_an_end else column
                guessed.append(header)
        return cls(column_of, guessed)

    def header_of(self, column: str) -> str | None:
        return next((header for header, each in self.column_of.items() if each == column), None)

    @property
    def is_native(self) -> bool:
        """Whether the table has our own names for the video, the sentence and the span."""
        main = ("video", "query", "start", "end", SPAN, LENGTH)
        return all(columns.native(header) == column for header, column in self.column_of.items() if column in main)


def _named(source: Source, headers: list[str]) -> dict[str, str]:
    """A file that has our name for a column needs no other, so one setting serves files of both kinds."""
    column_of: dict[str, str] = {}
    for column, name in source.hints.columns.items():
        found = [name] if name in headers else [h for h in headers if columns.spelling(h) == columns.spelling(name)]
        if (
            not found
            and column not in map(columns.native, headers)
            and (source.hints.needs_times or column in columns.REQUIRED)
        ):
            raise InputError(f"{source.name} has no column {name!r} to read as {column}. It has {listing(headers)}.")
        if found and found[0] in column_of:
            raise InputError(f"{name!r} is named as both {column_of[found[0]]} and {column}.")
        column_of |= dict.fromkeys(found[:1], column)
    return column_of


def _column_for(meaning: Meaning, cell: object) -> str | None:
    """By a header's first cell: `time` may hold a span, `from` a name, and `timestamp` the day of typing."""
    if meaning.column in ("glance", SPAN) and values.pairs(cell):
        return SPAN
    if meaning.column in ("start", "end", "glance", "duration", "fps", "frames"):
        is_mistyped = meaning.column in OF_MOMENTS and meaning.rank != VAGUE and str(cell).strip()[0].isdigit()
        return meaning.column if values.is_time(cell) or is_mistyped else None
    return None if meaning.column == SPAN or isinstance(cell, bool | list | dict) else meaning.column


def _surest(source: Source, column: str, rivals: dict[str, tuple[bool, int]], column_of: dict[str, str]) -> str | None:
    taken = set(column_of.values())
    if taken & SAID_OTHERWISE.get(column, set()):
        return None
    if column == "glance" and taken & {"start", SPAN}:  # Beside a span, a bare "time" could be anything.
        rivals = {header: rank for header, rank in rivals.items() if rank[1] != VAGUE}
    best = [header for header, rank in rivals.items() if rank == min(rivals.values())]
    if len(best) > 1 and column in (*columns.REQUIRED, *OF_MOMENTS):
        raise InputError(
            f"{source.name}: {column} could be {' or '.join(map(repr, best))}. "
            f"Name it with {HOW_TO_NAME.format(column=column)}."
        )
    return best[0] if len(best) == 1 else None


def listing(headers: list[str]) -> str:
    return some_of([repr(header) for header in headers], most=12) or "none"
