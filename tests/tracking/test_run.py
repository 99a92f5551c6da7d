import json
from urllib.request import urlopen

import pytest

from helpers import PROGRAM, Process, cli, free_port, is_gone, mlflow_client, wait_until
from servers import answers


def test_mlflow_has_the_settings_curves_scores_and_files(trained):
    result, client = json.loads((trained / "result.json").read_text()), mlflow_client()
    run = client.get_run(result["mlflow_run_id"])
    assert (run.info.status, run.data.params["method.name"]) == ("FINISHED", "pfu")
    assert {"fingerprint.train", "fingerprint.features"} < run.data.params.keys()
    assert run.data.metrics["test.R1_iou0.5"] == result["test"]["R1_iou0.5"]
    assert run.data.metrics["controls.constant.mIoU"] == result["controls"]["constant"]["mIoU"]
    curves = [f"partial/loss.{term}" for term in ("raml", "raun", "erml", "erun", "grounding")]
    for name in [*curves, "partial/pseudo_labels.mIoU", "full/loss.span", "full/val.mIoU"]:
        assert [point.step for point in client.get_metric_history(run.info.run_id, name)] == [1, 2]
    artifacts = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert {"result.json", "model.safetensors", "pseudo_labels.jsonl", "settings.yaml"} < artifacts


def test_the_ui_serves_this_machines_runs_until_it_is_stopped(trained):
    port, run_id = free_port(), json.loads((trained / "result.json").read_text())["mlflow_run_id"]
    address = f"http://127.0.0.1:{port}"
    with Process([*PROGRAM, "ui", "--port", port]) as ui:
        wait_until(lambda: ui.is_alive() and answers(address))
        assert (
            json.load(urlopen(f"{address}/api/2.0/mlflow/runs/get?run_id={run_id}"))["run"]["info"]["run_name"] == "run"
        )
        assert "Try another --port" in cli("ui", "--port", port, check=False).stderr
        servers = ui.family()
        ui.popen.terminate()
        assert ui.popen.wait(60) == 0
        wait_until(lambda: all(map(is_gone, servers)), seconds=20)


@pytest.mark.parametrize(("uri", "message"), [("sqlite:///none.db", "no runs in"), ("http://127.0.0.1:1", "its own")])
def test_the_ui_says_where_it_has_nothing_to_serve(uri, message, tmp_path):
    done = cli("ui", "--uri", uri, check=False, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
