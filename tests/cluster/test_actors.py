import os
import sys

import pytest

from helpers import Process

SLOW_FILE = """
import sys, ray
from whenabouts.cluster.actors import EventQueue, FileServer
from whenabouts.cluster.start import connected
from whenabouts.io.location import Location
with connected(None):
    server, events, file = FileServer(), EventQueue(), Location.of(sys.argv[2])
    stuck = server.actor.read_chunk.remote(sys.argv[1], 0)
    server.write(file, b"saved")
    events.put("told")
    print(server.read(file), events.take_all(), "waiting:", len(ray.wait([stuck], timeout=0)[1]))
"""


@pytest.mark.ray
@pytest.mark.xdist_group("servers")
def test_a_file_that_never_answers_holds_up_no_checkpoint_and_no_event(cluster, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    arguments = [sys.executable, "-c", SLOW_FILE, tmp_path / "pipe", tmp_path / "checkpoint"]
    with Process(arguments, env=os.environ | cluster.joining) as program:
        assert program.popen.wait(120) == 0, program.output
        assert "b'saved' ['told'] waiting: 1" in program.output
