import tracemalloc

import numpy as np
import pytest

from footage import steady, write_video
from whenabouts import InputError
from whenabouts.features.footage import Footage
from whenabouts.io.location import Location


def shades(path, step=1.0):
    footage = Footage(Location.of(path))
    return [round(np.asarray(image)[-4, -4, 0] / 50) * 50 for image in footage.steps(step)], footage.duration


def test_a_variable_frame_rate_does_not_shift_the_steps(tmp_path):
    frames = steady(1) | {1.0: 50, 3.2: 100} | {4 + time: 150 for time in steady(0.8)}
    assert shades(write_video(tmp_path / "v.mp4", frames)) == ([0, 50, 50, 100, 150], pytest.approx(4.8))


def test_a_clip_shorter_than_half_a_step_has_one_step(tmp_path):
    assert shades(write_video(tmp_path / "v.mp4", steady(0.4, lambda _: 100))) == ([100], pytest.approx(0.4))


def test_a_phones_picture_is_turned_upright(tmp_path):
    (image,) = Footage(Location.of(write_video(tmp_path / "v.mp4", steady(1), rotation=-90))).steps(1.0)
    assert image.size == (32, 64)
    assert [np.asarray(image)[4, column, 0] > 128 for column in (4, -4)] == [False, True]


def test_memory_does_not_grow_with_the_length(tmp_path):
    def peak(seconds):
        footage = Footage(Location.of(write_video(tmp_path / f"{seconds}.mp4", steady(seconds))))
        tracemalloc.start()
        assert sum(1 for _ in footage.steps(0.1)) == 10 * seconds
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10) * 2 > peak(100)


def test_a_playlist_posing_as_a_video_opens_no_other_file(tmp_path):
    write_video(tmp_path / "private.mp4", steady(1))
    (tmp_path / "v.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        with pytest.raises(InputError, match="cannot be decoded"):
            shades(tmp_path / "v.mp4")


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
def test_a_video_past_the_limit_is_refused_before_its_first_frame(name, tmp_path):
    path = write_video(tmp_path / name, dict.fromkeys(range(0, 37 * 3600, 600), 0))
    with pytest.raises(InputError, match=f"{name} runs past the limit of 36 hours"):
        next(Footage(Location.of(path)).steps(1.0))


def test_a_short_video_whose_clock_starts_past_the_limit_is_read(tmp_path):
    path = write_video(tmp_path / "v.mkv", {40 * 3600 + time: 100 for time in steady(2)})
    assert shades(path) == ([100, 100], pytest.approx(2))
