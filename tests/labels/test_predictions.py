import json

import numpy as np
import pytest

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Prediction, Row
from whenabouts.labels.predictions import prediction_line, read_predictions, write_predictions
from whenabouts.labels.writers import write_rows


@pytest.fixture
def read(tmp_path):
    def save_and_read(*rows):
        (tmp_path / "predictions").write_text("\n".join(map(json.dumps, rows)))
        return read_predictions(tmp_path / "predictions")

    return save_and_read


def test_a_line_is_a_native_prediction_row():
    line = prediction_line(Prediction("7", "v", "q", ((np.float32(1.5), 2.0, 0.25),)))
    unknown = {"presence": None, "moments": []}
    assert json.loads(line) == {"id": "7", "video": "v", "query": "q", "spans": [[1.5, 2, 0.25]]} | unknown


def test_predictions_read_back_unchanged_and_unsorted(tmp_path):
    predictions = [Prediction("007", "150E6", "café", ((1.234, 2.0, 0.1), (0.0, 9.0, 0.9)))]
    write_predictions(predictions, tmp_path / "predictions.jsonl")
    assert read_predictions(tmp_path / "predictions.jsonl") == predictions


def test_qvhighlights_rows(read):
    row = {"qid": 12, "vid": "a_0.0_150.0", "query": "q", "pred_relevant_windows": [[0, 70, 0.9]]}
    assert read(row) == [Prediction("12", "a_0.0_150.0", "q", ((0, 70, 0.9),))]


def test_only_the_spans_are_required(read):
    assert read({"spans": [[1, 2]]}) == [Prediction("0", "", "", ((1, 2, 0),))]


def test_a_label_row_is_one_answer(tmp_path):
    write_rows([Row("a", "v", "q", start=1, end=2, confidence=0.7), Row("b", "v", "q", glance=1)], tmp_path / "p.csv")
    assert [prediction.spans for prediction in read_predictions(tmp_path / "p.csv")] == [((1, 2, 0.7),), ()]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": "1", "spans": [[0, 1, 1]]}, "id '1' already has a prediction, at line 1"),
        ({"id": 2, "spans": [[0, float("nan"), 1]]}, "holds nan"),
        ({"id": 2, "spans": [[None, 1, 1]]}, "holds None"),
        ({"id": 2, "spans": [0, 1, 1]}, "is not a list of spans"),
        ({"id": 2}, "is not a list of spans"),
    ],
)
def test_a_bad_row_is_named(read, second, message):
    with pytest.raises(InputError, match=f"predictions, line 2: .*{message}"):
        read({"id": 1, "spans": [[0, 1, 1]]}, second)
