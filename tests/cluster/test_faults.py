"""Runs that are killed, interrupted or starved, as real processes."""

import json
import os
import signal
import socket
import threading

import pytest

import whenabouts
from helpers import PROGRAM, QUICK, Process, cli, is_gone, mlflow_client, wait_until, words
from whenabouts.io.location import Location
from whenabouts.io.lock import locked
from whenabouts.tracking.run import TrackedRun

LONG = {"method.name": "pfu", "labels.exact": 0, "train.epochs": 8, "train.batch_size": 16}


def run_id(folder):
    return json.loads((folder / "run.json").read_text())["mlflow_run_id"]


@pytest.mark.ray
def test_a_run_outlives_sigkill_a_lost_worker_and_ctrl_c_with_the_same_predictions(quick_data, tmp_path):
    whenabouts.train(None, quick_data | QUICK | LONG, out=tmp_path / "unbroken")
    folder = tmp_path / "broken"
    train = [*PROGRAM, "train", *words(quick_data, LONG), "--out", folder]

    with Process(train) as run:
        run.wait_for("partial 1/8")
        (worker,) = run.named("RayTrainWorker")
        unused = ["monitor.py", "dashboard.py", "DatasetManager", "Cleaner", "Coordinator", "FileActor"]
        assert [title for title in unused if run.named(title)] == []
        worker.kill()
        run.wait_for("A worker was lost")
        wait_until((folder / "checkpoints" / "full.safetensors").exists)
        rays = run.family()
        run.popen.kill()
        wait_until(lambda: all(map(is_gone, rays)), seconds=20)
    assert not (folder / "result.json").exists()
    first_id = run_id(folder)

    with Process([*train, "cluster.ray=false"]) as run:
        run.wait_for("Resuming")
        run.popen.send_signal(signal.SIGINT)
        assert run.popen.wait(60) == 130
        assert "run the same command again to resume" in run.output
        assert "Traceback" not in run.output

    result = whenabouts.train(None, quick_data | QUICK | LONG, out=folder)
    for name in ("test_predictions.jsonl", "pseudo_labels.jsonl", "model.safetensors"):
        assert (folder / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    assert result["mlflow_run_id"] == first_id
    assert mlflow_client().get_run(first_id).info.status == "FINISHED"
    assert [point.step for point in mlflow_client().get_metric_history(first_id, "full/val.mIoU")] == [*range(1, 9)]


def test_a_second_process_is_refused(data, tmp_path):
    with locked(Location.of(tmp_path)):
        done = cli("train", *words(data, QUICK), "--out", tmp_path, check=False)
    assert done.returncode == 2
    assert "Another process is working in" in done.stderr


def test_a_tracking_server_that_is_down_is_named_before_any_work(data, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(whenabouts.WhenaboutsError, match=f"Cannot log to MLflow at {uri}"):
            whenabouts.train(None, data | QUICK | {"tracking.uri": uri}, out=tmp_path)
    assert not (tmp_path / "run.json").exists()


class Link:
    """Passes connections on to a server, until it is cut."""

    def __init__(self, port):
        self.port, self.is_cut, self.door = port, False, socket.create_server(("127.0.0.1", 0))
        self.uri = f"http://127.0.0.1:{self.door.getsockname()[1]}"
        threading.Thread(target=self._admit, daemon=True).start()

    def _admit(self):
        while True:
            near, far = self.door.accept()[0], socket.create_connection(("127.0.0.1", self.port))
            for pair in ((near, far), (far, near)):
                threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        try:
            while (chunk := source.recv(65536)) and not self.is_cut:
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)
        except OSError:
            return


@pytest.mark.xdist_group("servers")
def test_a_tracking_server_that_is_lost_costs_no_work(quick_data, tmp_path, mlflow_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    link, send = Link(int(mlflow_server.rpartition(":")[2])), TrackedRun.epoch

    def cut_after_an_epoch(record, epoch):
        send(record, epoch)
        link.is_cut = True

    monkeypatch.setattr(TrackedRun, "epoch", cut_after_an_epoch)
    given = quick_data | QUICK | {"method.name": "supervised", "tracking.uri": link.uri}
    with pytest.raises(whenabouts.WhenaboutsError, match="The run is finished and whole"):
        whenabouts.train(None, given, out=tmp_path)
    written, link.is_cut = (tmp_path / "model.safetensors").stat().st_mtime_ns, False

    result, client = whenabouts.train(None, given, out=tmp_path), mlflow_client(mlflow_server)
    assert (tmp_path / "model.safetensors").stat().st_mtime_ns == written
    assert client.get_run(result["mlflow_run_id"]).data.metrics["test.mIoU"] == result["test"]["mIoU"]
    assert [point.step for point in client.get_metric_history(run_id(tmp_path), "supervised/val.mIoU")] == [1, 2]


@pytest.mark.skipif(not os.path.exists("/proc"), reason="needs Linux, to limit another process")
def test_a_disk_that_takes_no_more_keeps_the_last_checkpoint(quick_data, tmp_path):
    import resource

    given = quick_data | QUICK | {"method.name": "supervised", "train.epochs": 20}
    with Process([*PROGRAM, "train", *words(given), "--out", tmp_path / "run"]) as run:
        run.wait_for("supervised 1/20")
        run.popen.rlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))
        assert run.popen.wait(120) == 1
        assert "Cannot write" in run.output
        assert "Traceback" not in run.output
    assert [file.name for file in (tmp_path / "run" / "checkpoints").iterdir()] == ["supervised.safetensors"]
    assert whenabouts.train(None, given, out=tmp_path / "run")["test"]
