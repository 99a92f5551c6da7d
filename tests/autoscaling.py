"""Ray's real autoscaler on loopback, with the node types of ray_cluster.yaml.

Its nodes outlive the head and share a fixed port, so it runs in network and process namespaces of its own.
"""

import os
import shlex
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, UNSHARE, Process, may_make_namespaces
from whenabouts.cluster.head import private_home
from whenabouts.cluster.start import PRIVATE

DASHBOARD = "http://127.0.0.1:8265"
STORE_BYTES = 2**27
# By its module, since the type `fake_multinode` needs a file of defaults that Ray's wheel lacks.
PROVIDER = {"type": "external", "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"}
FAKE_HEAD = "f" * 51 + "00000"
LISTS = ["initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands"]
LISTS += ["head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files"]


@dataclass
class AutoscalingHead:
    process: Process
    variables: dict

    def start(self, *arguments):
        """Python with these arguments, on the head."""
        (first,) = self.process.popen.children()
        enter = ["nsenter", f"--target={first.pid}", "--net", "--pid", "--mount", f"--wd={os.getcwd()}"]
        return Process([*enter, sys.executable, *arguments], env=self.variables)

    def submit(self, *command):
        return self.start("-m", "whenabouts", "submit", "--address", DASHBOARD, "--", *command)


def loopback_config(most_workers):
    shipped = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
    types = {
        "ray.head.default" if name == shipped["head_node_type"] else name: {
            "resources": kind["resources"] | {"object_store_memory": STORE_BYTES},
            "min_workers": kind.get("min_workers", 0),
            "max_workers": min(kind.get("max_workers", 0), most_workers),
            "node_config": {},
        }
        for name, kind in shipped["available_node_types"].items()
    }
    switches = ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple"]
    return {name: [] for name in LISTS} | {
        "cluster_name": shipped["cluster_name"],
        "max_workers": most_workers,
        "idle_timeout_minutes": shipped["idle_timeout_minutes"],
        "provider": PROVIDER | dict.fromkeys(switches, True),
        "available_node_types": types,
        "head_node_type": "ray.head.default",
        "auth": {},
        "file_mounts": {},
    }


@contextmanager
def autoscaling_head(most_workers):
    if not may_make_namespaces():
        pytest.skip("needs the right to make namespaces")
    with private_home() as home:
        config = loopback_config(most_workers)
        Path(home, "cluster.yaml").write_text(yaml.safe_dump(config))
        models = os.environ.get("HF_HOME") or os.path.expanduser("~/.cache/huggingface")
        variables = os.environ | PRIVATE | {"HOME": home, "HF_HOME": models, "HF_HUB_OFFLINE": "1", "RAY_TMPDIR": home}
        # `ray up` starts version 2 of the autoscaler, which must know the head's id.
        head = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        head |= {"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD}
        start = [
            sys.executable,
            "-um",
            "ray.scripts.scripts",
            "start",
            "--head",
            "--block",
            "--include-log-monitor=false",
        ]
        start += [f"--num-cpus={config['available_node_types']['ray.head.default']['resources']['CPU']}"]
        start += [f"--object-store-memory={STORE_BYTES}", f"--autoscaling-config={home}/cluster.yaml"]
        with Process([*UNSHARE, "sh", "-c", f"ip link set lo up && {shlex.join(start)}"], env=variables | head) as ray:
            ray.wait_for("Ray runtime started")
            yield AutoscalingHead(ray, variables)
