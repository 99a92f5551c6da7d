"""A run from settings to its result, on one worker or on each of several. It needs neither Ray nor MLflow."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.rows import MOST_CONFIDENCE, Prediction, Row
from whenabouts.data.signature import Signature
from whenabouts.engine.callbacks import Callbacks
from whenabouts.engine.checkpoint import snapshot
from whenabouts.engine.history import Epoch
from whenabouts.engine.loop import Trainer, seed_everything
from whenabouts.methods.base import Stage, Task
from whenabouts.models import Model
from whenabouts.models.inference import ranked_spans
from whenabouts.models.presence import Presence
from whenabouts.models.zero_shot import ZeroShot
from whenabouts.runs.answers import Grounded
from whenabouts.runs.calibration import Pairs, calibrate
from whenabouts.runs.data import RunData, new_task
from whenabouts.runs.earlier import video_digests
from whenabouts.runs.notes import score_notes, stage_notes
from whenabouts.runs.saved_model import SavedModel
from whenabouts.runs.settings import Settings
from whenabouts.scoring.validator import Validator, in_seconds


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

    return _outcome(settings, dataset, stage, history)


def _outcome(settings: Settings, dataset: RunData, stage: Stage, history: list[Epoch]) -> Outcome:
    """What follows from the last stage: the model to keep, its presence, its answers and its scores."""
    assert stage.model is not None, "A method's last stage trains a model."
    task, scorer = stage.task, dataset.scorer
    label_N3, corpus, test = stage.final_pseudo_labels(), dataset.corpus, dataset.corpus.split(scorer.test.queries)
    zero_shot = _zero_shot(task)
    model, val, notes = _best_on_validation(stage.model, zero_shot, task, scorer.val)
    presence = dataset.earlier.build_presence() if dataset.earlier and model is task.earlier else None
    if presence is None and not model.settings.blind:
        presence = Presence(model.facts)
        presence.fit(corpus, task.train, task.train.span_N2 if label_N3 is None else label_N3[:, :2].cpu())
        notes += calibrate(presence, model, task, dataset.val, val, settings.data.labelled_share)

    tested = Grounded.of(model, task.loader, test)
    split, headline = (test, tested) if scorer.headline is scorer.test else (task.val, val)
    zero_shot_QK3 = ranked_spans(zero_shot, task.loader, split) if zero_shot else None
    result = scorer.final(val.ranked_QK3, tested.ranked_QK3, label_N3) | {
        **scorer.against_controls(task.train, task.val, zero_shot_QK3, headline.ranked_QK3, label_N3),
        "presence": Pairs.of(presence, corpus, test).scores(presence) if presence and len(test) else None,
        "labels": dataset.label_counts,
        "repairs": dataset.repairs,
    }
    notes += truth.warnings() if (truth := scorer.headline.truth) else []
    saved = SavedModel(
        model.settings,
        model.facts,
        settings.data.text_encoder,
        dataset.timing,
        dataset.origin,
        snapshot(model.state_dict()),
        presence_weights=snapshot(presence.state_dict()) if presence else None,
        layout=dataset.layout,
        signature=Signature.of(corpus, task.train.video_N),
        streams=dataset.streams,
        usual_step_seconds=dataset.usual_step_seconds,
        trained_on=sorted(video_digests(dataset.train).union(dataset.earlier.trained_on if dataset.earlier else [])),
    )
    return Outcome(
        saved,
        [] if label_N3 is None else _as_rows(label_N3, dataset.train),
        val.predictions(presence, corpus, scorer.val.queries),
        tested.predictions(presence, corpus, scorer.test.queries),
        history,
        result | {"notes": score_notes(result) + dataset.notes + stage_notes(history) + notes},
    )


def _zero_shot(task: Task) -> ZeroShot | None:
    corpus = task.loader.corpus
    if corpus.joint_sentences is None or task.loader.blind:
        return None
    return ZeroShot.of(task.model_settings, corpus.videos.width, corpus.sentences.width)


def _best_on_validation(
    trained: Model[Any], zero_shot: ZeroShot | None, task: Task, validator: Validator
) -> tuple[Model[Any], Grounded, list[str]]:
    """The trained model, unless what could be had without training is better. With its answers, and a note if so."""
    best, answers, notes = trained, Grounded.of(trained, task.loader, task.val), []
    for name, rival in [("the model of train.init", task.earlier), ("the zero-shot answer", zero_shot)]:
        if rival and (merit := validator.merit(answers.ranked_QK3)) is not None:
            other = Grounded.of(rival, task.loader, task.val)
            if (validator.merit(other.ranked_QK3) or 0) > merit:
                best, answers = rival, other
                notes = [f"Training did not beat {name} on the validation rows, so the run keeps and scores that."]
    return best, answers, notes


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
