import pytest

from whenabouts.core.rows import Row
from whenabouts.labels.repair import CLIPPED_CLICK, CLIPPED_SPAN, EMPTY_SPAN, repair


@pytest.mark.parametrize(
    ("given", "fitted", "counted"),
    [
        ({"start": 0, "end": 10, "glance": 10}, {}, []),
        ({"start": -1, "end": 11}, {"start": 0, "end": 10}, [CLIPPED_SPAN]),
        ({"start": 5, "end": 2}, {}, [EMPTY_SPAN]),
        ({"start": 11, "end": 12}, {"start": 10, "end": 10}, [EMPTY_SPAN]),
        ({"glance": 9, "glance_end": 12}, {"glance_end": 10}, [CLIPPED_CLICK]),
        ({"start": 5, "end": 12, "glance": 11}, {"end": 10, "glance": 10}, [CLIPPED_SPAN, CLIPPED_CLICK]),
        ({"duration": None, "start": -1, "end": 500}, {"start": 0}, [CLIPPED_SPAN]),
    ],
)
def test_labels_are_fitted_to_the_video_and_each_change_is_counted(given, fitted, counted):
    times = {"duration": 10} | given
    rows, repairs = repair([Row("a", "v", "q", **times)] * 2)
    assert rows == [Row("a", "v", "q", **times | fitted)] * 2
    assert repairs == dict.fromkeys(counted, 2)
