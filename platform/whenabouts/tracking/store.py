"""Where MLflow keeps its runs, and how a failure to reach it is told."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from whenabouts.core.errors import WhenaboutsError
from whenabouts.io.uris import without_secrets

SQLITE = "sqlite:///"


class TrackingError(WhenaboutsError):
    """A failure to reach MLflow, or its refusal."""


class Store:
    """An MLflow server or database: the one given, else `MLFLOW_TRACKING_URI`, else the user's own SQLite file."""

    def __init__(self, uri: str | None = None) -> None:
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{user_data_path('whenabouts')}/mlflow.db"
        self.file = Path(self.uri.removeprefix(SQLITE)).absolute() if self.uri.startswith(SQLITE) else None

    def __str__(self) -> str:
        return without_secrets(self.uri)

    @property
    def artifact_folder(self) -> str | None:
        """The artifacts' folder, beside a SQLite file. MLflow would choose the first run's working directory."""
        return (self.file.parent / "mlartifacts").as_uri() if self.file else None

    @contextmanager
    def reached(self) -> Iterator[None]:
        try:
            yield
        except WhenaboutsError:
            raise
        except Exception as error:  # MLflow passes on the errors of whichever driver or client is beneath it.
            reason = without_secrets(str(error).strip().partition("\n")[0])
            raise TrackingError(f"Cannot log to MLflow at {self}: {reason:.300}") from error

    @contextmanager
    def creating(self) -> Iterator[None]:
        """A lock for creating the store. Two processes that create one SQLite store at once would corrupt it."""
        with self.reached():
            if self.file is None:
                yield
            else:
                with FileLock(f"{self.file}.lock"):
                    yield
