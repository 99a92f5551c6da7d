"""A run from settings to its result, on one worker or on each of several. It needs neither Ray nor MLflow."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from whenabouts.data.batches import Loader
from whenabouts.data.dataset import Dataset, load_dataset
from whenabouts.data.rows import Prediction, Row
from whenabouts.data.text import text_encoder
from whenabouts.engine.checkpoint import Epoch, snapshot
from whenabouts.engine.journal import Journal
from whenabouts.engine.judge import Exam, HiddenSpans, in_seconds
from whenabouts.engine.loop import Loop, seed_everything
from whenabouts.errors import InputError
from whenabouts.methods.base import Task
from whenabouts.methods.priors import constant_span, window_labels, window_seconds
from whenabouts.models.inference import ranked_spans
from whenabouts.predictor import as_predictions
from whenabouts.saved import SavedModel
from whenabouts.settings import Settings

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


def prepare(settings: Settings) -> Dataset:
    """Reads, checks and packs the data. Whatever a user can get wrong is refused here, before any worker starts."""
    dataset = dataset_of(settings)
    check(settings, dataset)
    return dataset


def dataset_of(settings: Settings) -> Dataset:
    dataset = load_dataset(settings.data, settings.labels, settings.seed, settings.model, settings.format_version)
    if encoder := settings.method.clusters_with:
        return replace(dataset, corpus=dataset.corpus.with_cluster_vectors(text_encoder(encoder)))
    return dataset


def check(settings: Settings, dataset: Dataset) -> None:
    settings.method.check(new_task(settings, dataset, torch.device("cpu")))
    if (batch_size := settings.method.smallest_batch(settings.train)) < settings.cluster.workers:
        raise InputError(f"cluster.workers={settings.cluster.workers} is more than the {batch_size} rows of a batch.")


def new_task(settings: Settings, dataset: Dataset, device: torch.device) -> Task:
    corpus = dataset.corpus
    train, val = corpus.split(dataset.train), corpus.split(Exam(dataset.val).questions)
    loader = Loader(corpus, device, blind=settings.model.blind)
    return Task(train, val, loader, settings.model, settings.train, settings.seed)


def fit(settings: Settings, dataset: Dataset, journal: Journal, device: torch.device) -> Outcome:
    """Trains every stage of the method, then scores the test rows, once."""
    task = new_task(settings, dataset, device)
    val, test, hidden = Exam(dataset.val), Exam(dataset.test), HiddenSpans(dataset.train, dataset.hidden)
    history: list[Epoch] = []
    seed_everything(settings.seed, "", 0)
    for stage in settings.method.stages(task):
        history += Loop(val, hidden, journal).train(stage)
        seed_everything(settings.seed, stage.name, 0)  # The next stage starts alike, whether or not this one resumed.

    model, label_N3 = stage.model, stage.pseudo_labels()
    assert model is not None, "A method's last stage trains a model."
    val_QK3 = ranked_spans(model, task.loader, task.val)
    test_QK3 = ranked_spans(model, task.loader, dataset.corpus.split(test.questions))
    result = {
        "val": val.scores(val_QK3),
        "test": test.scores(test_QK3),
        "pseudo_labels": None if label_N3 is None else hidden.scores(label_N3),
        "controls": _controls(task, test if test.truth else val, hidden),
        "labels": _label_counts(task),
        "repairs": dataset.repairs,
    }
    weights = snapshot(model.state_dict())
    return Outcome(
        SavedModel(settings.model, model.facts, settings.data.text_encoder, dataset.timing, dataset.origin, weights),
        [] if label_N3 is None else _as_rows(label_N3, dataset.train),
        as_predictions(val_QK3, val.questions),
        as_predictions(test_QK3, test.questions),
        history,
        result | {"notes": _notes(result) + dataset.notes},
    )


def _controls(task: Task, exam: Exam, hidden: HiddenSpans) -> dict[str, Any]:
    constant_3 = torch.nn.functional.pad(constant_span(task.train, task.val), (0, 1))
    return {
        "constant": exam.scores(constant_3.expand(len(exam.questions), 1, 3)),
        "window_pseudo_labels": hidden.scores(window_labels(task.train, window_seconds(task.train, task.val))),
    }


def _label_counts(task: Task) -> dict[str, int]:
    train = task.train
    clip_N = train.partial_N & (train.clip_N2[:, 1] > train.clip_N2[:, 0]).numpy()
    flags = {
        "exact": train.exact_N,
        "clips": clip_N,
        "clicks": train.partial_N & ~clip_N,
        "unlabelled": ~train.exact_N & ~train.clicked_N,
        "val_exact": task.val.exact_N,
        "val_clicks": task.val.partial_N,
    }
    return {kind: int(flag_N.sum()) for kind, flag_N in flags.items()}


def _notes(result: dict[str, Any]) -> list[str]:
    """What a reader of the scores must also know."""
    labels, controls = result["labels"], result["controls"]
    if labels["val_exact"]:
        notes = [f"{labels['val_exact']} exact validation spans were used, to choose epochs and priors."]
    elif labels["val_clicks"]:
        notes = ["The validation rows have only clicks. Epochs were chosen on those, and their IoU cannot be reported."]
    else:
        notes = ["No validation row has a label, so the last epoch was kept."]
    for ours, control, warning in [
        (result["test"] or result["val"], controls["constant"], "The model does not beat the best constant span."),
        (result["pseudo_labels"], controls["window_pseudo_labels"], "The pseudo-labels do not beat a fixed window."),
    ]:
        if ours and control and ours["rows"] == control["rows"] and ours["mIoU"] <= control["mIoU"]:
            notes.append(warning)
    return notes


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
