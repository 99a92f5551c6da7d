"""Trains one run, from a job to a finished run folder and its MLflow run."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from importlib import import_module

from whenabouts.cluster.resources import local_device, refuse_too_many_workers
from whenabouts.cluster.start import connected, starting
from whenabouts.core.progress import log
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.engine.history import Epoch
from whenabouts.io.location import Location, PathLike
from whenabouts.io.lock import locked
from whenabouts.runs.data import RunData, prepare
from whenabouts.runs.fit import Outcome, fit
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import Overrides, Settings, given_settings, resolve
from whenabouts.storage.run_folder import Result
from whenabouts.tracking.store import Store
from whenabouts.tracking.summary import Summary, as_text


def train(job: PathLike | None = None, overrides: Overrides = (), *, out: PathLike) -> Result:
    """Trains a model into a run folder.

    The same call on an unfinished run resumes it, and on a finished run returns its result.

    Args:
        job: A YAML job file, whose settings override the defaults.
        overrides: Settings that override the job file's, as a mapping or as `key=value` strings.
        out: The run folder, on a disk or an object store.

    Returns:
        The content of `result.json`.

    Raises:
        InputError: A setting or the data is wrong, or `out` was begun with other settings or data.
        WhenaboutsError: Training or MLflow failed. Checkpoints and a finished run are kept.
    """
    began = time.monotonic()
    folder = RunFolder(Location.of(out))
    migration = folder.migration()
    settings = resolve(migration.settings(given_settings(job, overrides)))
    folder.refuse_other_settings(settings)
    refuse_too_many_workers(settings.cluster)
    needs_ray = settings.cluster.ray and not folder.is_finished
    with starting(settings.cluster.address) if needs_ray else nullcontext():
        _train_and_track(settings, prepare(settings, migration), folder, began)
    return folder.result()


def _train_and_track(settings: Settings, dataset: RunData, folder: RunFolder, began: float) -> None:
    from whenabouts.tracking.experiment import Experiment  # MLflow takes seconds to import, so mistakes are told first.

    with locked(folder.location):
        folder.refuse_other_settings(settings)  # Another process may have begun a run while the data was read.
        folder.refuse_other_data(dataset.fingerprints)
        folder.upgrade(settings, dataset)
        store = Store(settings.tracking.uri)
        summary = Summary(settings, dataset.label_counts)
        name = summary.name(folder.location.name)
        tracked = Experiment(store, settings.tracking.experiment).open(name, folder.state().get("mlflow_run_id"))
        if folder.is_finished:
            log.info("The run in %s has already finished.", folder.location)
            folder.set_mlflow_run(tracked.id)
        else:
            if folder.state():
                log.info("Resuming the run in %s", folder.location)
            with tracked:
                folder.begin(settings, dataset.fingerprints, tracked.id)
                tracked.log_setup(summary, dataset.fingerprints)
                if dataset.notes:
                    tracked.describe(as_text(dataset.notes))
                folder.finish(_fit(settings, dataset, folder, _logged_once(tracked.epoch)), time.monotonic() - began)
        if tracked.status != "FINISHED":
            from whenabouts.reports.artifacts import run_artifacts

            tracked.finish_run(folder, summary, artifacts := run_artifacts(folder))
            if tracked.was_deleted():
                log.warning("The MLflow run was deleted during training, so a new one takes its place.")
                tracked = Experiment(store, settings.tracking.experiment).open(name)
                folder.set_mlflow_run(tracked.id)
                tracked.finish_run(folder, summary, artifacts)
        if settings.tracking.register_as and tracked.failure is None:
            tracked.model(folder, summary, settings.tracking.register_as)
    tracked.raise_failure(f"The run is finished and whole in {folder.location}.")


def _fit(settings: Settings, dataset: RunData, folder: RunFolder, on_epoch: Callable[[Epoch], None]) -> Outcome:
    if not settings.cluster.ray:
        return fit(settings, dataset, LocalCallbacks(folder.checkpoints, on_epoch), local_device(settings.cluster))

    def on_remote_epoch(epoch: Epoch) -> None:
        on_epoch(epoch)
        _prepare_for_the_end()

    with connected(settings.cluster.address, [settings]):
        from whenabouts.cluster.train import train_on_ray

        return train_on_ray(settings, dataset, folder.checkpoints, on_remote_epoch)


@cache
def _prepare_for_the_end() -> None:
    """Loads what the report and the logged model need, while the workers train and this process would only wait."""
    from whenabouts.tracking.model import prepare_logging

    import_module("whenabouts.reports.artifacts")
    prepare_logging()


def _logged_once(log_to_mlflow: Callable[[Epoch], None]) -> Callable[[Epoch], None]:
    """Returns a callback that logs each epoch once, though a new group of workers reports the earlier ones again."""
    reported = set()

    def on_epoch(epoch: Epoch) -> None:
        if (epoch.stage, epoch.number) not in reported:
            reported.add((epoch.stage, epoch.number))
            log.info("%s", epoch)
            log_to_mlflow(epoch)

    return on_epoch
