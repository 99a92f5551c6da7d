import json
import os
import time

import pytest

import whenabouts
from helpers import QUICK, command, wait_until, words
from whenabouts.io import lock
from whenabouts.io.location import Location

pytestmark = pytest.mark.xdist_group("servers")

NARROW = {"AWS_ACCESS_KEY_ID": "narrow", "AWS_SECRET_ACCESS_KEY": "hush"}
SHORT = {"method.name": "supervised", "train.epochs": 1, "train.batch_size": 16}


@pytest.fixture
def prefix(s3):
    """The URI, with no credentials in it, of all that the key `narrow` can reach."""
    Location.of(s3("other")).write_bytes(b"")
    Location.of(s3("team")).remove_folder()
    return s3("team/run").replace("key:hush@", "")


def test_credentials_for_one_prefix_are_enough(data, s3, prefix):
    out = prefix.replace("://", "://narrow:hush@")
    with pytest.raises(whenabouts.WhenaboutsError, match="ACCESS_DENIED"):
        (Location.of(out).parent / "outside").write_bytes(b"")
    result = whenabouts.train(None, data | QUICK | SHORT, out=out)
    assert Location.of(s3("team/run/result.json")).read_json() == result
    assert not Location.of(s3("team/run/checkpoints")).files()
    assert not Location.of(s3(f"team/run/{lock.LOCK}")).exists()


@pytest.mark.ray
@pytest.mark.parametrize("given", ["by submit", "to the driver alone"])
def test_credentials_that_the_nodes_lack_reach_the_checkpoints(data, cluster, s3, prefix, given):
    train = ["train", *words(data, SHORT), "--out", prefix]
    if given == "by submit":
        variables = [f"--env={name}={value}" for name, value in NARROW.items()]
        command("submit", "--address", cluster.dashboard, *variables, "--", *train, env=os.environ | cluster.token)
    else:
        command(*train, env=os.environ | cluster.joining | NARROW)
    assert Location.of(s3("team/run/result.json")).read_json()["test"]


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
