"""The native label row. Times are seconds."""

from dataclasses import dataclass

VIDEO_EXTENSIONS = ("mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "wmv", "flv", "mts", "ts", "ogv", "3gp")


@dataclass(frozen=True, slots=True)
class Row:
    """A sentence about a video, with an exact span, a click, a clip or no label at all."""

    id: str
    video: str
    query: str
    duration: float | None = None
    start: float | None = None
    end: float | None = None
    glance: float | None = None
    glance_end: float | None = None
    confidence: float | None = None

    @property
    def span(self) -> tuple[float, float] | None:
        return None if self.start is None or self.end is None else (self.start, self.end)

    @property
    def clip(self) -> tuple[float, float] | None:
        """The stretch known to lie inside the moment. A click is a clip of no length."""
        if self.glance is None:
            return None
        return (self.glance, self.glance if self.glance_end is None else self.glance_end)


@dataclass(frozen=True, slots=True)
class Prediction:
    """Ranked answers to one query, as (start, end, score), best first."""

    id: str
    video: str
    query: str
    spans: tuple[tuple[float, float, float], ...]


def by_query(rows: list[Row]) -> list[list[Row]]:
    """Rows that share an id are several right answers to one query."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.id, []).append(row)
    return list(groups.values())
