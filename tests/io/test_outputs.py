"""No command destroys a user's file."""

import os
import shutil

import h5py
import numpy as np
import pytest

import whenabouts
from footage import steady, write_video
from helpers import QUICK, mlflow_client, read_jsonl
from whenabouts import InputError

CLICKS = "video,query,glance\nv,someone waves,3\n"


@pytest.fixture(scope="module")
def work(data, tmp_path_factory):
    """A folder with its own copy of the data, and a run that was trained beside a file of the user's."""
    folder = tmp_path_factory.mktemp("work")
    for name in ("train", "test"):
        shutil.copy(data[f"data.{name}"], folder)
    shutil.copytree(data["data.features"], folder / "features")
    with h5py.File(folder / "features.h5", "w") as file:
        file.update({each.stem: np.load(each) for each in (folder / "features").iterdir()})
    (folder / "run").mkdir()
    (folder / "run" / "passwords.txt").write_text("mine")
    given = {"data.train": folder / "train.jsonl", "data.features": folder / "features", "labels.exact": 0.5}
    whenabouts.train(None, QUICK | given, out=folder / "run")
    return folder


COMMANDS = {
    "suggest": lambda work, out: whenabouts.suggest(work / "run", 2, out),
    "predict": lambda work, out: whenabouts.predict(work / "run", work / "test.jsonl", work / "features.h5", out),
    "import": lambda work, out: whenabouts.import_labels(work / "test.jsonl", out),
    "report": lambda work, out: whenabouts.report(work / "run", out),
}
OF_THE_RUN = ["train.jsonl", "features/val-000.npy", "run/pseudo_labels.jsonl", "run/model.safetensors"]
INPUTS = [
    *((command, name) for command in ("suggest", "predict", "report") for name in OF_THE_RUN),
    ("predict", "test.jsonl"),
    ("predict", "features.h5"),
    ("import", "test.jsonl"),
]


def out_for(command, folder):
    return folder / ("out.html" if command == "report" else "out.jsonl")


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(("command", "name"), INPUTS)
def test_an_input_is_refused_under_any_name(command, name, link, work, tmp_path):
    link(work / name, out := out_for(command, tmp_path))
    with pytest.raises(InputError, match="would replace"):
        COMMANDS[command](work, out)
    assert out.samefile(work / name)


def test_an_import_spares_its_durations_and_what_its_input_links_to(tmp_path):
    (tmp_path / "labels.csv").write_text(CLICKS)
    (tmp_path / "lengths.csv").write_text("video,duration\nv,9\n")
    (tmp_path / "link.csv").symlink_to("labels.csv")
    for name in ("labels.csv", "lengths.csv"):
        with pytest.raises(InputError, match=f"would replace .*{name}"):
            whenabouts.import_labels(tmp_path / "link.csv", tmp_path / name, durations=[tmp_path / "lengths.csv"])


@pytest.mark.parametrize("command", COMMANDS)
def test_another_file_is_kept_and_the_same_output_is_not(command, work, tmp_path, caplog):
    (out := out_for(command, tmp_path)).write_text(CLICKS)
    (earlier := out.with_stem("out.backup-1")).write_text("kept last week")
    for _ in range(2):
        COMMANDS[command](work, out)
    kept = out.with_stem("out.backup-2")
    assert sorted(tmp_path.iterdir()) == [earlier, kept, out]
    assert (earlier.read_text(), kept.read_text()) == ("kept last week", CLICKS)
    assert out.read_text() != CLICKS
    assert f"kept as {kept}" in caplog.text


def test_predictions_do_not_pass_for_a_table(work, tmp_path):
    with pytest.raises(InputError, match=r"End its name in \.jsonl"):
        COMMANDS["predict"](work, tmp_path / "p.csv")
    COMMANDS["predict"](work, work / "run" / "answers.json")
    assert len(read_jsonl(work / "run" / "answers.json")) == 12


def test_a_run_uploads_only_its_own_files(work):
    run_id = whenabouts.train(work / "run" / "settings.yaml", out=work / "run")["mlflow_run_id"]
    uploaded = {file.path for file in mlflow_client().list_artifacts(run_id)}
    assert "result.json" in uploaded
    assert "passwords.txt" not in uploaded


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("train", name) for name in ("settings.yaml", "result.json", "model.json", "pseudo_labels.jsonl")),
        *(("tune", name) for name in ("trials.csv", "optuna.db", "best-01-mine.yaml")),
        *(("demo", name) for name in ("settings.yaml", "data/val.jsonl", "data/features/test-000.npy")),
        *(("extract", name) for name in ("features.json", "records/v.json", "v.npy")),
    ],
)
def test_a_folder_is_refused_if_a_file_in_it_would_be_replaced(command, name, data, tmp_path):
    out = tmp_path / "out"
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"mine": 1}')
    (tmp_path / "space.yaml").write_text("space: {seed: {grid: [1, 2]}}")
    commands = {
        "train": lambda: whenabouts.train(None, data | QUICK, out=out),
        "tune": lambda: whenabouts.tune(tmp_path / "space.yaml", None, data, out=out),
        "demo": lambda: whenabouts.demo(out),
        "extract": lambda: whenabouts.extract(write_video(tmp_path / "v.mp4", steady(1)), out),
    }
    with pytest.raises(InputError, match="could be lost"):
        commands[command]()
    assert {file: file.read_text() for file in out.rglob("*") if file.is_file()} == {out / name: '{"mine": 1}'}
