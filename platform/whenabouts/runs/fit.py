"""A run from settings to its result, on one worker or on each of several. It needs neither Ray nor MLflow."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.rows import Prediction, Row
from whenabouts.engine.callbacks import Callbacks
from whenabouts.engine.checkpoint import snapshot
from whenabouts.engine.history import Epoch
from whenabouts.engine.loop import Trainer, seed_everything
from whenabouts.models.inference import ranked_spans
from whenabouts.runs.data import RunData, new_task
from whenabouts.runs.notes import label_counts, score_notes, stage_notes
from whenabouts.runs.predictor import as_predictions
from whenabouts.runs.saved_model import SavedModel
from whenabouts.runs.settings import Settings
from whenabouts.scoring.validator import in_seconds

MOST_CONFIDENCE = 0.999  # A confidence of 1 marks a span that a person gave or accepted.


@dataclass(frozen=True)
class Outcome:
    model: SavedModel
    pseudo_labels: list[Row]
    val_predictions: list[Prediction]
    test_predictions: list[Prediction]
    history: list[Epoch]
    result: dict[str, Any]
    """`result.json`, but for `seconds` and `mlflow_run_id`."""


def fit(settings: Settings, dataset: RunData, callbacks: Callbacks, device: torch.device) -> Outcome:
    """Trains every stage of the method, then scores the test rows, once."""
    task, scorer = new_task(settings, dataset, device), dataset.scorer
    history: list[Epoch] = []
    seed_everything(settings.seed, "", 0)
    for stage in settings.method.stages(task):
        history += Trainer(scorer, callbacks).train(stage)
        seed_everything(settings.seed, stage.name, 0)  # The next stage starts alike, whether or not this one resumed.

    model, label_N3 = stage.model, stage.final_pseudo_labels()
    assert model is not None, "A method's last stage trains a model."
    val_QK3 = ranked_spans(model, task.loader, task.val)
    test_QK3 = ranked_spans(model, task.loader, dataset.corpus.split(scorer.test.queries))
    result = scorer.final(val_QK3, test_QK3, label_N3) | {
        "controls": scorer.controls(task.train, task.val),
        "labels": label_counts(task),
        "repairs": dataset.repairs,
    }
    weights = snapshot(model.state_dict())
    return Outcome(
        SavedModel(settings.model, model.facts, settings.data.text_encoder, dataset.timing, dataset.origin, weights),
        [] if label_N3 is None else _as_rows(label_N3, dataset.train),
        as_predictions(val_QK3, scorer.val.queries),
        as_predictions(test_QK3, scorer.test.queries),
        history,
        result | {"notes": score_notes(result) + stage_notes(history) + dataset.notes},
    )


def _as_rows(label_N3: Tensor, rows: list[Row]) -> list[Row]:
    seconds_N3 = in_seconds(label_N3[:, None], rows)[:, 0]
    return [_labelled(row, *label) for row, label in zip(rows, seconds_N3.tolist(), strict=True)]


def _labelled(row: Row, start: float, end: float, confidence: float) -> Row:
    """An exact span stays as it was given, and a row that got no pseudo-label stays without a span."""
    if row.span or np.isnan(start):
        is_an_earlier_runs = row.is_pseudo_label and row.pseudo_start is not None
        return row if is_an_earlier_runs else replace(row, confidence=1.0 if row.span else None)
    if row.clip and start - 1e-3 <= row.clip[0] and row.clip[1] <= end + 1e-3:  # Rounding must not lose the click.
        start, end = min(start, row.clip[0]), max(end, row.clip[1])
    confidence = min(confidence, MOST_CONFIDENCE)
    return replace(row, start=start, end=end, confidence=confidence, pseudo_start=start, pseudo_end=end)
