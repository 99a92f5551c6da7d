import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whenabouts.data.crops import Crop, random_crops, training_batches

SPANS = st.lists(
    st.lists(st.integers(0, 500), min_size=2, max_size=2, unique=True).map(sorted), min_size=1, max_size=30
)


@given(SPANS, st.integers(16, 600), st.integers(0, 9))
def test_crops_hold_every_span_once_and_stay_small(spans, size, seed):
    spans = np.array(spans)
    crops = list(random_crops(np.arange(len(spans)), spans, 500, size, np.random.default_rng(seed)))
    assert sorted(np.concatenate([crop.rows for crop in crops])) == [*range(len(spans))]
    assert size < 500 or len(crops) == 1
    for rows, first, steps in crops:
        assert 0 <= first <= spans[rows].min() < spans[rows].max() <= first + steps <= 500
        assert steps <= size or size < np.diff(spans[rows]).min() <= np.diff(spans[rows]).max() == steps


def test_a_batch_ends_at_its_steps_or_at_its_rows():
    def sizes(rows, steps):
        crops = [Crop(np.arange(rows) + rows * number, 0, steps) for number in range(12)]
        batches = training_batches(crops, 20, 300, np.random.default_rng(0))
        assert sorted(np.concatenate([batch.row_B for batch in batches])) == [*range(12 * rows)]
        return {(len(batch), len(batch.steps_V)) for batch in batches}

    assert (sizes(5, 10), sizes(5, 150), sizes(40, 10)) == ({(20, 4)}, {(10, 2)}, {(20, 1)})
    assert sizes(3, 40_000) == {(1, 1)}
