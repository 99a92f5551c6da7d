import json
import pickle

import h5py
import numpy as np
import pytest
import torch

import whenabouts
from helpers import cli
from whenabouts.features.source import Features
from whenabouts.features.timing import Timing, resample

ARRAY = np.arange(24, dtype=np.float32).reshape(6, 4)


def hdf5(folder, key, array):
    with h5py.File(folder / "all.h5", "w") as file:
        file[key] = array
    return folder / "all.h5"


def two_folders(folder):
    for name, half in [("left", ARRAY[:, :2]), ("right", np.vstack([ARRAY, ARRAY[:1]])[:, 2:])]:
        (folder / name).mkdir()
        np.save(folder / name / "v.npy", half)
    return [folder / "left", folder / "right"]


LAYOUTS = {
    "npy": lambda folder: np.save(folder / "v.npy", ARRAY),
    "npz": lambda folder: np.savez(folder / "v.npz", features=ARRAY, other=ARRAY[0]),
    "pt": lambda folder: torch.save(torch.from_numpy(ARRAY), folder / "v.pt"),
    "singleton axes": lambda folder: np.save(folder / "v.npy", ARRAY[:, None, None]),
    "id with extension": lambda folder: np.save(folder / "v.avi.npy", ARRAY),
    "flat HDF5": lambda folder: hdf5(folder, "v", ARRAY),
    "grouped HDF5": lambda folder: hdf5(folder, "v/c3d_features", ARRAY),
    "two files": lambda f: np.save(f / "v_rgb.npy", ARRAY[:, :2]) or np.save(f / "v_opt.npy", ARRAY[:, 2:]),
    "two folders": two_folders,
}


@pytest.mark.parametrize("video", ["v", "v.avi"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_array(layout, video, tmp_path):
    assert np.array_equal(Features(LAYOUTS[layout](tmp_path) or tmp_path, Timing()).read(video), ARRAY)


def test_a_video_of_one_step_keeps_its_time_axis(tmp_path):
    np.save(tmp_path / "v.npy", ARRAY[:1, None, None])
    assert Features(tmp_path, Timing()).read("v").shape == (1, 4)


@pytest.mark.parametrize(
    ("timing", "expected"),
    [(Timing(), [0, 4, 8]), (Timing(2.0), [0, 2, 4]), (Timing(1.0, 3.0), [0, 2, 7])],
    ids=["stretch", "fixed step", "window and stride"],
)
def test_the_three_timings_on_paper(timing, expected):
    steps = resample(np.array([[0.0], [4.0], [8.0]]), timing, duration=4.0, min_steps=3, max_steps=3)
    assert steps[:, 0] == pytest.approx(expected)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save(Trap(), tmp_path / "a.pt")
    np.save(tmp_path / "b.npy", np.array([Trap()]), allow_pickle=True)
    (tmp_path / "c.npy").write_bytes(pickle.dumps(Trap()))
    for video in "abc":
        with pytest.raises(whenabouts.InputError, match=f"video {video}"):
            Features(tmp_path, Timing()).read(video)
    assert not (tmp_path / "sprung").exists()


def test_the_check_names_every_video_at_fault(tmp_path):
    arrays = {"fine1": ARRAY, "fine2": ARRAY, "empty": ARRAY[:0], "nan": ARRAY * np.nan, "narrow": ARRAY[:, :3]}
    for name, array in (arrays | {"short": ARRAY[:2], "cut": ARRAY}).items():
        np.save(tmp_path / f"{name}.npy", array)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-9])
    lines = [f"{video},q,6,1,7" for video in [*arrays, "short", "cut", "absent"]]
    (tmp_path / "rows.csv").write_text("\n".join(["video,query,duration,start,end", *lines]))

    done = cli("data", "check", tmp_path / "rows.csv", "--features", tmp_path, "--json", check=False)

    report = json.loads(done.stdout)
    assert (done.returncode, report["rows"], report["repairs"]) == (2, 8, {"spans clipped to their video": 8})
    for video, problem in zip(["empty", "nan", "cut", "absent", "narrow"], report["problems"], strict=True):
        assert f"ideo {video}" in problem
    assert [warning.split()[1] for warning in report["warnings"]] == ["short"]


def test_clean_data_passes_the_check(data):
    report = whenabouts.check_data(data["data.train"], data["data.features"], step_seconds=1)
    assert (report["exact"], report["feature_width"], report["warnings"], report["problems"]) == (48, 48, [], [])
