"""Runs a search campaign, from a space and a job to a campaign folder and its MLflow runs."""

import tempfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from whenabouts.cluster.resources import refuse_too_many_workers
from whenabouts.cluster.start import connected, starting
from whenabouts.core.errors import InputError, WhenaboutsError
from whenabouts.io.location import Location, PathLike
from whenabouts.io.lock import locked
from whenabouts.runs.settings import Flat, Overrides
from whenabouts.runs.verdict import Verdict
from whenabouts.tuning.folder import CampaignFolder, best, table
from whenabouts.tuning.plan import Plan

DEFAULT_TRIALS = 20


def tune(
    space: PathLike, job: PathLike | None = None, overrides: Overrides = (), *, out: PathLike, trials: int | None = None
) -> list[Flat]:
    """Searches a space of settings into a campaign folder.

    The same call resumes a campaign, and more trials extend it.

    Args:
        space: A YAML search space.
        job: A YAML job file with the settings that all trials share.
        overrides: Settings that override the job file's and the space's, as a mapping or as `key=value` strings.
        out: The campaign folder, on a disk or an object store.
        trials: The number of trials for each cell. Unset, it is 20, or 1 where nothing is searched.

    Returns:
        The best trial of each cell, as rows of `trials.csv`.

    Raises:
        InputError: The space, a setting or the data is wrong, or `out` was begun with others.
        WhenaboutsError: No trial finished, or MLflow failed.
    """
    if trials is not None and trials < 1:
        raise InputError(f"trials must be at least 1, not {trials}.")
    folder = CampaignFolder(Location.of(out))
    plan = Plan.of(space, job, overrides, folder.migration())
    cluster, each = plan.first().cluster, trials or (DEFAULT_TRIALS if plan.space.searched else 1)
    refuse_too_many_workers(cluster)
    is_complete = bool(folder.state()) and folder.is_complete(each)
    with nullcontext() if is_complete else starting(cluster.address):
        return _tune_and_track(plan, folder, each)


def _tune_and_track(plan: Plan, folder: CampaignFolder, each: int) -> list[Flat]:
    cluster = plan.first().cluster
    fingerprints, notes = plan.check_data()
    folder.refuse_another(plan, fingerprints)
    from whenabouts.tuning.tracker import CampaignTracker  # MLflow takes seconds to import.

    with locked(folder.location):
        folder.refuse_another(plan, fingerprints)
        with CampaignTracker(plan, folder) as tracker:
            folder.begin(plan, fingerprints, notes, tracker.parent.id)
            if not folder.is_complete(each):
                with (
                    connected(cluster.address, plan.extreme_settings()),
                    tempfile.TemporaryDirectory(prefix="whenabouts-") as scratch,
                ):
                    from whenabouts.tuning.links import TrialLinks

                    links = TrialLinks()  # Its actors start while Ray Tune and Optuna are imported.
                    from whenabouts.tuning.campaign import Campaign
                    from whenabouts.tuning.scheduler import run_trials

                    campaign = Campaign(plan, folder, tracker, each, Path(scratch), links)
                    run_trials(campaign, cluster)
                    campaign.summarise()
            ended = folder.trials()
            winners = [
                best(plan.space, [trial for trial in ended if trial.cell == cell])
                for cell in range(len(plan.space.cells()))
            ]
            if not any(winners):
                raise WhenaboutsError(f"No trial in {folder.location} finished. The first says: {ended[0].note}")
            tracker.finish(ended)
    tracker.parent.raise_failure(f"The campaign is finished and whole in {folder.location}.")
    # A stored trial may have no verdict on record.
    judged = [
        replace(each, beats_controls=Verdict.of_all(folder.results(each)).beats_controls) for each in winners if each
    ]
    return table(plan.space, judged)
