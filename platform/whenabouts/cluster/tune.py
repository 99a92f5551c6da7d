"""Runs a campaign's trials on Ray Tune, which places them, reuses their processes and retries the lost ones."""

import os
import tempfile
from contextlib import redirect_stdout
from typing import Any, Protocol

from ray import tune
from ray.tune.search import Searcher

from whenabouts.cluster.autoscaler import cluster_capacity
from whenabouts.cluster.desk import ask
from whenabouts.cluster.resources import Capacity, Resources
from whenabouts.cluster.start import environment
from whenabouts.cluster.trial import News, run_trial
from whenabouts.cluster.waiting import NodeWait, worker_needs
from whenabouts.progress import log
from whenabouts.settings import ClusterSettings

PLAIN_TUNE = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
ALMOST_NOTHING = {"memory": 2**20}
TRIALS_AHEAD = 8  # So many wait for nodes at once, where the autoscaler does not tell its limits.


class Manager(Protocol):
    """The driver's side of a campaign. It is called from one thread."""

    def next_trial(self) -> int | None:
        """The number of a trial whose orders are at the desk, or None when there are no more."""

    def hear(self, news: News) -> None: ...

    def lose(self, trial: int) -> None:
        """Its process died more often than `cluster.retries` allows."""


def run_trials(manager: Manager, desk: Any, cluster: ClusterSettings) -> None:
    capacity = cluster_capacity()
    needs, is_nested = worker_needs(capacity, cluster), cluster.workers > 1
    relay = _Relay(manager, desk, NodeWait(cluster.workers, needs, cluster.wait_minutes))

    def trial(config: dict[str, int]) -> None:
        run_trial(config["trial"], desk, needs)

    at_once, waiting = trial_limits(capacity, cluster.workers, needs)
    switches = PLAIN_TUNE | {"TUNE_MAX_PENDING_TRIALS_PG": str(waiting)}
    holds = tune.PlacementGroupFactory([ALMOST_NOTHING if is_nested else needs])
    with tempfile.TemporaryDirectory(prefix="whenabouts-") as unused, environment(switches):
        tuner = tune.Tuner(
            tune.with_resources(trial, holds),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(relay), num_samples=-1, reuse_actors=True, max_concurrent_trials=at_once
            ),
            run_config=tune.RunConfig(
                storage_path=unused,
                verbose=0,
                callbacks=[relay],
                failure_config=tune.FailureConfig(max_failures=cluster.retries),
            ),
        )
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # Even at verbose=0, Tune prints tables.
            tuner.fit()
    relay.pass_on_news()


def trial_limits(capacity: Capacity, workers: int, needs: Resources) -> tuple[int | None, int]:
    """The most trials at once, and the most of those that may be waiting for resources.

    A waiting trial's placement group is its request to the autoscaler, and ends with it. But its point is drawn
    without the results to come, so no more wait than the cluster will hold.
    A trial that only drives a Ray Train run holds no CPU, so Tune itself would put no limit on those.
    """
    room = capacity.room_for(needs) // workers
    if capacity.node_types is None:
        return (room + TRIALS_AHEAD if workers > 1 else None), TRIALS_AHEAD
    return (None, 1) if capacity.is_fixed and workers == 1 else (room, room)


class _Relay(tune.Callback):  # type: ignore[misc]
    """Passes the desk's news to the manager at each turn of Tune's loop."""

    def __init__(self, manager: Manager, desk: Any, nodes: NodeWait) -> None:
        self.manager, self.desk, self.nodes = manager, desk, nodes

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.pass_on_news()
        self.nodes.check()

    def pass_on_news(self) -> None:
        for news in ask(self.desk.collect):
            if isinstance(news, News):
                self.manager.hear(news)
            else:
                log.info("%s", news)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks and searcher for a resume of its own, which the campaign folder replaces."""
        return {}


class _Searcher(Searcher):  # type: ignore[misc]
    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self.relay = relay
        self.numbers: dict[str, int] = {}

    def suggest(self, trial_id: str) -> Any:
        self.relay.pass_on_news()  # The next point is chosen with every result so far.
        if (number := self.relay.manager.next_trial()) is None:
            return Searcher.FINISHED
        self.numbers[trial_id] = number
        return {"trial": number}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.relay.pass_on_news()
        if error:
            self.relay.manager.lose(self.numbers[trial_id])

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to keep, and Tune would warn of a searcher that cannot."""
        open(checkpoint_path, "wb").close()
