from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
import torch

import whenabouts
from helpers import QUICK, fitted, random_inputs, untrained_stages
from whenabouts import Row, read_rows
from whenabouts.data.corpus import Split
from whenabouts.data.synthetic import Sizes, write_synthetic
from whenabouts.io.location import Location
from whenabouts.labels.writers import write_rows
from whenabouts.methods.mixed.evidence import ClickModel, LengthPrior
from whenabouts.models.blocks.candidates import Candidates, SpanDistribution
from whenabouts.runs.suggestion import choose
from whenabouts.scoring.metrics import overlap

NAN = float("nan")


def even_belief(steps):
    candidates = Candidates.of(random_inputs(steps).timeline, 16)
    return SpanDistribution(candidates, torch.zeros(candidates.valid_BC.shape)).given(0.0)


def split(durations, spans):
    rows = np.arange(len(durations))
    durations, spans = torch.tensor(durations).float(), torch.tensor(spans).float().reshape(-1, 2)
    return Split(rows, rows, durations, spans / durations[:, None], torch.full_like(spans, NAN))


def even_clicks(miss_rate):
    return ClickModel(split([], []), split([], []), miss_rate)


def test_a_click_in_the_first_of_two_steps_on_paper():
    belief = even_belief([2])
    posterior = belief.given(even_clicks(1e-9).log_likelihood(belief.candidates, torch.tensor([[0.2, 0.2]])))
    by_span = dict(zip(map(tuple, belief.candidates.span_BC2[0].tolist()), posterior.log_p_BC[0].exp(), strict=True))
    assert by_span == pytest.approx({(0, 0.5): 2 / 3, (0, 1): 1 / 3, (0.5, 1): 0}, abs=1e-6)


def test_the_likelihood_matches_loops():
    steps, clips = [7, 20, 4], [(0.3, 0.3), (0.42, 0.58), (NAN, NAN)]
    candidates = even_belief(steps).candidates
    found = even_clicks(0.1).log_likelihood(candidates, torch.tensor(clips))
    for row, (first, last) in enumerate(clips):
        valid, expected = candidates.valid_BC[row], []
        for start, end in candidates.span_BC2[row, valid].tolist():
            inside = 0.9 / max(end - start - (last - first), 1 / steps[row]) if start <= first <= last <= end else 0
            expected.append(0 if row == 2 else log(inside + 0.1))
        assert found[row, valid].tolist() == pytest.approx(expected, abs=1e-5)


def test_the_click_habit_is_learned_from_rows_with_both_labels():
    clicks = torch.tensor([0.21] * 300 + [0.9] * 40)[:, None].expand(-1, 2)
    habit = ClickModel(replace(split([10] * 340, [(2, 6)] * 340), clip_N2=clicks), split([], []), 0.03)
    assert habit.miss_rate == pytest.approx(40 / 400)
    assert habit.density_P.tolist() == pytest.approx([310 / 60] + [10 / 60] * 5)


def test_draws_follow_the_distribution():
    belief = replace(even_belief([2]), log_p_BC=torch.tensor([[0.25, 0.75, 0.0]]).log())
    assert belief.draws(4)[0].tolist() == [[0, 0.5], [0, 1], [0, 1], [0, 1]]


def test_the_target_of_several_spans_is_the_mean_of_theirs():
    candidates, spans = even_belief([9, 5]).candidates, torch.tensor([[[0.1, 0.4], [0.5, 1.0]]] * 2)
    each = [candidates.near(spans[:, [draw]], 20.0) for draw in range(2)]
    torch.testing.assert_close(candidates.near(spans, 20.0), sum(each) / 2)


@pytest.mark.parametrize(("length", "expected"), [(lambda _: 4, 4), (lambda duration: duration / 5, 12)])
def test_the_length_prior_tells_seconds_from_shares(length, expected):
    durations = [20, 40, 80, 160] * 50
    prior = LengthPrior(split(durations, [(0, length(each)) for each in durations]), split([], []))
    belief = even_belief([60])
    pulled = belief.given(prior.log_correction(belief))
    seconds = 60 * belief.candidates.span_BC2[0].diff()[:, 0]
    assert exp((pulled.log_p_BC[0].exp() * seconds.log()).sum()) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("share", "pull"), [(0, 0.25), (0.05, 0.25 * (1 - 2 / 48 / 0.1)), (0.5, 0)])
def test_exact_spans_take_over_from_the_prior(share, pull, data):
    assert next(untrained_stages(data | {"labels.exact": share, "method.teacher": "posterior"})).pull == pytest.approx(
        pull
    )


def test_a_file_with_every_kind_of_label_and_no_validation_rows(data, tmp_path):
    hidden = {"start": None, "end": None}
    kinds = [lambda r: r, lambda r: replace(r, **hidden), lambda r: replace(r, **hidden, glance=None)]
    kinds.append(lambda row: replace(row, **hidden, glance=row.start + 0.5, glance_end=row.end - 0.5))
    rows = {row.id: kinds[place % 4](row) for place, row in enumerate(read_rows(data["data.train"]))}
    write_rows(rows.values(), tmp_path / "rows.csv")
    outcome = fitted({"data.train": str(tmp_path / "rows.csv"), "data.features": data["data.features"]})
    assert all(outcome.result["labels"][kind] for kind in ("exact", "clips", "clicks", "unlabelled"))
    for made in outcome.pseudo_labels:
        given = rows[made.id]
        assert (made.span, made.confidence) == (given.span, 1) if given.span else 0 < made.confidence < 1
        assert not given.clip or made.start <= given.clip[0] <= given.clip[1] <= made.end


def test_its_labels_beat_the_window_and_their_confidence_ranks_them(tmp_path):
    files = write_synthetic(Location.of(tmp_path), Sizes(120, 20, 1))
    outcome = fitted({k: str(tmp_path / name) for k, name in files.items()} | {"labels.exact": 0, "train.epochs": 6})
    result, truths = outcome.result, [row.span for row in read_rows(tmp_path / "train.jsonl")]
    assert result["pseudo_labels"]["mIoU"] > result["controls"]["window_pseudo_labels"]["mIoU"] + 5
    ious = overlap(np.array([row.span for row in outcome.pseudo_labels]), np.array(truths))
    doubtful, *_, sure = np.array_split(ious[np.argsort([row.confidence for row in outcome.pseudo_labels])], 3)
    assert sure.mean() > doubtful.mean() + 0.05


def test_suggestions_spread_over_videos_and_meanings():
    rows = [Row(str(n), video, query, confidence=0.3) for n, (video, query) in enumerate(["ax", "ax", "ay", "by"])]
    assert [row.id for row in choose(rows, {"x": 0, "y": 1}, 2)] == ["0", "3"]


@pytest.mark.parametrize("method", ["mixed", "supervised"])
def test_suggested_rows_can_be_filled_in_and_trained_on(method, data, tmp_path):
    given, file = data | QUICK | {"method.name": method, "labels.exact": 0.25}, tmp_path / "next.csv"
    whenabouts.train(None, given, out=tmp_path / "run")
    whenabouts.suggest(tmp_path / "run", 5, file)
    asked, truth = read_rows(file), {row.id: row for row in read_rows(data["data.train"])}
    assert [row.span for row in asked] == [None] * 5

    write_rows([truth[row.id] for row in asked[:4]] + asked[4:], file)
    assert fitted(given | {"data.spans": str(file)}).result["labels"]["exact"] == 12 + 4


def test_after_a_teacher_the_student_starts_from_its_weights_but_fits_its_own_discriminant(data):
    teacher, student = untrained_stages(data | {"labels.exact": 0.25, "labels.rest": "none"})
    assert all(map(torch.equal, teacher.model.parameters(), student.model.parameters()))
    assert not torch.equal(teacher.model.discriminant.weight_ED, student.model.discriminant.weight_ED)
