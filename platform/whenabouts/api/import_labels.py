"""Any supported label file to native rows."""

from collections.abc import Sequence

from whenabouts.core.progress import log
from whenabouts.core.rows import Row
from whenabouts.io.location import PathLike
from whenabouts.io.outputs import OutputFile
from whenabouts.labels.loading import load_labels
from whenabouts.labels.readers.source import Hints
from whenabouts.labels.writers import encode_rows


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
    output = OutputFile.of(out, [file, *durations])
    labels = load_labels(file, Hints(fps, tuple(fields), glances), durations)
    for kind, count in labels.repairs.items():
        log.warning("%s: training will find %d %s.", labels.file, count, kind)
    output.write(encode_rows(labels.given, output.location))
    return labels.given
