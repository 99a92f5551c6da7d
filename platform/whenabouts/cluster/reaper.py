"""Ends what a private Ray leaves behind when its driver is killed. Ray's agents would stay for another minute.

It runs as a script of its own, so that it imports next to nothing.
"""

import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

POLL_SECONDS = 0.5


@contextmanager
def reaped() -> Iterator[None]:
    """Runs the reaper script beside the block.

    The script's input closes when the block ends, or when this process dies in any way.
    """
    with subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, start_new_session=True):
        yield


def _reap() -> None:
    driver, seen = psutil.Process(psutil.Process().ppid()), set()
    while not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
        with suppress(psutil.Error):
            seen |= {each for child in driver.children() if child.name() == "raylet" for each in child.children()}
    for process in seen:
        with suppress(psutil.Error):
            process.kill()  # psutil makes sure that the id has not passed to another process.


if __name__ == "__main__":
    _reap()
