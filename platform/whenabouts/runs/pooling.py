"""Builds a run's few-shot model from its training rows, and gives the trained network its weight beside it."""

from dataclasses import replace

import numpy as np

from whenabouts.core.rows import sentence_key
from whenabouts.data.absences import pair_keys
from whenabouts.methods.base import Task
from whenabouts.models.evaluation import ranked_spans, set_answers
from whenabouts.models.few_shot.model import FewShot
from whenabouts.models.few_shot.space import FrameSpace
from whenabouts.models.few_shot.teaching import taught
from whenabouts.models.pooled import Pooled
from whenabouts.models.semi_markov import SemiMarkov
from whenabouts.runs.data import RunData
from whenabouts.scoring.every_pair import MIN_PROBABILITY, STEPS_AN_EPOCH, EveryPair
from whenabouts.scoring.validator import Validator
from whenabouts.storage.saved_model import MAX_SENTENCES

WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)
EVEN_ROWS, PRIOR_SPREAD = 200, 0.35  # With so many labelled rows, the network is expected to be worth half.
POINTS_A_NAT = 60.0  # One validation query that scores this many points more is worth a factor of e.


def pooled(network: SemiMarkov, dataset: RunData, task: Task, inferred_rows: int) -> Pooled:
    """Returns the model that answers. Its weight is what the labels' number suggests, as far as validation agrees."""
    if task.loader.blind:
        return Pooled(network=network)
    corpus, rows = dataset.corpus, [row for row in dataset.train if row.is_labelled]
    model = Pooled(FewShot(dataset.similarity), network)
    if len({sentence_key(row.query) for row in rows}) <= MAX_SENTENCES:
        few_shot = FewShot(dataset.similarity, FrameSpace.fit(corpus, np.unique(task.train.video_N)))
        joint_SD = corpus.joint_vectors(np.arange(len(corpus.sentence_index)))
        joint = {} if joint_SD is None else dict(zip(corpus.sentence_index, joint_SD, strict=True))
        examples = taught(few_shot, lambda _: corpus, rows + dataset.absent, joint)
        model = replace(model, few_shot=replace(few_shot, examples=examples))
    elif dataset.similarity is None:
        return model
    spans = len(rows) + inferred_rows
    expected, validator = spans**2 / (spans**2 + EVEN_ROWS**2), dataset.scorer.val

    def log_posterior(weight: float) -> float:
        score = _validation_score(replace(model, network_weight=weight), task, validator)
        return validator.labelled_queries * score / POINTS_A_NAT - ((weight - expected) / PRIOR_SPREAD) ** 2 / 2

    # The score has one peak, so a climb from the expected weight need not try them all.
    place = min(range(len(WEIGHTS)), key=lambda each: abs(WEIGHTS[each] - expected))
    tried: dict[int, float] = {}
    while new := [each for each in (place - 1, place, place + 1) if 0 <= each < len(WEIGHTS) and each not in tried]:
        tried |= {each: log_posterior(WEIGHTS[each]) for each in new}
        place = max(tried, key=tried.__getitem__)
    return replace(model, network_weight=WEIGHTS[place])


def _validation_score(model: Pooled, task: Task, validator: Validator) -> float:
    """Returns the mean of the best span's score, the detections' precision and their F1, or 0 if rows are too few."""
    if (best_span := validator.validation_score(ranked_spans(model, task.loader, task.val))) is None:
        return 0.0
    if 2 * len(np.unique(task.train.sentence_N)) > len(np.unique(pair_keys(task.train.video_N, task.train.sentence_N))):
        return best_span  # A sentence that is used once may well fit other videos, so a find there is no fault.
    pairs = EveryPair(validator.rows, task.loader.corpus, STEPS_AN_EPOCH)
    found = set_answers(model, task.loader, pairs.split, 0, MIN_PROBABILITY)[1]
    scores = pairs.scores(pairs.moments([each.moment_M3 for each in found]))
    return float(np.mean([best_span, *(scores[name] for name in ("detection_mAP", "F1_iou0.5") if scores)]))
