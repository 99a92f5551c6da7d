"""Fits labels to their videos, and counts every change."""

from collections import Counter
from dataclasses import replace

from whenabouts.data.rows import Row

CLIPPED_SPAN = "spans clipped to their video"
CLIPPED_CLICK = "clicks moved into their video"
EMPTY_SPAN = "spans that are inverted, empty or outside their video"


def repair(rows: list[Row]) -> tuple[list[Row], Counter[str]]:
    """Clips times to the video. An empty span is counted and left: training skips it, and a score counts a miss."""
    repairs: Counter[str] = Counter()
    repaired = []
    for row in rows:
        span = {"start": _within(row.start, row), "end": _within(row.end, row)}
        clip = {"glance": _within(row.glance, row), "glance_end": _within(row.glance_end, row)}
        fitted = replace(row, **span, **clip)  # type: ignore[arg-type]
        if has_empty_span(fitted):
            repairs[EMPTY_SPAN] += 1
        elif fitted.span != row.span:
            repairs[CLIPPED_SPAN] += 1
        if fitted.clip != row.clip:
            repairs[CLIPPED_CLICK] += 1
        repaired.append(fitted)
    return repaired, repairs


def has_empty_span(row: Row) -> bool:
    return row.span is not None and row.span[0] >= row.span[1]


def _within(seconds: float | None, row: Row) -> float | None:
    if seconds is None:
        return None
    return max(0.0, seconds if row.duration is None else min(seconds, row.duration))
