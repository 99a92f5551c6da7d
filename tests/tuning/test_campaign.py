import csv
import json
import os
from collections import Counter
from statistics import mean, stdev

import optuna
import pytest
import yaml

import whenabouts
from helpers import PROGRAM, Process, blocks, command, is_gone, mlflow_client, wait_until, words
from servers import NARROW
from whenabouts.io.location import Location
from whenabouts.runs.settings import load_settings
from whenabouts.tuning.early_stopping import EarlyStopper
from whenabouts.tuning.folder import CampaignFolder

SHORT = {"method.name": "supervised", "train.epochs": 3, "train.batch_size": 16, "model.context_width": 8}
SPACE = """
seeds: [0, 1]
space:
  train.lr: {low: 1e-5, high: 1e-2, log: true}
  model.width: {choice: [16, 32]}
  labels.exact: {grid: [0, 0.5, 1]}
"""


def trials(folder):
    return list(csv.DictReader((folder / "trials.csv").open())) if (folder / "trials.csv").exists() else []


@pytest.mark.ray
def test_a_killed_campaign_resumes_and_every_trial_has_its_true_status(quick_data, tmp_path):
    (tmp_path / "space.yaml").write_text(SPACE)
    out = tmp_path / "campaign"
    tune = ["tune", tmp_path / "space.yaml", *words(quick_data, SHORT), "--out", out, "--trials", 4]
    with Process([*PROGRAM, *tune]) as first:
        wait_until(lambda: first.is_alive() and any(row["status"] == "finished" for row in trials(out)))
        rays = first.family()
        first.popen.kill()
        wait_until(lambda: all(map(is_gone, rays)), seconds=20)
    done_before = {file: file.stat().st_mtime_ns for file in out.glob("trials/*/*/result.json")}
    assert 0 < len(trials(out)) < 12

    assert "labels.exact" in command(*tune).stdout
    rows = trials(out)
    assert done_before == {file: file.stat().st_mtime_ns for file in done_before}
    assert Counter(row["labels.exact"] for row in rows) == {"0": 4, "0.5": 4, "1": 4}
    assert len({row["train.lr"] for row in rows}) == 12
    assert {row["status"] for row in rows if row["labels.exact"] == "0"} == {"failed"}
    assert {row["status"] for row in rows if row["labels.exact"] != "0"} == {"finished", "stopped"}

    for share in ("0.5", "1"):
        finished = [row for row in rows if (row["labels.exact"], row["status"]) == (share, "finished")]
        (file,) = out.glob(f"best-*={share}.yaml")
        assert load_settings(file).train.lr == float(max(finished, key=lambda r: float(r["val.mIoU"]))["train.lr"])
        for row in finished:
            results = sorted(out.glob(f"trials/{int(row['trial']):04}/seed-[01]/result.json"))
            first, second = (json.loads(file.read_text())["val"]["mIoU"] for file in results)
            assert first != second
            assert float(row["val.mIoU"]) == pytest.approx(mean([first, second]))
            assert float(row["val.mIoU.std"]) == pytest.approx(stdev([first, second]))
            assert float(row["val.mIoU_low"]) < float(row["val.mIoU"]) < float(row["val.mIoU_high"])
            assert row["beats_controls"] in ("true", "false")
            assert float(row["controls.constant.mIoU"]) > 0
    assert load_settings(out / "best.yaml").data.test == quick_data["data.test"]
    assert not list(out.glob("trials/*/*/test_predictions.jsonl"))
    assert json.loads((out / "importances.json").read_text())["labels.exact=1"] == {}  # Too few trials.
    assert [study.n_trials for study in optuna.get_all_study_summaries(f"sqlite:///{out}/optuna.db")] == [4, 4, 4]

    client = mlflow_client()
    parent = client.get_run(json.loads((out / "campaign.json").read_text())["mlflow_run_id"])
    children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    statuses = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
    assert parent.info.status == "FINISHED"
    assert sorted((child.info.run_name.partition(":")[0], child.info.status) for child in children) == sorted(
        (f"trial-{row['trial']}", statuses[row["status"]]) for row in rows
    )
    assert f"The best is trial {parent.data.tags['best_trial']}," in parent.data.tags["mlflow.note.content"]
    assert {"report.html", "trials.json", "plots"} < {file.path for file in client.list_artifacts(parent.info.run_id)}
    done = next(child for child in children if child.info.status == "FINISHED")
    assert (done.data.params["seed"], "labels.exact=" in done.info.run_name, "verdict" in done.data.tags) == (
        "[0, 1]",
        True,
        True,
    )
    assert all(trial.curves for trial in CampaignFolder(Location.of(out)).trials() if trial.status == "stopped")

    whenabouts.report(out, tmp_path / "campaign.html")
    assert (tmp_path / "campaign.html").read_text().count(">stopped<") == sum(r["status"] == "stopped" for r in rows)
    with pytest.raises(whenabouts.InputError, match=r"train\.epochs was 3 and is now 7"):
        whenabouts.tune(tmp_path / "space.yaml", None, quick_data | SHORT | {"train.epochs": 7}, out=out)


@pytest.mark.ray
@pytest.mark.xdist_group("servers")
def test_trials_of_two_workers_go_on_after_one_fails(quick_data, cluster, s3, prefix, tmp_path):
    """Only the driver has the credentials of the campaign folder, and the file of the user's own method."""
    (tmp_path / "relabel.py").write_text(blocks("docs/methods.md", "python")[0])
    space = {"train.lr": {"grid": [1e30, 1e-3]}, "method.seconds": {"grid": [5.0]}}
    (tmp_path / "space.yaml").write_text(yaml.safe_dump({"space": space}))
    given = SHORT | {"method.name": "relabel:Relabel", "labels.exact": 0.5, "train.epochs": 1, "cluster.workers": 2}
    command(
        "tune",
        tmp_path / "space.yaml",
        *words(quick_data, given),
        "--out",
        prefix,
        cwd=tmp_path,
        env=os.environ | cluster.joining | NARROW,
    )
    failed, finished = csv.DictReader(Location.of(s3("team/run/trials.csv")).read_bytes().decode().splitlines())
    assert (failed["status"], finished["status"]) == ("failed", "finished")
    assert "is not finite" in failed["note"]
    trial = Location.of(s3("team/run/trials/0001/trial.json")).read_json()
    run = mlflow_client().get_run(trial["mlflow_run_id"])
    assert (run.data.params["method.name"], run.data.params["method.seconds"]) == ("relabel:Relabel", "5.0")
    assert any("round2" in name for name in run.data.metrics)
    assert float(finished["test.mIoU"]) > 0


def test_early_stopping_compares_only_within_a_bracket():
    stopper = EarlyStopper()
    assert not any(stopper.should_stop("rich", 0, epoch, 50.0) for epoch in (1, 2))
    assert not any(stopper.should_stop("poor", 1, epoch, 10.0) for epoch in (1, 2))
    assert [stopper.should_stop("rich", 2, epoch, 10.0) for epoch in (1, 2)] == [False, True]


def test_a_resumed_campaign_stops_trials_as_an_unbroken_one_does():
    curves = [("cell", trial, [score] * 2) for trial, score in enumerate([50.0, 60.0, 10.0, 20.0, 30.0])]
    resumed = EarlyStopper()
    resumed.remember(curves)
    assert [resumed.should_stop("cell", 5, epoch, 55.0) for epoch in (1, 2)] == [False, False]
    assert [resumed.should_stop("cell", 6, epoch, 50.0) for epoch in (1, 2)] == [False, False]
    assert not resumed.should_stop("cell", 2, 2, 10.0)  # A trial that goes on is not judged again for that epoch.
