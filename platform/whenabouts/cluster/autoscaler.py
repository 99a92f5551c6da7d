"""Finds out whether the cluster can grow, and by which nodes.

Ray has no call for this. But the head's monitor process is started with the autoscaler's config file, or with none on
a fixed cluster. Under KubeRay's autoscaler the head has no monitor, since that runs in a container of its own.
"""

from pathlib import Path
from typing import Any

import psutil
import ray

from whenabouts.cluster.head import is_private
from whenabouts.cluster.resources import Capacity, NodeType, Resources
from whenabouts.core.errors import InputError
from whenabouts.io.yaml_files import read_yaml

HEAD = "node:__internal_head__"  # The resource by which Ray marks its head node.
CONFIG_FLAG = "--autoscaling-config="


def running_nodes() -> tuple[Resources, ...]:
    return tuple(node["Resources"] for node in ray.nodes() if node["Alive"])


def cluster_capacity() -> Capacity:
    if is_private():
        return capacity_under({}, running_nodes())
    context = ray.get_runtime_context()
    session = context.get_session_name()
    if any(node["NodeID"] == context.get_node_id() and HEAD in node["Resources"] for node in ray.nodes()):
        config = _autoscaler_config(session)
    else:
        config = ray.get(ray.remote(_autoscaler_config).options(num_cpus=0, resources={HEAD: 0.001}).remote(session))
    return capacity_under(config, running_nodes())


def capacity_under(config: dict[str, Any] | None, nodes: tuple[Resources, ...]) -> Capacity:
    """Returns the cluster's capacity under an autoscaler's configuration.

    `config` is a Ray cluster file: empty for a fixed cluster, and None where it is not known.
    """
    if config is None:
        return Capacity(nodes, None)
    max_workers, types = config.get("max_workers", 0), []
    for name, kind in config.get("available_node_types", {}).items():
        if count := kind.get("max_workers", 0 if name == config.get("head_node_type") else max_workers):
            if "CPU" not in kind.get("resources", {}):  # Such a node counts its own, once it has started.
                return Capacity(nodes, None)
            types.append(NodeType(kind["resources"], min(count, max_workers)))
    return Capacity(nodes, tuple(types), max_workers, next((node for node in nodes if HEAD in node), None))


def _autoscaler_config(session: str) -> dict[str, Any] | None:
    """Reads the autoscaler's node types, on the head. The other keys stay there, since a provider's may be secret."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_monitor = any(Path(word).name == "monitor.py" and "autoscaler" in word for word in words)
        if is_monitor and any(session in word for word in words):
            files = [word.removeprefix(CONFIG_FLAG) for word in words if word.startswith(CONFIG_FLAG)]
            if not files:
                return {}
            try:
                config = read_yaml(Path(process.cwd(), Path(files[0]).expanduser()))
                return {key: config[key] for key in ("available_node_types", "head_node_type", "max_workers")}
            except (OSError, KeyError, psutil.Error, InputError):
                return None
    return None
