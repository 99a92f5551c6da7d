"""Answers to the queries of a label file."""

from collections.abc import Sequence

from whenabouts.data.predictions import write_predictions
from whenabouts.data.readers import read_rows
from whenabouts.data.rows import Prediction
from whenabouts.errors import InputError
from whenabouts.models.inference import RANKED_SPANS
from whenabouts.predictor import Predictor
from whenabouts.storage import Location, PathLike


def predict(
    run: PathLike,
    queries: PathLike,
    features: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    top_k: int = RANKED_SPANS,
) -> list[Prediction]:
    """Ranked spans for each query in a label file, also written to `out` if given."""
    if out is not None and Location.of(out) == Location.of(queries):
        raise InputError(f"--out would replace {Location.of(queries)}. Choose another name.")
    rows = read_rows(queries)
    predictions = Predictor(run).predict(rows, features, top_k=top_k)
    if out is not None:
        write_predictions(predictions, out)
    return predictions
