"""Runs a campaign's trials on Ray Tune, which places them, reuses their processes and retries the lost ones."""

import os
import tempfile
from contextlib import redirect_stdout
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from whenabouts.cluster.autoscaler import cluster_capacity
from whenabouts.cluster.resources import Capacity, Resources
from whenabouts.cluster.start import environment
from whenabouts.cluster.waiting import NodeWait, worker_needs
from whenabouts.runs.settings import ClusterSettings
from whenabouts.tuning.campaign import Campaign
from whenabouts.tuning.trial import run_trial

PLAIN_TUNE = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
ALMOST_NOTHING = {"memory": 2**20}
TRIALS_AHEAD = 8  # So many wait for nodes at once, where the autoscaler does not tell its limits.


def run_trials(campaign: Campaign, cluster: ClusterSettings) -> None:
    capacity = cluster_capacity()
    needs, is_nested = worker_needs(capacity, cluster), cluster.workers > 1
    poller, pending = _Poller(campaign, NodeWait(cluster.workers, needs, cluster.wait_minutes)), campaign.pending

    def trial(config: dict[str, int]) -> None:
        run_trial(config["trial"], pending, needs)

    at_once, waiting = trial_limits(capacity, cluster.workers, needs)
    at_first = max(waiting, capacity.room_now(needs) // cluster.workers)
    switches = PLAIN_TUNE | {"TUNE_MAX_PENDING_TRIALS_PG": str(at_first)}
    holds = tune.PlacementGroupFactory([ALMOST_NOTHING if is_nested else needs])
    with tempfile.TemporaryDirectory(prefix="whenabouts-") as unused, environment(switches):
        tuner = tune.Tuner(
            tune.with_resources(trial, holds),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(poller, at_first, waiting),
                num_samples=-1,
                reuse_actors=True,
                max_concurrent_trials=at_once,
            ),
            run_config=tune.RunConfig(
                storage_path=unused,
                verbose=0,
                callbacks=[poller],
                failure_config=tune.FailureConfig(max_failures=cluster.retries),
            ),
        )
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # Even at verbose=0, Tune prints tables.
            tuner.fit()
    campaign.handle_events()


def trial_limits(capacity: Capacity, workers: int, needs: Resources) -> tuple[int | None, int]:
    """Returns the most trials at once, and the most of those that may be waiting for resources.

    A waiting trial's placement group is its request to the autoscaler, and ends with it. But its point is drawn
    without the results to come, so no more wait than the cluster will hold.
    A trial that only drives a Ray Train run holds no CPU, so Tune itself would put no limit on those.
    """
    room = capacity.room_for(needs) // workers
    if capacity.node_types is None:
        return (room + TRIALS_AHEAD if workers > 1 else None), TRIALS_AHEAD
    return (None, 1) if capacity.is_fixed and workers == 1 else (room, room)


class _Poller(tune.Callback):  # type: ignore[misc]
    """Has the campaign handle its trials' events at each turn of Tune's loop."""

    def __init__(self, campaign: Campaign, nodes: NodeWait) -> None:
        self.campaign, self.nodes = campaign, nodes
        self.waiting: set[str] = set()
        """The ids of the trials that have been drawn, and have not started."""

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self.waiting.discard(trial.trial_id)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.campaign.handle_events()
        self.nodes.check()

    def __getstate__(self) -> dict[str, Any]:
        """Returns no state. Tune pickles its callbacks for a resume of its own, which the campaign folder replaces."""
        return {}


class _Searcher(Searcher):  # type: ignore[misc]
    """Draws `at_first` trials at once, so that their processes start together. Later, at most `most_waiting` wait."""

    def __init__(self, poller: _Poller, at_first: int, most_waiting: int) -> None:
        super().__init__()
        self.poller, self.at_first, self.most_waiting = poller, at_first, most_waiting
        self.numbers: dict[str, int] = {}

    def suggest(self, trial_id: str) -> Any:
        if len(self.numbers) >= self.at_first and len(self.poller.waiting) >= self.most_waiting:
            return None
        self.poller.campaign.handle_events()  # The next point is chosen with every result so far.
        if (number := self.poller.campaign.next_trial()) is None:
            return Searcher.FINISHED
        self.numbers[trial_id] = number
        self.poller.waiting.add(trial_id)
        return {"trial": number}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.poller.waiting.discard(trial_id)
        self.poller.campaign.handle_events()
        if error:
            self.poller.campaign.on_process_lost(self.numbers[trial_id])

    def save(self, checkpoint_path: str) -> None:
        """Writes an empty file, since Tune warns of a searcher that cannot save."""
        open(checkpoint_path, "wb").close()
