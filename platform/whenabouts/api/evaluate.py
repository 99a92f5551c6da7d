"""Scores any system's predictions against a label file."""

from collections.abc import Sequence

from whenabouts.io.location import Location, PathLike
from whenabouts.labels.loading import load_labels, warn_of_pseudo_labels
from whenabouts.labels.predictions import read_predictions
from whenabouts.labels.readers.source import Hints
from whenabouts.scoring.evaluation import score_predictions
from whenabouts.scoring.metrics import Scores


def evaluate(
    labels: PathLike, predictions: PathLike, *, fps: float | None = None, durations: Sequence[PathLike] = ()
) -> Scores:
    """Scores in percent, over every query in `labels` that has an exact span. Predictions are matched by id.

    `fps` and `durations` are as for `import_labels`.
    """
    loaded, file = load_labels(labels, Hints(fps), durations), Location.of(predictions)
    warn_of_pseudo_labels(loaded)
    return score_predictions(loaded, read_predictions(file), file)
