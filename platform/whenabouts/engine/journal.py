"""How the loop reaches the outside: where checkpoints are kept, and who hears of each epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from whenabouts.progress import log
from whenabouts.storage import Location


@dataclass(frozen=True)
class Epoch:
    stage: str
    number: int
    """From 1 to `epochs`, within the stage."""
    epochs: int
    figures: dict[str, float]
    """`loss.TERM`, `val.SCORE`, `pseudo_labels.SCORE`, `seconds` and the stage's own."""
    merit: float | None
    """What the best epoch is chosen by. With no validation labels there is none, and the last epoch is kept."""

    def __str__(self) -> str:
        loss = sum(value for name, value in self.figures.items() if name.startswith("loss."))
        shown = [name for name in ("pseudo_labels.mIoU", "val.mIoU", "val.click_lift") if name in self.figures]
        scores = "".join(f"  {name} {self.figures[name]:.1f}" for name in shown)
        return f"{self.stage} {self.number}/{self.epochs}  loss {loss:.3f}{scores}  {self.figures['seconds']:.1f} s"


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
        file = self.folder and self.folder / f"{stage}.safetensors"
        return file.read_bytes() if file and file.exists() else None

    def save(self, stage: str, checkpoint: bytes) -> None:
        if self.folder:
            (self.folder / f"{stage}.safetensors").write_bytes(checkpoint)

    def report(self, epoch: Epoch) -> None:
        self.listener(epoch)

    def say(self, message: str) -> None:
        log.info("%s", message)
