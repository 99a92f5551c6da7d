import json
import os
import socket
import time

import pytest

import whenabouts
from helpers import QUICK, wait_until
from whenabouts.io import lock
from whenabouts.io.location import Location

pytestmark = pytest.mark.xdist_group("servers")

SHORT = {"method.name": "supervised", "train.epochs": 1, "train.batch_size": 16}


def test_credentials_for_one_prefix_are_enough(data, s3, prefix):
    out = prefix.replace("://", "://narrow:hush@")
    with pytest.raises(whenabouts.WhenaboutsError, match="ACCESS_DENIED"):
        (Location.of(out).parent / "outside").write_bytes(b"")
    result = whenabouts.train(None, data | QUICK | SHORT, out=out)
    assert Location.of(s3("team/run/result.json")).read_json() == result
    assert not Location.of(s3("team/run/checkpoints")).files()
    assert not Location.of(s3(f"team/run/{lock.LOCK}")).exists()


@pytest.mark.parametrize("is_noticed_in_time", [True, False])
def test_a_lease_that_was_taken_over_is_left_to_its_new_holder(s3, monkeypatch, is_noticed_in_time):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 1.0)
    folder, theirs = Location.of(s3(f"leased-{is_noticed_in_time}")), {"host": "other", "pid": 1, "token": "theirs"}

    def work():
        with lock.locked(folder):
            (folder / lock.LOCK).write_json(theirs)
            wait_until(lambda: not is_noticed_in_time, seconds=10)

    if is_noticed_in_time:
        with pytest.raises(whenabouts.WhenaboutsError, match="Another process has taken over"):
            work()
    else:
        work()
    assert json.loads((folder / lock.LOCK).read_bytes()) == theirs
    with pytest.raises(whenabouts.InputError, match="Another process is working"), lock.locked(folder):
        pass


def test_a_lease_is_renewed_for_as_long_as_it_is_held(s3, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.2)
    file = Location.of(s3("renewed")) / lock.LOCK
    with lock.locked(file.parent):
        first = file.info().mtime_ns
        time.sleep(1.5)
        assert file.info().mtime_ns > first
    assert not file.exists()


def test_a_lease_whose_holder_is_dead_or_silent_is_taken(s3, monkeypatch):
    file = Location.of(s3("lapsed")) / lock.LOCK
    file.write_json({"host": socket.gethostname(), "pid": 2**22 + 1, "token": "dead"})
    with lock.locked(file.parent):
        assert file.read_json()["pid"] == os.getpid()
    file.write_json({"host": "other", "pid": 1, "token": "silent"})
    monkeypatch.setattr(lock, "LAPSE_SECONDS", 0.0)
    with lock.locked(file.parent):
        assert file.read_json()["pid"] == os.getpid()
