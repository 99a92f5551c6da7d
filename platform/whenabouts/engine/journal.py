"""How the loop reaches the outside: where checkpoints are kept, and who hears of each epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from whenabouts.engine.checkpoint import REMEDY, Checkpoint, Epoch, file_name
from whenabouts.errors import InputError
from whenabouts.progress import log
from whenabouts.storage import Location


class Journal(Protocol):
    """Every worker may load. Only the first one saves and reports."""

    def load(self, stage: str) -> bytes | None:
        """The stage's last checkpoint, if it has one."""

    def save(self, stage: str, checkpoint: bytes) -> None:
        """Replaces the stage's checkpoint, atomically."""

    def report(self, epoch: Epoch) -> None:
        """Called once the epoch's checkpoint is safe. After a restart, earlier epochs are reported again."""

    def say(self, message: str) -> None:
        """Progress within a long epoch."""


@dataclass(frozen=True)
class FileJournal:
    """One checkpoint file for each stage, in a folder. With no folder, nothing is kept."""

    folder: Location | None = None
    listener: Callable[[Epoch], None] = lambda epoch: None

    def load(self, stage: str) -> bytes | None:
        file = self.folder and self.folder / file_name(stage)
        if not (file and file.exists()):
            return None
        content = file.read_bytes()
        try:
            Checkpoint.from_bytes(content)
        except ValueError as error:
            raise InputError(f"The checkpoint {file} is damaged: {error}. {REMEDY}") from error
        return content

    def save(self, stage: str, checkpoint: bytes) -> None:
        if self.folder:
            (self.folder / file_name(stage)).write_bytes(checkpoint)

    def report(self, epoch: Epoch) -> None:
        self.listener(epoch)

    def say(self, message: str) -> None:
        log.info("%s", message)
