"""Real servers on loopback. Each is ended by its own process id."""

import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import pytest

from helpers import Process, free_port, wait_until
from whenabouts.cluster.head import private_home
from whenabouts.cluster.start import PRIVATE
from whenabouts.io.location import Location

NARROW = {"AWS_ACCESS_KEY_ID": "narrow", "AWS_SECRET_ACCESS_KEY": "hush"}

# `ray start --address` refuses to stay on loopback, so this does what it would.
JOIN = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
where = {"gcs_address": sys.argv[1], "node_ip_address": "127.0.0.1", "dashboard_agent_listen_port": 0}
where["temp_dir"] = sys.argv[2]
node = Node(RayParams(num_cpus=1, object_store_memory=2**27, include_log_monitor=False, **where))
print("Ray runtime started")
signal.pause()
"""


def answers(url):
    try:
        return urlopen(url, timeout=5).status == 200
    except OSError:
        return False


@contextmanager
def serving(arguments, health, **options):
    with Process([sys.executable, "-m", *map(str, arguments)], **options) as server:
        wait_until(lambda: server.is_alive() and answers(health))
        yield server


@pytest.fixture(scope="session")
def s3():
    """Turns a path into the URI of that path in a bucket."""
    port = free_port()
    with serving(["s3_server", port], f"http://127.0.0.1:{port}/moto-api/", cwd=Path(__file__).parent):
        query = f"scheme=http&endpoint_override=127.0.0.1:{port}&region=us-east-1&allow_bucket_creation=true"
        yield lambda path: f"s3://key:hush@bucket/{path}?{query}"


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    """It takes artifacts over HTTP, so a run shares no disk with it."""
    port, folder = free_port(), tmp_path_factory.mktemp("mlflow")
    arguments = ["mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    del variables["MLFLOW_TRACKING_URI"]
    with serving(arguments, f"http://127.0.0.1:{port}/health", cwd=folder, env=variables):
        yield f"http://127.0.0.1:{port}"


@dataclass
class Cluster:
    dashboard: str
    token: dict
    replace_node: object
    """Kills the second node, if there is one, and starts a new one."""
    joining: dict
    """The environment in which a command joins it without a job."""


@pytest.fixture(scope="session")
def cluster():
    """Two nodes of one CPU that ask for a token. The second has a disk folder of its own."""
    with head_with("--num-cpus=1") as started:
        started.replace_node()
        yield started


@pytest.fixture
def bare_head():
    """As KubeRay starts it for its autoscaler, of which there is none here."""
    with head_with("--num-cpus=0", "--no-monitor", "--include-dashboard=false") as started:
        yield started


@contextmanager
def head_with(*flags):
    gcs, dashboard, started = free_port(), free_port(), []
    with private_home() as home:
        models = os.environ.get("HF_HOME") or os.path.expanduser("~/.cache/huggingface")
        variables = os.environ | PRIVATE | {"HOME": home, "HF_HOME": models}
        variables["RAY_health_check_period_ms"] = "500"  # So that a killed node is soon given up.

        def node(*arguments, **more):
            started.append(Process([sys.executable, *arguments], env=variables | more))
            started[-1].wait_for("Ray runtime started")
            return started[-1]

        def replace_node():
            if len(started) > 1:
                started[-1].end()
            own = f"{home}/{len(started)}"
            return node("-uc", JOIN, f"127.0.0.1:{gcs}", own, WHENABOUTS_CACHE=f"{own}/cache")

        ports = {"port": gcs, "dashboard-port": dashboard, "ray-client-server-port": free_port()}
        ports |= dict.fromkeys(["dashboard-agent-listen-port", "min-worker-port", "max-worker-port"], 0)
        head = ["--head", "--block", *flags, f"--object-store-memory={2**27}", f"--temp-dir={home}"]
        head += ["--include-log-monitor=false"]
        try:
            node("-um", "ray.scripts.scripts", "start", *head, *(f"--{name}={port}" for name, port in ports.items()))
            token, joining = {"RAY_AUTH_TOKEN": PRIVATE["RAY_AUTH_TOKEN"]}, {"RAY_ADDRESS": f"127.0.0.1:{gcs}"}
            yield Cluster(f"http://127.0.0.1:{dashboard}", token, replace_node, PRIVATE | joining)
        finally:
            for process in reversed(started):
                process.end()


@pytest.fixture
def prefix(s3):
    """The URI, with no credentials in it, of all that the key `narrow` can reach."""
    Location.of(s3("other")).write_bytes(b"")
    Location.of(s3("team")).remove_folder()
    return s3("team/run").replace("key:hush@", "")
