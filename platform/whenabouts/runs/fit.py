"""Trains and scores a run, on one worker or on each of several. It needs neither Ray nor MLflow."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.errors import InputError
from whenabouts.core.rows import MAX_CONFIDENCE, Prediction, Row
from whenabouts.data.signature import Signature
from whenabouts.engine.callbacks import Callbacks
from whenabouts.engine.checkpoint import snapshot
from whenabouts.engine.history import Epoch
from whenabouts.engine.loop import Trainer, seed_everything
from whenabouts.inference.answers import answer_rows
from whenabouts.labels.absence import SortedLabels
from whenabouts.methods.base import Stage, Task
from whenabouts.models import Model
from whenabouts.models.evaluation import ranked_spans, set_answers
from whenabouts.models.few_shot.model import FewShot
from whenabouts.models.pooled import Pooled
from whenabouts.models.semi_markov import SemiMarkov
from whenabouts.runs.data import RunData, new_task
from whenabouts.runs.earlier import video_digests
from whenabouts.runs.notes import score_notes, stage_notes, unheard_notes
from whenabouts.runs.pooling import pooled
from whenabouts.runs.settings import Settings
from whenabouts.scoring.every_pair import FINAL_STEPS, MIN_PROBABILITY, EveryPair
from whenabouts.scoring.scorer import Scorer
from whenabouts.scoring.validator import in_seconds
from whenabouts.storage.saved_model import MAX_SENTENCES, SavedModel

SIMILARITY_COST = 16  # A step costs about this many times as much where the similarity is asked too.


@dataclass(frozen=True)
class Outcome:
    """Everything that a finished run stores."""

    model: SavedModel
    pseudo_labels: list[Row]
    val_predictions: list[Prediction]
    test_predictions: list[Prediction]
    timelines: dict[str, list[Row]]
    """For `val` and `test`, the moments that their scores of every occurrence rest on."""
    history: list[Epoch]
    result: dict[str, Any]
    """The content of `result.json`, without `seconds` and `mlflow_run_id`."""


def fit(settings: Settings, dataset: RunData, callbacks: Callbacks, device: torch.device) -> Outcome:
    """Trains every stage of the method, then scores the test rows, once."""
    task, scorer = new_task(settings, dataset, device), dataset.scorer
    history: list[Epoch] = []
    seed_everything(settings.seed, "", 0)
    stage = None
    for stage in settings.method.stages(task):
        _check_name(stage, history, settings.method.name)
        history += Trainer(scorer, callbacks).train(stage)
        seed_everything(settings.seed, stage.name, 0)  # The next stage starts alike, whether or not this one resumed.

    if stage is None or stage.model is None:
        raise InputError(f"method.name: {settings.method.name} must end with a stage that has a model.")
    return _outcome(settings, dataset, stage, history)


def _check_name(stage: Stage, history: list[Epoch], method: str) -> None:
    """Refuses a name that cannot be that of the stage's own checkpoint file and MLflow metrics."""
    if not re.fullmatch(r"[\w-]+", stage.name) or any(epoch.stage == stage.name for epoch in history):
        raise InputError(
            f"method.name: {method} has a stage {stage.name!r}. Give each its own name, of letters, digits, _ and -."
        )


def _outcome(settings: Settings, dataset: RunData, stage: Stage, history: list[Epoch]) -> Outcome:
    """Chooses the model to keep after the last stage, and scores its answers."""
    assert stage.model is not None, "A method's last stage trains a model."
    task, scorer = stage.task, dataset.scorer
    label_N3, corpus, test = stage.final_pseudo_labels(), dataset.corpus, dataset.corpus.split(scorer.test.queries)
    zero_shot = Pooled(FewShot(dataset.similarity)) if dataset.similarity else None
    model, notes = _best_on_validation(stage, dataset)
    network, few_shot, weight = (
        (model.network, model.few_shot, model.network_weight) if isinstance(model, Pooled) else (model, FewShot(), 1.0)
    )
    assert network
    if not stage.hears_absent:
        notes += unheard_notes(len(dataset.absent), settings.method.name, settings.model.name)
    presence = dataset.earlier.build_presence() if dataset.earlier and network is task.earlier else None
    (val_QK3, val_predictions), (test_QK3, test_predictions) = (
        answer_rows(model, presence, task.loader, each.queries) for each in (scorer.val, scorer.test)
    )
    split, headline_QK3 = (test, test_QK3) if scorer.headline is scorer.test else (task.val, val_QK3)
    zero_shot_QK3 = ranked_spans(zero_shot, task.loader, split) if zero_shot else None
    result = scorer.final(val_QK3, test_QK3, label_N3) | {
        **scorer.against_controls(task.train, task.val, zero_shot_QK3, headline_QK3, label_N3),
        "presence": None,
        "labels": dataset.label_counts,
        "repairs": dataset.repairs,
    }
    timelines = _add_detection_scores(result, model, task, scorer) if isinstance(model, Pooled) else {}
    saved = SavedModel(
        network.settings,
        network.facts,
        settings.data.text_encoder,
        dataset.timing,
        dataset.origins,
        snapshot(network.state_dict()),
        few_shot=few_shot,
        network_weight=weight,
        presence_weights=snapshot(presence.state_dict()) if presence else None,
        layout=dataset.layout,
        signature=Signature.of(corpus, task.train.video_N),
        streams=dataset.streams,
        widths=dataset.widths,
        usual_step_seconds=dataset.usual_step_seconds,
        sentences=sentences if len(sentences := sorted({row.query for row in dataset.train})) <= MAX_SENTENCES else [],
        trained_on=sorted(
            video_digests(dataset.train + dataset.absent).union(dataset.earlier.trained_on if dataset.earlier else [])
        ),
    )
    return Outcome(
        saved,
        []
        if label_N3 is None
        else SortedLabels(_as_rows(label_N3, dataset.train), dataset.absent, dataset.complete).rows(),
        val_predictions,
        test_predictions,
        timelines,
        history,
        result | {"notes": score_notes(result, scorer, history) + dataset.notes + stage_notes(history) + notes},
    )


def _add_detection_scores(result: dict[str, Any], model: Pooled, task: Task, scorer: Scorer) -> dict[str, list[Row]]:
    """Asks each sentence of a split of each of its videos. Returns the moments that were found, as rows."""
    timelines = {}
    for name, validator in [("val", scorer.val), ("test", scorer.test)]:
        pairs = EveryPair(
            validator.rows, task.loader.corpus, FINAL_STEPS // (SIMILARITY_COST if model.few_shot.similarity else 1)
        )
        found = set_answers(model, task.loader, pairs.split, 0, MIN_PROBABILITY)[1]
        moments = pairs.moments([each.moment_M3 for each in found])
        if scores := pairs.scores(moments):
            result[name] = (result[name] or {}) | scores
            timelines[name] = [moment.as_row(pairs.durations[moment.video]) for moment in moments]
        if scores and name == "test":
            result["presence"] = pairs.presence_scores(np.array([each.presence for each in found]))
    return timelines


def _best_on_validation(stage: Stage, dataset: RunData) -> tuple[Model[Any] | Pooled, list[str]]:
    """Returns the model that answers, with a note if that is not simply the trained one."""
    trained, task = stage.model, stage.task
    assert trained is not None
    model = pooled(trained, dataset, task, stage.inferred_rows) if isinstance(trained, SemiMarkov) else trained
    if task.earlier and dataset.earlier:
        earlier, validator = dataset.earlier.answering(task.earlier), dataset.scorer.val
        before, now = (
            validator.validation_score(ranked_spans(each, task.loader, task.val)) or 0 for each in (earlier, model)
        )
        if before > now:
            return earlier, [
                "Training did not beat the model of train.init on the validation rows, so the run keeps that."
            ]
    if isinstance(model, Pooled) and model.network_weight < 1 / 2:
        source = (
            "the encoder's similarity and the labels as examples" if dataset.similarity else "the labels as examples"
        )
        return model, [
            f"The trained network has a weight of {model.network_weight:g} in the answers. The rest is from {source}."
        ]
    return model, []


def _as_rows(label_N3: Tensor, rows: list[Row]) -> list[Row]:
    seconds_N3 = in_seconds(label_N3[:, None], rows)[:, 0]
    return [_labelled(row, *label) for row, label in zip(rows, seconds_N3.tolist(), strict=True)]


def _labelled(row: Row, start: float, end: float, confidence: float) -> Row:
    """Gives a row its pseudo-label. An exact span stays as it was, and a row with a NaN label gets no span."""
    if row.span or np.isnan(start):
        is_an_earlier_runs = row.is_pseudo_label and row.pseudo_start is not None
        return row if is_an_earlier_runs else replace(row, confidence=1.0 if row.span else None)
    if row.clip and start - 1e-3 <= row.clip[0] and row.clip[1] <= end + 1e-3:  # Rounding must not lose the click.
        start, end = min(start, row.clip[0]), max(end, row.clip[1])
    confidence = min(confidence, MAX_CONFIDENCE)
    return replace(row, start=start, end=end, confidence=confidence, pseudo_start=start, pseudo_end=end)
