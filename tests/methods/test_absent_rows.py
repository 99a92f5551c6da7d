import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from helpers import fitted, untrained_stages
from whenabouts import Row, read_rows
from whenabouts.core.spans import Timeline
from whenabouts.data.absences import Absences
from whenabouts.data.corpus import Corpus
from whenabouts.labels.writers import write_rows
from whenabouts.methods.set_likelihood import PRESENCE_WEIGHT, SetLikelihood, SetTargets
from whenabouts.runs.data import prepare
from whenabouts.runs.settings import resolve
from whenabouts.spans.lengths import SCALES, LengthScales
from whenabouts.spans.sets import SpanSets

STEPS = 6
BLANK, OTHER = Row("0", "v", "q", float(STEPS)), Row("1", "v", "r", float(STEPS), 0, 1)
NEVER, SPAN = replace(BLANK, absent=True), replace(BLANK, start=0, end=2)
STRETCH = replace(NEVER, start=3, end=5)


def sets_of_spans(first=0):
    yield []
    for start in range(first, STEPS):
        for end in range(start + 1, STEPS + 1):
            yield from ([(start, end), *rest] for rest in sets_of_spans(end))


def avoids(spans, first, end):
    return all(last <= first or end <= start for start, last in spans)


@pytest.mark.parametrize(
    ("rows", "factor"),
    [
        ([NEVER], lambda spans: not spans),
        ([STRETCH], lambda spans: avoids(spans, 3, 5)),
        ([replace(NEVER, glance=0)], lambda spans: avoids(spans, 0, 1)),
        ([BLANK, STRETCH], lambda spans: bool(spans) and avoids(spans, 3, 5)),
        ([SPAN], lambda spans: ((0, 2) in spans) * 0.5 ** (len(spans) - 1)),
        ([SPAN, STRETCH], lambda spans: ((0, 2) in spans and avoids(spans, 3, 5)) * 0.5 ** (len(spans) - 1)),
        ([replace(SPAN, complete=True)], lambda spans: spans == [(0, 2)]),
    ],
)
def test_the_likelihood_sums_the_sets_that_the_labels_allow(rows, factor):
    corpus = Corpus(SimpleNamespace(lengths=np.array([STEPS])), None, None, {"v": 0}, {"q": 0, "r": 1})
    train = corpus.split([OTHER, *(row for row in rows if not row.absent)])
    absences = Absences.of(corpus, [row for row in rows if row.absent], {row.pair for row in rows if row.complete})
    likelihood = SetLikelihood(train, SetTargets(train.span_N2[:, None], hears_unlabelled=True), 0, 0.5, absences)
    score_1TC = torch.randn(1, STEPS, 2 + SCALES, generator=torch.Generator().manual_seed(0))
    timeline = Timeline(torch.ones(1, STEPS, dtype=torch.bool), torch.tensor([STEPS]), torch.tensor([6.0]))
    sets = SpanSets.of(score_1TC, torch.zeros(1, 1 + SCALES), LengthScales(1, 4, 8), timeline)

    terms = likelihood(sets, SimpleNamespace(video_B=torch.tensor([0]), sentence_B=np.array([0]), crop_B2=None))

    def weight(spans):
        return math.prod(
            sets.log_weight(torch.tensor([0]), *torch.tensor(s)[:, None, None]).exp().item() for s in spans
        )

    weights = [(weight(spans), factor(spans)) for spans in sets_of_spans()]
    expected = -math.log(sum(w * share for w, share in weights) / sum(w for w, _ in weights))
    assert float(terms["spans"] + terms["presence"] / PRESENCE_WEIGHT) == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def job(quick_data, tmp_path):
    """A job whose first video has only absent rows, one of them of a sentence that has no other row."""
    rows = read_rows(quick_data["data.train"])
    first, last = rows[0], rows[-1]
    rows = [replace(row, complete=row is last) for row in rows if row.video != first.video]
    rows += [
        replace(first, start=1, end=3, glance=None, absent=True),
        Row("never", first.video, "reads the fridge", first.duration, absent=True),
        Row("nor", last.video, "reads the fridge", last.duration, absent=True),
    ]
    write_rows(rows, tmp_path / "train.csv")
    return quick_data | {"data.train": str(tmp_path / "train.csv"), "train.epochs": 1}


def test_each_epoch_asks_the_absent_rows_and_no_more_of_their_video_and_sentence(job):
    dataset, (stage,) = prepare(resolve(job)), untrained_stages(job)
    stage.sets.pairs.crop_steps = 16
    videos, sentences = list(dataset.corpus.video_index), list(dataset.corpus.sentence_index)
    asked = [
        (videos[stage.batched_rows.video_N[row]], sentences[sentence], weight, batch.first_V[crop], batch.steps_V[crop])
        for batch in stage.batches(np.random.default_rng(0))
        for row, sentence, weight, crop in zip(batch.row_B, batch.sentence_B, batch.weight_B, batch.crop_B, strict=True)
    ]
    stretch, never, nor = dataset.absent
    named = [each for each in asked if each[0] == never.video or each[1] == never.query]
    assert {each[:3] for each in named} == {(*row.pair, 1) for row in dataset.absent}
    assert [each[3] for each in named if each[:2] == stretch.pair] == [0]
    for row in (never, nor):
        steps = dataset.corpus.videos.lengths[videos.index(row.video)]
        assert sum(each[4] for each in named if each[:2] == row.pair) == steps


def test_a_runs_pseudo_labels_say_what_its_labels_said(job, tmp_path):
    job |= {"labels.exact": 0.3, "labels.rest": "none"}
    before, outcome = prepare(resolve(job)), fitted(job)
    assert (outcome.result["labels"]["absent"], outcome.result["labels"]["complete"]) == (3, 1)
    assert not any("absent" in note for note in outcome.result["notes"])
    write_rows(outcome.pseudo_labels, file := tmp_path / "pseudo.jsonl")
    for again in ({"data.train": str(file), "labels.exact": 1}, {"data.spans": str(file)}):
        after = prepare(resolve(job | again))
        assert (after.absent, after.complete) == (before.absent, before.complete)
        assert [(row.id, row.span) for row in after.train] == [(row.id, row.span) for row in before.train]


@pytest.mark.parametrize("choice", [{"model.name": "regression"}, {"method.name": "viga", "labels.exact": 0}])
def test_what_cannot_learn_from_absent_rows_trains_as_without_them_and_says_so(choice, job, tmp_path):
    write_rows([row for row in read_rows(job["data.train"]) if not row.absent], tmp_path / "without.csv")
    given, without = (fitted(job | choice | more) for more in ({}, {"data.train": str(tmp_path / "without.csv")}))
    assert given.test_predictions == without.test_predictions
    assert any("3 absent training rows were left out" in note for note in given.result["notes"])


def test_a_review_turns_a_click_into_an_absent_stretch(job, tmp_path):
    row = read_rows(job["data.train"])[0]
    write_rows([no := replace(row, absent=True)], tmp_path / "review.csv")
    dataset = prepare(resolve(job | {"labels.exact": 0, "data.spans": str(tmp_path / "review.csv")}))
    assert no in dataset.absent
    assert row.id not in {each.id for each in dataset.train}


def test_absent_rows_are_held_out_with_their_video(job):
    dataset = prepare(resolve(job | {"data.val": None, "data.held_out": 0.9}))
    held_out = [row for row in dataset.val if row.absent]
    assert len(held_out) == 3 - len(dataset.absent) > 0
    assert {row.video for row in held_out}.isdisjoint(row.video for row in dataset.train + dataset.absent)
