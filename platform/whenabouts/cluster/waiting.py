"""Waits for the nodes that a job needs: it says what it waits for, and gives up after a stated time."""

import time
from dataclasses import replace

import ray

from whenabouts.cluster.autoscaler import running_nodes
from whenabouts.cluster.resources import Capacity, Resources, described
from whenabouts.core.errors import WhenaboutsError
from whenabouts.core.progress import log
from whenabouts.runs.settings import ClusterSettings

POLL_SECONDS, REMINDER_SECONDS = 1.0, 60.0


class NodeWait:
    """The time for which the running nodes have been too few. Nodes that are only busy count as enough."""

    def __init__(self, workers: int, needs: Resources, minutes: float, setting: str | None = "cluster.wait_minutes"):
        self.workers, self.needs, self.minutes, self.setting = workers, needs, minutes, setting
        self._since: float | None = None
        self._looked = self._said = -float("inf")

    def check(self) -> bool:
        """Whether the nodes are there. Call it often: it raises once they have been missing for too long."""
        now = time.monotonic()
        if now - self._looked < POLL_SECONDS:
            return self._since is None
        self._looked, room = now, Capacity(running_nodes()).room_now(self.needs)
        if room >= self.workers:
            self._since, self._said = None, -float("inf")
            return True
        self._since = self._since or now
        left = self.minutes - (now - self._since) / 60
        wanted = f"nodes for {described(self.workers, self.needs)}. The running nodes have room for {room}."
        if left <= 0:
            longer = f", or raise {self.setting}" if self.setting else ""
            raise WhenaboutsError(
                f"Gave up after {self.minutes:g} minutes of waiting for {wanted} "
                f"See `ray status` for why no node came{longer}. The same command resumes."
            )
        if now - self._said >= REMINDER_SECONDS:
            self._said = now
            log.info("Waiting up to %.3g minutes for %s", left, wanted)
        return False

    def until_there(self, groups: int = 1) -> None:
        """Asks the autoscaler for that many groups of workers, and waits for the first.

        Placement groups die with their job. A `request_resources` would outlive it, and replace another job's.
        """
        if self.check():
            return
        asked = [ray.util.placement_group([dict(self.needs)] * self.workers) for _ in range(groups)]
        try:
            while not self.check():
                time.sleep(POLL_SECONDS)
        finally:
            for group in asked:
                ray.util.remove_placement_group(group)


def with_gpus_known(capacity: Capacity, wait: NodeWait) -> Capacity:
    """The cluster's capacity, once it is known whether it has GPUs.

    Where the autoscaler does not tell its node types, only the first nodes can show whether there are GPUs.
    """
    if capacity.node_types is not None or capacity.has_gpus:
        return capacity
    wait.until_there()
    capacity = replace(capacity, nodes=running_nodes())
    if not capacity.has_gpus:
        remedy = " Set cluster.gpu=true to wait for GPUs, or false to say that CPUs are meant." if wait.setting else ""
        log.warning("Using CPUs: no running node has a GPU, and the autoscaler does not tell if any would.%s", remedy)
    return capacity


def worker_needs(capacity: Capacity, cluster: ClusterSettings) -> dict[str, float]:
    """The resources of each training worker."""
    if cluster.gpu is None:
        wait = NodeWait(cluster.workers, {"CPU": cluster.cpus_per_worker}, cluster.wait_minutes)
        capacity = with_gpus_known(capacity, wait)
    return capacity.for_each_worker(cluster)
