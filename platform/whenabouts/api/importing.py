"""Any supported label file to native rows."""

from collections.abc import Sequence

from whenabouts.data.readers import read_records
from whenabouts.data.readers.durations import with_listed_durations
from whenabouts.data.readers.native import to_rows
from whenabouts.data.readers.source import Hints
from whenabouts.data.repair import repair
from whenabouts.data.rows import Row
from whenabouts.data.writers import write_rows
from whenabouts.errors import InputError
from whenabouts.progress import log
from whenabouts.storage import Location, PathLike


def import_labels(
    file: PathLike,
    out: PathLike,
    *,
    durations: Sequence[PathLike] = (),
    fps: float | None = None,
    fields: Sequence[str] = (),
    glances: bool = False,
) -> list[Row]:
    """Writes any supported label file as native rows, with its times unrepaired, and returns them.

    `durations` are CSV files of video lengths. `fps` is the frame rate of a Label Studio timeline. `fields` names the
    ELAN tiers or VIA attributes that hold the sentences. With `glances`, ELAN's intervals are clips and not spans.
    """
    if Location.of(file) == Location.of(out):
        raise InputError(f"--out would replace {Location.of(file)}. Choose another name.")
    rows = with_listed_durations(to_rows(read_records(file, Hints(fps, tuple(fields), glances))), durations)
    for kind, count in repair(rows)[1].items():
        log.warning("%s: training will find %d %s.", Location.of(file), count, kind)
    write_rows(rows, out)
    return rows
