"""What one epoch of training measured."""

from dataclasses import dataclass
from typing import Any, Self

START_SCORE = "start_score"
"""The metric that holds the validation score of a stage's start, where that start can be kept."""


@dataclass(frozen=True)
class Epoch:
    """One epoch's metrics, and the score by which the best epoch is chosen."""

    stage: str
    number: int
    """From 1 to `epochs`, within the stage."""
    epochs: int
    metrics: dict[str, float]
    """`loss.TERM`, `val.SCORE`, `pseudo_labels.SCORE`, `seconds` and the stage's own."""
    score: float | None
    """What the best epoch is chosen by. With no validation labels there is none, and the last epoch is kept."""

    def to_json(self) -> dict[str, Any]:
        """The epoch under its stored keys: `figures` for the metrics and `merit` for the score."""
        place = {"stage": self.stage, "number": self.number, "epochs": self.epochs}
        return place | {"figures": self.metrics, "merit": self.score}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(*(stored[key] for key in ("stage", "number", "epochs", "figures", "merit")))

    def __str__(self) -> str:
        loss = sum(value for name, value in self.metrics.items() if name.startswith("loss."))
        shown = [name for name in ("pseudo_labels.mIoU", "val.mIoU", "val.click_lift") if name in self.metrics]
        scores = "".join(f"  {name} {self.metrics[name]:.1f}" for name in shown)
        return f"{self.stage} {self.number}/{self.epochs}  loss {loss:.3f}{scores}  {self.metrics['seconds']:.1f} s"
