"""What must hold for each registered method. A new one needs only its labels in `helpers.BUDGETS`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import first_rows, fitted, job, untrained_stages
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.engine.loop import loss_terms
from whenabouts.io.location import Location
from whenabouts.labels.readers import read_rows
from whenabouts.labels.writers import write_rows
from whenabouts.methods import METHODS
from whenabouts.models import MODELS


@pytest.mark.parametrize("method", METHODS)
def test_each_term_moves_the_weights(method, data):
    for stage in untrained_stages(job(method, data)):
        weights = [weight for weight in stage.parameters() if weight.requires_grad]
        with torch.no_grad():  # Away from the start, where a term that only guards against drift is rightly flat.
            for weight in weights:
                weight.add_(0.3 * torch.randn_like(weight))
        if method == "pfu" and stage.model is None:  # Eq. 3 is flat until an event leaves its click.
            stage.detector.head[-1].bias.data = torch.tensor([2.0, -2.0])
        for name, term in loss_terms(stage, stage, first_rows(stage)).items():
            gradients = torch.autograd.grad(term, weights, retain_graph=True, allow_unused=True)
            assert any(each is not None and each.abs().max() > 1e-6 for each in gradients), (stage.name, name)


@pytest.mark.parametrize("method", METHODS)
def test_hidden_spans_change_no_prediction(method, data, tmp_path):
    before = fitted(job(method, data))
    rows = read_rows(data["data.train"])
    visible = next(untrained_stages(job(method, data))).task.train.exact_N
    moved = [
        row if kept else replace(row, start=0.0, end=row.glance + 0.5) for row, kept in zip(rows, visible, strict=True)
    ]
    write_rows(moved, tmp_path / "moved.jsonl")

    after = fitted(job(method, data) | {"data.train": str(tmp_path / "moved.jsonl")})

    assert moved != rows
    assert after.test_predictions == before.test_predictions
    assert after.pseudo_labels == before.pseudo_labels
    assert before.result["pseudo_labels"] is None or after.result["pseudo_labels"] != before.result["pseudo_labels"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", METHODS)
def test_any_model_runs_under_any_method(method, model, data):
    outcome = fitted(job(method, data) | {"model.name": model, "train.epochs": 1})
    assert outcome.model.settings.name == model
    assert all(0 <= each.spans[0][0] < each.spans[0][1] for each in outcome.test_predictions)


@pytest.mark.parametrize("model", MODELS)
def test_a_blind_model_cannot_tell_videos_apart(model, data, tmp_path):
    for file in Path(data["data.features"]).iterdir():
        np.save(tmp_path / file.name, np.load(file)[::-1])
    given = job("supervised", data) | {"model.name": model, "model.blind": True, "train.epochs": 1}
    assert fitted(given).test_predictions == fitted(given | {"data.features": str(tmp_path)}).test_predictions


class PowerCutError(Exception):
    pass


@pytest.mark.parametrize("method", METHODS)
def test_a_run_broken_after_every_epoch_equals_an_unbroken_one(method, data, tmp_path):
    given, reported = job(method, data) | {"train.average": 0.3}, []

    def cut_after_a_new_epoch(epoch):
        if (epoch.stage, epoch.number) not in reported:
            reported.append((epoch.stage, epoch.number))
            raise PowerCutError

    unbroken = fitted(given)
    callbacks = LocalCallbacks(Location.of(tmp_path), cut_after_a_new_epoch)
    for _ in unbroken.history:
        with pytest.raises(PowerCutError):
            fitted(given, callbacks)
    resumed = fitted(given, callbacks)

    assert resumed.test_predictions == unbroken.test_predictions
    assert resumed.pseudo_labels == unbroken.pseudo_labels
    assert resumed.result == unbroken.result
