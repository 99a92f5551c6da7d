"""`mixed` and `s4tlg` with the default model, on videos whose moments crowd each other."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from crowded import crowded_job, crowded_rows
from helpers import CPU, QUICK, first_terms, fitted, semi_stage, untrained_stages
from whenabouts.core.spans import iou
from whenabouts.runs.data import new_task, prepare
from whenabouts.runs.settings import resolve


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    return crowded_job(folder, crowded_rows(folder, 24), 0.15)


def test_both_methods_label_far_better_than_the_teacher_alone(crowded):
    def miou(**method):
        given = {f"method.{key}": value for key, value in method.items()}
        return fitted(crowded | given).result["pseudo_labels"]["mIoU"]

    found = miou(name="mixed"), miou(name="s4tlg"), miou(name="s4tlg", evidence=False)
    assert min(found[:2]) > found[2] + 7


@pytest.mark.parametrize("method", ["mixed", "s4tlg"])
def test_the_hidden_spans_change_no_pseudo_label(method, tmp_path):
    def labels(rows):
        return fitted(crowded_job(tmp_path, rows) | {"method.name": method}).pseudo_labels

    rows = crowded_rows(tmp_path, 8)
    found = labels(rows)
    is_exact = next(untrained_stages(crowded_job(tmp_path, rows))).task.train.exact_N
    moved = [row if is_exact[n] else replace(row, start=n % 6, end=n % 6 + 0.5) for n, row in enumerate(rows)]
    assert not is_exact.all()
    assert labels(moved) == found


@pytest.mark.parametrize(
    "switch",
    [
        {"pseudo_labels": False},
        {"evidence": False},
        {"teacher_view": "perturbed"},
        {"perturbations": []},
        {"contrasts": ["inter"]},
        {"contrasts": ["intra"]},
        {"confidence_threshold": 0.99},
    ],
    ids=str,
)
def test_each_switch_of_s4tlg_changes_the_loss(switch, crowded):
    assert (
        first_terms(semi_stage(crowded))
        == first_terms(semi_stage(crowded))
        != first_terms(semi_stage(crowded, **switch))
    )


def test_s4tlg_labels_anew_before_epochs_that_are_powers_of_two(crowded):
    stage, relabelled = semi_stage(crowded), []
    for epoch in range(2, 6):
        stage.label_N3[stage.unlabelled, 2] = 0.0
        stage.before_epoch(epoch)
        relabelled += [epoch] * bool(stage.label_N3[stage.unlabelled, 2].any())
    assert relabelled == [2, 4]
    assert torch.equal(stage.label_N3[stage.labelled, :2], stage.task.train.span_N2[stage.labelled])


def test_s4tlg_plans_as_many_optimiser_steps_as_it_takes_in_a_video_of_several_crops(tmp_path):
    given = crowded_job(tmp_path, crowded_rows(tmp_path, 1, 60)) | {"method.name": "s4tlg", "train.batch_size": 2}
    settings = resolve(QUICK | given | {"model.crop_steps": 16})
    *_, stage = settings.method.stages(new_task(settings, prepare(settings), CPU))
    planned = len(stage.batches(np.random.default_rng(0)))
    pairs = sum(map(len, stage.batches(np.random.default_rng(0))))
    assert stage.inferred_rows == 0
    stage.before_epoch(1)
    assert (planned, pairs) == (len(batches := stage.batches(np.random.default_rng(0))), sum(map(len, batches)))
    assert stage.inferred_rows > 30


@pytest.mark.parametrize("method", ["mixed", "s4tlg"])
def test_a_teachers_guess_avoids_known_spans_and_absent_stretches(method, tmp_path):
    rows = crowded_rows(tmp_path, 30, 1)  # No other sentence shares a video, so the teacher alone labels.
    untimed = [replace(row, id=f"untimed {row.id}", start=None, end=None) for row in rows[:12]]
    absent = [replace(row, absent=True) for row in rows[:6]]
    for row in rows[:12]:  # Leaves room for another moment.
        features = np.load(tmp_path / f"{row.video}.npy")
        np.save(tmp_path / f"{row.video}.npy", np.concatenate([features, np.zeros((40, features.shape[1]))]))
    padded = {row.video for row in untimed}
    given = [replace(row, duration=row.duration + 40 * (row.video in padded)) for row in absent + rows[6:] + untimed]
    found = fitted(crowded_job(tmp_path, given, 1) | {"method.name": method}).pseudo_labels
    guesses = {row.video: row.span for row in found if row.id.startswith("untimed")}
    assert len(guesses) == 12
    assert all(iou(torch.tensor(guesses[row.video]), torch.tensor(row.span)) <= 0.1 for row in rows[:12])
