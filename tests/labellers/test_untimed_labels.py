from dataclasses import replace

import numpy as np
import pytest
import torch

from crowded import crowded_job, crowded_rows
from helpers import CPU, QUICK
from whenabouts import Row
from whenabouts.core.spans import iou
from whenabouts.data.corpus import with_exact_spans
from whenabouts.labellers.untimed.exclusion import crowding, exclusion
from whenabouts.labellers.untimed.labeller import UntimedLabeller
from whenabouts.methods.teacher_labels import MIN_CROWDING, Labels, inferred
from whenabouts.runs.data import new_task, prepare
from whenabouts.runs.settings import resolve


def task_of(given):
    settings = resolve(QUICK | given)
    data = prepare(settings)
    return new_task(settings, data, CPU), data.scorer.hidden


def labeller_of(task):
    """Its teacher has no guess, so all that it finds is its own."""
    no_guess = torch.full((len(task.train), 1, 2), torch.nan)
    return UntimedLabeller(task.loader, task.train, task.val, task.train.span_N2, task.absences, no_guess)


def in_seconds(task):
    return labeller_of(task).labels_and_draws(8)[..., :2] * task.train.duration_N[:, None, None]


def untimed(row):
    return replace(row, start=None, end=None)


@pytest.mark.parametrize("overlapping", [False, True])
def test_exact_spans_tell_whether_moments_keep_apart(overlapping, tmp_path):
    task, _ = task_of(crowded_job(tmp_path, crowded_rows(tmp_path, 40, overlapping=overlapping), 0.5))
    found = exclusion(task.train, task.val, task.train.span_N2)
    assert found < 0.2 if overlapping else found == 1
    assert (crowding(task.train, task.val, task.train.span_N2) < MIN_CROWDING) == overlapping


def test_it_finds_most_moments_and_more_for_letting_sentences_compete(tmp_path):
    task, hidden = task_of(crowded_job(tmp_path, crowded_rows(tmp_path)))
    together, apart = labeller_of(task), labeller_of(task)
    apart.overlap_cost = 0
    ours, alone = (hidden.scores(each.labels_and_draws(4)[:, 0])["mIoU"] for each in (together, apart))
    assert ours > max(70, alone + 5)


@pytest.mark.parametrize(("videos", "moments"), [(20, 6), (2, 300)])
def test_five_spans_beat_chance_in_short_videos_and_in_long_ones(videos, moments, tmp_path):
    rows = crowded_rows(tmp_path, videos, moments)
    task, hidden = task_of(crowded_job(tmp_path, rows, 5 / len(rows)))
    found = labeller_of(task).labels_and_draws(4)[:, 0]
    assert found[task.train.exact_N].isnan().all()
    assert hidden.scores(found)["mIoU"] > 18  # A span at random scores about 10 in the short videos.


def test_rows_of_one_sentence_get_different_moments_and_none_that_has_a_span_already(tmp_path):
    rows = crowded_rows(tmp_path, 8, 24)
    task, _ = task_of(crowded_job(tmp_path, rows, 0.5))
    spans = labeller_of(task).labels_and_draws(1)[:, 0, :2].where(task.train.span_N2.isnan(), task.train.span_N2)
    pairs = np.array([f"{row.video} {row.query}" for row in rows])
    first, second = np.nonzero(np.triu(pairs[:, None] == pairs, 1))
    assert len(first) > 100
    assert spans.isfinite().float().mean() > 0.95
    assert iou(spans[first], spans[second]).nan_to_num().max() < 0.01


def test_no_label_or_draw_lies_where_the_sentence_is_said_to_be_absent(tmp_path):
    first, *rest = crowded_rows(tmp_path)
    rest = [row for row in rest if row.pair != first.pair]
    free = in_seconds(task_of(crowded_job(tmp_path, [untimed(first), *rest], 1))[0])[0]
    denial = Row("no", first.video, first.query, first.duration, *first.span, absent=True)
    barred = in_seconds(task_of(crowded_job(tmp_path, [untimed(first), *rest, denial], 1))[0])[0]
    assert iou(free[0], torch.tensor(first.span)) > 0.5
    assert iou(barred, torch.tensor(first.span)).max() < 0.01


@pytest.mark.parametrize("change", [{"overlapping": True, "videos": 40}, {"moments": 1}], ids=str)
def test_where_no_sentence_rules_another_out_the_teacher_alone_labels(change, tmp_path):
    task, _ = task_of(crowded_job(tmp_path, crowded_rows(tmp_path, **change), 0.5))
    known = Labels(
        with_exact_spans(torch.full((len(task.train), 3), torch.nan), task.train), task.train.span_N2[:, None]
    )
    assert inferred(task, known, known) is known


def test_pseudo_labels_of_rows_that_look_alike_score_the_same_in_any_order(tmp_path):
    rows = [replace(row, query="step0") for row in crowded_rows(tmp_path, 4)]
    task, hidden = task_of(crowded_job(tmp_path, rows))
    truth = torch.tensor([[row.start / row.duration, row.end / row.duration, 1] for row in rows])
    for video in range(4):
        alike = np.flatnonzero((task.train.video_N == video) & ~task.train.exact_N)
        truth[alike] = truth[np.roll(alike, 1)]
    assert hidden.scores(truth)["mIoU"] == pytest.approx(100, abs=0.01)
