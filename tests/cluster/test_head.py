"""The private Ray, which starts beside the reading of a run's data."""

import os
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import whenabouts
from helpers import PROGRAM, QUICK, Process, is_gone, wait_until, words
from whenabouts.cluster.head import private_head
from whenabouts.cluster.start import PRIVATE


@contextmanager
def held_at_its_data(data, folder, verb="train"):
    """Yields a command whose Ray has started, and the pipe on which it waits before it reads its data."""
    os.mkfifo(pipe := folder / "hold")
    program = (
        "import whenabouts.runs.data as data, whenabouts.cli\n"
        "load = data.load_dataset\n"
        f"data.load_dataset = lambda *given: (open({str(pipe)!r}).read(), load(*given))[1]\n"
        "whenabouts.cli.main()"
    )
    (folder / "space.yaml").write_text("space: {train.lr: {grid: [0.001]}}")
    arguments = [verb, *[folder / "space.yaml"] * (verb == "tune"), *words(data), "--out", folder / "out"]
    with Process([PROGRAM[0], "-c", program, *arguments]) as run:
        wait_until(lambda: run.is_alive() and run.named("--raylet_socket_name"))
        yield run, pipe


@pytest.mark.ray
@pytest.mark.parametrize("verb", ["train", "tune"])
def test_bad_data_is_told_in_one_line_and_leaves_no_ray(quick_data, tmp_path, verb):
    with held_at_its_data(quick_data | {"data.val": f"{tmp_path}/missing.csv"}, tmp_path, verb) as (run, pipe):
        rays = run.family()
        pipe.write_text("")
        assert run.popen.wait(60) == 2
        (line,) = run.output.splitlines()
        assert "missing.csv" in line
        wait_until(lambda: all(map(is_gone, rays)), seconds=20)


@pytest.mark.ray
def test_a_ray_that_is_still_starting_has_its_own_home_and_dies_with_its_driver(quick_data, tmp_path):
    with held_at_its_data(quick_data, tmp_path) as (run, _):
        rays, (head,) = run.family(), run.popen.children()
        home = Path(head.environ()["HOME"])
        assert (home / "ray_bootstrap_config.yaml").exists()
        assert head.environ()["RAY_AUTH_MODE"] == "token"
        run.popen.kill()
        wait_until(lambda: all(map(is_gone, rays)), seconds=20)
    assert not home.exists()


def test_a_finished_run_starts_no_ray(quick_data, tmp_path, monkeypatch):
    result = whenabouts.train(None, quick_data | QUICK, out=tmp_path)
    monkeypatch.setattr("whenabouts.cluster.start.private_head", lambda *_: pytest.fail("It started Ray."))
    assert whenabouts.train(None, quick_data | QUICK | {"cluster.ray": True}, out=tmp_path) == result


def test_a_ray_that_cannot_start_says_why():
    before = psutil.Process().children()
    no_folder = {"RAY_TMPDIR": "/dev/null/nowhere"}
    with private_head(1, PRIVATE | no_folder) as head, pytest.raises(whenabouts.WhenaboutsError, match="/dev/null"):
        _ = head.address
    assert set(psutil.Process().children()) <= set(before)
