"""What one epoch of training measured."""

from dataclasses import dataclass
from typing import Any, Self

START_SCORE = "start_score"
"""The metric that holds the validation score of a stage's start, where that start can be kept."""

OTHER_QUANTITIES = {"partial": ("val.", "val_given_clicks."), "posterior": ("pseudo_labels.", "pseudo_labels_sample.")}
"""The stages whose scores do not compare with the others', and what those scores are called when they are shown.

PFU's first stage is given the validation rows' clicks, and the `posterior` teacher is scored on a sample of the rows.
"""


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

    @property
    def shown_metrics(self) -> dict[str, float]:
        """The metrics, under names that differ wherever the quantities do."""
        stored, shown = OTHER_QUANTITIES.get(self.stage.rpartition("/")[2], ("", ""))
        return {
            shown + name.removeprefix(stored) if name.startswith(stored) else name: v
            for name, v in self.metrics.items()
        }

    def to_json(self) -> dict[str, Any]:
        """The epoch under its stored keys: `figures` for the metrics and `merit` for the score."""
        place = {"stage": self.stage, "number": self.number, "epochs": self.epochs}
        return place | {"figures": self.metrics, "merit": self.score}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(*(stored[key] for key in ("stage", "number", "epochs", "figures", "merit")))

    def __str__(self) -> str:
        loss = sum(value for name, value in self.metrics.items() if name.startswith("loss."))
        shown = {name: value for name, value in self.shown_metrics.items() if name.endswith((".mIoU", ".click_lift"))}
        scores = "".join(f"  {name} {value:.1f}" for name, value in shown.items())
        return f"{self.stage} {self.number}/{self.epochs}  loss {loss:.3f}{scores}  {self.metrics['seconds']:.1f} s"
