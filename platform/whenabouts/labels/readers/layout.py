"""Which of a table's headers is read as which of our columns. Where two could be, the user is asked."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from whenabouts.core.errors import InputError, some_of
from whenabouts.labels.plausibility import is_length_of_span
from whenabouts.labels.readers import columns, values
from whenabouts.labels.readers.columns import BARE_DURATION, LENGTH, SPAN, VAGUE, Meaning
from whenabouts.labels.readers.source import Record, Source

HOW_TO_NAME = "--column {column}=HEADER, or data.columns.{column}=HEADER"
OF_MOMENTS = ("start", "end", SPAN, "glance")
SAMPLED_CELLS = 5
SAID_OTHERWISE = {"start": {SPAN}, "end": {SPAN, LENGTH}, SPAN: {"start"}}


@dataclass(frozen=True)
class Layout:
    column_of: dict[str, str]
    """For each header that is read."""
    guessed: list[str]
    """The headers that are neither ours nor named by the user."""

    is_native: bool
    """Whether the table is of our own kind. Another tool's is read by that kind's customs."""

    @classmethod
    def of(cls, source: Source, records: list[Record]) -> Self:
        firsts: dict[str, list[object]] = {}
        for record in records:
            for header, cell in record.cells.items():
                if len(cells := firsts.setdefault(header, [])) < SAMPLED_CELLS and not values.is_empty(cell):
                    cells.append(cell)
        column_of = _named(source, list(firsts))
        named = set(column_of.values())
        free = {h: meaning for h in firsts if h not in column_of and (meaning := columns.meaning(h))}
        column_of |= {
            h: meaning.column for h, meaning in free.items() if columns.native(h) and meaning.column not in named
        }
        rivals: dict[str, dict[str, tuple[bool, int]]] = defaultdict(dict)
        for header, meaning in free.items():
            if fit := next(filter(None, (_column_for(meaning, cell) for cell in firsts[header])), None):
                rivals[fit][header] = (meaning.unit == "frames", meaning.rank)

        ours = {column for header, column in column_of.items() if columns.native(header) == column}
        is_native = ours >= set(columns.REQUIRED) and not (
            records[0].may_recur or named & {"start", "end", SPAN, LENGTH}
        )
        is_video_length_said = any(rank < BARE_DURATION for _, rank in rivals["duration"].values())
        if "duration" in ours and is_video_length_said and (not is_native or _has_span_lengths(records, column_of)):
            column_of, is_native = {h: column for h, column in column_of.items() if column != "duration"}, False

        wanted = [*columns.REQUIRED, "duration", "fps", "frames", "split", *OF_MOMENTS]
        if not is_native:
            wanted.append("id")
        elif ours & set(OF_MOMENTS):  # It has labels under our names, so no other column is taken for one.
            wanted = ["duration", "fps", "split", *(["start", "end"] if ours & {"start", "end"} else [])]
            wanted += ["glance"] * ("end" in ours and "start" not in ours)
        guessed = []
        for column in wanted:
            if column not in column_of.values() and (best := _surest(source, column, rivals[column], column_of)):
                has_only_an_end = "end" in column_of.values() and "start" not in column_of.values()
                column_of[best] = "start" if column == "glance" and has_only_an_end else column
                guessed.append(best)
        return cls(column_of, guessed, is_native and not {column_of[h] for h in guessed} & {"start", "end", SPAN})

    def header_of(self, column: str) -> str | None:
        return next((header for header, each in self.column_of.items() if each == column), None)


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


def _has_span_lengths(records: list[Record], column_of: dict[str, str]) -> bool:
    """Whether `duration` is that of the moment, in the first row that tells."""
    headers = {column: header for header, column in column_of.items()}
    for record in records:
        cells = [record.cells.get(headers.get(column, "")) for column in ("duration", "start", "end")]
        with suppress(ValueError):
            if all(times := [values.number(cell, values.decimal_mark(cells)) or 0.0 for cell in cells]):
                return is_length_of_span(*times)
    return False


def _column_for(meaning: Meaning, cell: object) -> str | None:
    """By one of a header's cells: `time` may hold a span, `from` a name, and `timestamp` the day of typing."""
    if meaning.column in ("glance", SPAN) and values.pairs(cell):
        return SPAN
    if meaning.column in ("start", "end", "glance", "duration", "frames"):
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
    if (
        len(best) > 1 and len({columns.without_unit(header) for header in best}) == 1
    ):  # One time, written in several ways.
        return best[0]
    if len(best) > 1 and column in (*columns.REQUIRED, *OF_MOMENTS):
        raise InputError(
            f"{source.name}: {column} could be {' or '.join(map(repr, best))}. "
            f"Name it with {HOW_TO_NAME.format(column=column)}."
        )
    return best[0] if len(best) == 1 else None


def listing(headers: list[str]) -> str:
    return some_of([repr(header) for header in headers], most=12) or "none"
