import json
import subprocess
import sys

import pytest

from helpers import command, read_jsonl, words
from whenabouts.tracking.run import Experiment
from whenabouts.tracking.store import Store

HEAVY = "[name for name in ('torch', 'ray', 'mlflow') if name in sys.modules]"


def imported_by(*arguments):
    """Runs the program, and returns its last error line and the heavy libraries that it imported."""
    script = f"import atexit, sys; atexit.register(lambda: print({HEAVY})); from whenabouts.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    return done, done.stdout.splitlines()[-1]


def test_help_imports_nothing_heavy():
    done, imported = imported_by("train", "--help")
    assert (done.returncode, imported) == (0, "[]")


def test_a_mistake_is_one_line_and_comes_before_ray(data, tmp_path):
    done, imported = imported_by("train", *words(data, {"data.val": "nowhere.csv"}), "--out", tmp_path / "run")
    assert (done.returncode, imported) == (2, "['torch']")
    (line,) = done.stderr.splitlines()
    assert "nowhere.csv does not exist" in line
    assert not (tmp_path / "run").exists()


@pytest.mark.ray
def test_two_ray_workers_train_from_clicks_and_mlflow_has_it_all(data, tmp_path):
    given = {"method.name": "pfu", "labels.exact": 0, "train.epochs": 2, "cluster.workers": 2}
    done = command("train", *words(data, given), "--out", "run", cwd=tmp_path)
    assert "constant span" in done.stdout
    assert "full 2/2" in done.stderr

    moved = (tmp_path / "run").rename(tmp_path / "moved")
    result = json.loads((moved / "result.json").read_text())
    client = Experiment(Store(), "whenabouts").client
    run = client.get_run(result["mlflow_run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.params["cluster.workers"] == "2"
    assert {"fingerprint.train", "fingerprint.features"} < run.data.params.keys()
    assert run.data.metrics["test.R1_iou0.5"] == result["test"]["R1_iou0.5"]
    assert run.data.metrics["controls.constant.mIoU"] == result["controls"]["constant"]["mIoU"]
    curves = [f"partial/loss.{term}" for term in ("raml", "raun", "erml", "erun", "grounding")]
    for name in [*curves, "partial/pseudo_labels.mIoU", "full/loss.span", "full/val.mIoU"]:
        assert [point.step for point in client.get_metric_history(run.info.run_id, name)] == [1, 2]
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert {"result.json", "model.safetensors", "pseudo_labels.jsonl", "settings.yaml"} < artifacts

    answers = tmp_path / "answers.jsonl"
    asked = ["--queries", data["data.test"], "--features", data["data.features"], "--out", answers]
    assert imported_by("predict", moved, *asked)[1] == "['torch']"
    assert read_jsonl(answers) == read_jsonl(moved / "test_predictions.jsonl")
    scored = command("evaluate", "--labels", data["data.test"], "--predictions", answers, "--json")
    assert json.loads(scored.stdout) == result["test"]
