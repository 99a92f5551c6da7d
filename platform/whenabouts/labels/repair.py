"""Fits labels to their videos, and counts every change."""

from collections import Counter
from dataclasses import replace

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Row

CLIPPED_SPAN = "spans clipped to their video"
CLIPPED_CLICK = "clicks moved into their video"
EMPTY_SPAN = "spans that are inverted, empty or outside their video"
PLACEHOLDER = "spans of no length beside a click, which are read as that click alone"


def repair(rows: list[Row]) -> tuple[list[Row], Counter[str]]:
    """Clips times to the video. An empty span is counted and left: training skips it, and a score counts a miss."""
    repairs: Counter[str] = Counter()
    repaired = []
    for row in rows:
        fitted = clipped(row)
        if row.span and row.clip and (row.span[0] == row.span[1] or max(row.span) <= 0):
            fitted = replace(fitted, start=None, end=None)
            repairs[PLACEHOLDER] += 1
        elif has_empty_span(fitted):
            repairs[EMPTY_SPAN] += 1
        elif fitted.span != row.span:
            repairs[CLIPPED_SPAN] += 1
        if fitted.clip != row.clip:
            repairs[CLIPPED_CLICK] += 1
        repaired.append(fitted)
    return repaired, repairs


def clipped(row: Row) -> Row:
    times = {column: _within(getattr(row, column), row) for column in ("start", "end", "glance", "glance_end")}
    is_within = all(time == getattr(row, column) for column, time in times.items())
    return row if is_within else replace(row, **times)  # type: ignore[arg-type]


def has_empty_span(row: Row) -> bool:
    return row.span is not None and row.span[0] >= row.span[1]


def _within(seconds: float | None, row: Row) -> float | None:
    if seconds is None:
        return None
    return max(0.0, seconds if row.duration is None else min(seconds, row.duration))


def with_spans(rows: list[Row], filled: list[Row], file: object) -> list[Row]:
    """Gives each filled-in span to a row of its id, by choice one without a span. Empty rows change nothing."""
    rows = list(rows)
    places: dict[tuple[str, str], list[int]] = {}
    for place, row in enumerate(rows):
        places.setdefault((row.id, row.video), []).append(place)
    for given in (row for row in filled if row.span):
        if (given.id, given.video) not in places:
            raise InputError(f"{file}: data.train has no row with id {given.id!r} about video {given.video}.")
        place = min(  # Of several occurrences, the click says which one was filled in.
            places[given.id, given.video],
            key=lambda place: (given.glance is not None and rows[place].glance != given.glance, bool(rows[place].span)),
        )
        rows[place] = clipped(replace(rows[place], start=given.start, end=given.end))
        if has_empty_span(rows[place]):
            raise InputError(f"{file}: the span of id {given.id!r} is inverted, empty or outside its video.")
    return rows
