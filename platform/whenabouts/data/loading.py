"""A label file to checked rows that fit their videos."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

from whenabouts.data.plausibility import check_durations, check_units
from whenabouts.data.readers import read_records
from whenabouts.data.readers.durations import with_listed_durations
from whenabouts.data.readers.native import to_rows
from whenabouts.data.readers.source import Hints
from whenabouts.data.repair import clipped, repair
from whenabouts.data.rows import Row
from whenabouts.progress import warn
from whenabouts.storage import Location, PathLike


@dataclass(frozen=True)
class Labels:
    file: Location
    given: list[Row]
    """With their durations, and every time as the file has it."""
    rows: list[Row]
    """Fitted to their videos."""
    repairs: Counter[str]

    @property
    def content(self) -> list[tuple[object, ...]]:
        """What a run's fingerprint is made of."""
        return fingerprinted(list(map(clipped, self.given)))


def fingerprinted(rows: list[Row]) -> list[tuple[object, ...]]:
    """Stored runs compare their fingerprints, so these keep to the nine columns of format 1."""
    return [astuple(row)[:9] for row in rows]


def load_labels(
    path: PathLike,
    hints: Hints | None = None,
    durations: Sequence[PathLike] = (),
    with_video_durations: Callable[[list[Row]], list[Row]] = list,
) -> Labels:
    """Durations come from the file, then from the tables in `durations`, then from `with_video_durations`."""
    file = Location.of(path)
    rows = with_listed_durations(to_rows(read_records(file, hints)), durations)
    check_durations(rows, file)
    rows = with_video_durations(rows)
    check_units(rows, file)
    if count := sum(row.is_pseudo_label and row.pseudo_start is not None for row in rows):
        warn(
            f"{file}: {count} spans are pseudo-labels that nobody has changed or accepted, and are taken as exact. "
            "To use only the reviewed ones, give the file as data.spans."
        )
    return Labels(file, rows, *repair(rows))
