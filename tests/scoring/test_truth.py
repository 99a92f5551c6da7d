import numpy as np
import pytest

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Row
from whenabouts.scoring.truth import Truth

CLICK_ONLY = [Row("click", "v", "q", 10, glance=1)]


def test_groups_without_a_span_are_passed_over_with_their_predictions():
    two_answers = [Row("a", "v", "q", 10, 0, 1), Row("a", "v", "q", 10, 4, 8)]
    truth = Truth.of([CLICK_ONLY, two_answers, [Row("b", "v", "q", 10, 0, 2)]])
    scores = truth.score(np.array([[[9, 10]], [[4, 8]], [[0, 1]]]))
    assert (len(truth), scores["rows"], scores["mIoU"]) == (2, 2, 75)


def test_clicks_alone_cannot_be_scored():
    truth = Truth.of([CLICK_ONLY])
    assert len(truth) == 0
    with pytest.raises(InputError, match="No row has an exact span"):
        truth.score(np.zeros((1, 1, 2)))
