"""One run, from a job to a finished run folder and its record."""

import time
from collections.abc import Callable

from whenabouts.cluster.resources import local_device, refuse_too_many_workers
from whenabouts.cluster.start import connected
from whenabouts.data.dataset import Dataset
from whenabouts.engine.checkpoint import Epoch
from whenabouts.engine.journal import FileJournal
from whenabouts.folder import Result, RunFolder
from whenabouts.lock import locked
from whenabouts.progress import log
from whenabouts.run import Outcome, fit, prepare
from whenabouts.settings import Overrides, Settings, flatten, given_settings, resolve
from whenabouts.storage import Location, PathLike
from whenabouts.tracking.store import Store


def train(job: PathLike | None = None, overrides: Overrides = (), *, out: PathLike) -> Result:
    """Trains a model into the run folder `out`, and returns its `result.json`.

    Settings are the defaults, then the job file, then `overrides`: a mapping, or `key=value` strings.
    The same call on an unfinished run resumes it, and on a finished run returns its result.
    """
    began = time.monotonic()
    folder = RunFolder(Location.of(out))
    settings = resolve(given_settings(job, overrides), folder.format_version)
    folder.refuse_other_settings(settings)
    refuse_too_many_workers(settings.cluster)
    dataset = prepare(settings)
    from whenabouts.tracking.record import Experiment  # MLflow takes seconds to import, so mistakes are told first.

    with locked(folder.location):
        folder.refuse_other_settings(settings)  # Another process may have begun a run while the data was read.
        folder.refuse_other_data(dataset.fingerprints)
        experiment = Experiment(Store(settings.tracking.uri), settings.tracking.experiment)
        record = experiment.open(folder.location.name, folder.state().get("mlflow_run_id"))
        if folder.is_finished:
            log.info("The run in %s has already finished.", folder.location)
            folder.refile(record.id)
        else:
            if folder.state():
                log.info("Resuming the run in %s", folder.location)
            with record:
                folder.begin(settings, dataset.fingerprints, record.id)
                record.params(settings.flat() | flatten({"fingerprint": dataset.fingerprints}))
                record.notes(dataset.notes)
                folder.finish(_fit(settings, dataset, folder, _told_once(record.epoch)), time.monotonic() - began)
        if record.status != "FINISHED":
            record.finish_run(folder)
    record.raise_failure(f"The run is finished and whole in {folder.location}.")
    return folder.result()


def _fit(settings: Settings, dataset: Dataset, folder: RunFolder, hear: Callable[[Epoch], None]) -> Outcome:
    if not settings.cluster.ray:
        return fit(settings, dataset, FileJournal(folder.checkpoints, hear), local_device(settings.cluster))
    with connected(settings.cluster.address, [settings]):
        from whenabouts.cluster.train import train_on_ray

        return train_on_ray(settings, dataset, folder.checkpoints, hear)


def _told_once(record: Callable[[Epoch], None]) -> Callable[[Epoch], None]:
    """A new group of workers reports the earlier epochs again."""
    heard = set()

    def hear(epoch: Epoch) -> None:
        if (epoch.stage, epoch.number) not in heard:
            heard.add((epoch.stage, epoch.number))
            log.info("%s", epoch)
            record(epoch)

    return hear
