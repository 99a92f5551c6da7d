"""What each worker asks of a cluster. Ray would wait for ever for more than the cluster can have."""

from dataclasses import dataclass

import torch

from whenabouts.cluster.start import is_local, local_cpus
from whenabouts.errors import InputError
from whenabouts.settings import ClusterSettings


@dataclass(frozen=True)
class Capacity:
    cpus: float
    gpus: float

    @classmethod
    def of_this_machine(cls) -> "Capacity":
        return cls(local_cpus(), torch.cuda.device_count())

    @classmethod
    def of_the_cluster(cls) -> "Capacity":
        """What it has now, or may have once its autoscaler has added nodes."""
        import ray

        now, most = ray.cluster_resources(), ray._private.state.state.get_max_resources_from_cluster_config() or {}
        return cls(*(max(now.get(kind, 0), most.get(kind, 0)) for kind in ("CPU", "GPU")))

    def for_each_worker(self, cluster: ClusterSettings) -> dict[str, float]:
        needs: dict[str, float] = {"CPU": cluster.cpus_per_worker}
        if cluster.gpu or (cluster.gpu is None and self.gpus):
            needs["GPU"] = cluster.gpus_per_worker
        for kind, there in [("CPU", self.cpus), ("GPU", self.gpus)]:
            if (needed := cluster.workers * needs.get(kind, 0)) > there:
                remedy = "Lower it" if kind == "CPU" else "Lower it, or set cluster.gpu=false"
                raise InputError(
                    f"cluster.workers={cluster.workers} needs {needed:g} {kind}s, and there are {there:g}. {remedy}."
                )
        return needs

    def room_for(self, needs: dict[str, float]) -> int:
        """How many such workers fit at once."""
        return int(min({"CPU": self.cpus, "GPU": self.gpus}[kind] / amount for kind, amount in needs.items()) + 1e-9)


def refuse_too_many_workers(cluster: ClusterSettings) -> None:
    """As far as that can be told before Ray starts."""
    if not cluster.ray or is_local(cluster.address):
        Capacity.of_this_machine().for_each_worker(cluster)


def local_device(cluster: ClusterSettings) -> torch.device:
    """For training in this process."""
    torch.set_num_threads(cluster.cpus_per_worker)
    return torch.device("cuda" if cluster.gpu is not False and torch.cuda.is_available() else "cpu")
