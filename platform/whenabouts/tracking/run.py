"""One MLflow run. Once it is open, losing the store never stops the work that it tracks."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

import whenabouts
from whenabouts.core.progress import log
from whenabouts.engine.history import Epoch
from whenabouts.io.location import Location
from whenabouts.io.uris import without_secrets
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import flatten
from whenabouts.tracking.model import log_model
from whenabouts.tracking.store import Store, TrackingError

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
RETRY_SECONDS = 60.0
MOST_TAG_CHARACTERS = 5000


class Experiment:
    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        with store.creating():
            self.client = MlflowClient(store.uri)
            found = self.client.get_experiment_by_name(name)
            self.id = found.experiment_id if found else self.client.create_experiment(name, store.artifact_folder)

    def open(self, name: str, run_id: str | None = None, tags: Mapping[str, str] | None = None) -> "TrackedRun":
        """Goes on with that run if the store has it, and otherwise starts one."""
        with self.store.reached():
            run = self._find(run_id) if run_id else None
            tags = {"whenabouts.version": whenabouts.__version__, **(tags or {})}
            return TrackedRun(self, run or self.client.create_run(self.id, tags=tags, run_name=name))

    def _find(self, run_id: str) -> Any:
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return run if run.info.lifecycle_stage == "active" else None


class TrackedRun:
    """An open MLflow run."""

    def __init__(self, experiment: Experiment, run: Any) -> None:
        self.experiment, self.client = experiment, experiment.client
        self.id: str = run.info.run_id
        self.status: Status = run.info.status
        self.failure: TrackingError | None = None
        """Set while the store is out of reach."""
        self._params = dict(run.data.params)
        self._sent = {name.removesuffix("/epoch"): last for name, last in run.data.metrics.items() if "/epoch" in name}
        self._waiting: list[Epoch] = []
        self._retry_at = 0.0

    def __enter__(self) -> Self:
        self.set_status("RUNNING")
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.tag({"whenabouts.error": without_secrets(str(error))[:2000] or type(error).__name__})
            self.set_status("FAILED" if isinstance(error, Exception) else "KILLED")

    def set_status(self, status: Status) -> None:
        with self.sending():
            if status != "RUNNING":
                self.client.set_terminated(self.id, status)
            elif self.status != "RUNNING":
                self.client.update_run(self.id, status)
            self.status = status

    @property
    def is_worth_trying(self) -> bool:
        """A store that is out of reach is left alone for a while, since each try may take long."""
        return time.monotonic() >= self._retry_at

    def retry_now(self) -> None:
        self._retry_at = 0.0

    def raise_failure(self, what_is_safe: str) -> None:
        if self.failure:
            raise TrackingError(
                f"{self.failure}\n{what_is_safe} Run the same command again to complete its MLflow run."
            )

    def tag(self, tags: Mapping[str, str]) -> None:
        with self.sending():
            self.client.log_batch(self.id, tags=[RunTag(key, value) for key, value in tags.items()])

    def notes(self, notes: list[str]) -> None:
        """Logs notes as the run's description. A code block keeps users' text from being read as Markdown."""
        if notes:
            lines = "\n".join(notes).splitlines()
            self.tag({"mlflow.note.content": "\n".join(f"    {line}" for line in lines)[:MOST_TAG_CHARACTERS]})

    def params(self, values: Mapping[str, Any]) -> None:
        """Logs parameters. MLflow's cannot change, so a resumed run keeps those that it began with."""
        new = {key: str(value) for key, value in values.items() if key not in self._params}
        if new:
            with self.sending():
                self.client.log_batch(self.id, params=[Param(key, value) for key, value in new.items()])
                self._params |= new

    def epoch(self, epoch: Epoch) -> None:
        """Logs each metric as a curve named `STAGE/METRIC`. Epochs wait while the store is out of reach."""
        self._waiting.append(epoch)
        if self.is_worth_trying:
            with self.sending():
                self._send_epochs()

    def finish_run(self, folder: RunFolder) -> None:
        """Sends whatever MLflow still lacks of a finished run."""
        state = folder.state()
        self.params(folder.settings().flat() | flatten({"fingerprint": state["fingerprints"]}))
        self.catch_up(folder.history())
        self.notes(folder.result()["notes"])
        self.model(folder.location)
        if self.failure is None:
            self.finish(folder.metrics(), folder.own_files())

    def catch_up(self, epochs: list[Epoch]) -> None:
        """Queues the epochs that the store lacks, to go with the next message."""
        self._waiting += epochs

    def model(self, folder: Location) -> None:
        with self.sending():
            log_model(self.client, self.experiment.id, self.id, folder)

    def finish(self, metrics: Mapping[str, Any], artifacts: list[Location], status: Status = "FINISHED") -> None:
        with self.sending():
            self._send_epochs()
            self.client.log_batch(self.id, metrics=_metrics(metrics, step=0))
            self._send_files(artifacts)
            self.client.set_terminated(self.id, status)
            self.status = status

    def _send_epochs(self) -> None:
        once = {(epoch.stage, epoch.number): epoch for epoch in self._waiting}
        new = [once[stage, number] for stage, number in sorted(once) if number > self._sent.get(stage, 0)]
        batch: list[Any] = []
        for epoch in new:
            metrics = epoch.metrics | {"epoch": epoch.number}
            batch += _metrics({f"{epoch.stage}/{name}": value for name, value in metrics.items()}, epoch.number)
        if batch:
            self.client.log_batch(self.id, metrics=batch)
        self._sent |= {epoch.stage: epoch.number for epoch in new}
        self._waiting = []

    def _send_files(self, files: list[Location]) -> None:
        with tempfile.TemporaryDirectory() as copies:
            for file in files:
                with file.open() as source, Path(copies, file.name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            self.client.log_artifacts(self.id, copies)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """A block that talks to the store. A failure to reach it is noted, and not raised."""
        try:
            with self.experiment.store.reached():
                yield
        except TrackingError as error:
            if self.failure is None:
                log.warning("%s\nThe work goes on, and MLflow catches up once it answers.", error)
            self.failure, self._retry_at = error, time.monotonic() + RETRY_SECONDS
        else:
            self.failure, self._retry_at = None, 0.0


def attach(store: Store, run_id: str, file: Location) -> None:
    """Adds a text file to a run's artifacts."""
    if store.file and not store.file.exists():
        raise TrackingError(f"There is no MLflow store at {store}.")
    with store.creating():
        MlflowClient(store.uri).log_text(run_id, file.read_bytes().decode(), file.name)


def _metrics(metrics: Mapping[str, Any], step: int) -> list[Any]:
    now = int(time.time() * 1000)
    return [Metric(name, value, now, step) for name, value in metrics.items() if isinstance(value, int | float)]
