"""The settings of S4TLG. Symbols, equations and tables are the paper's."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from whenabouts.core.strict_settings import Rate, Share
from whenabouts.methods.base import Method


class S4TLGSettings(Method):
    pretrain: bool = True
    """Trains on the labelled rows first (Tables 2 and 3)."""
    epochs: PositiveInt | None = None
    """The epochs of the `semi` stage, where they differ from `train.epochs`."""
    keep_start: bool = True
    """Not in the paper: the supervised model is kept, if no epoch of `semi` has a better validation score."""
    pseudo_labels: bool = True
    """Trains on the teacher's spans for the other rows (Tables 2 and 3)."""
    perturbations: list[Literal["lagging", "compression"]] = Field(["lagging", "compression"])
    """Each view of a video gets one of these, or none (Tables 2 to 4)."""
    contrasts: list[Literal["inter", "intra"]] = Field(["inter", "intra"])
    """The contrastive losses in use: `inter` is Eq. 18, and `intra` is Eq. 19 (Tables 2 and 3)."""
    contrast_weight: NonNegativeFloat = 1.0
    """β in Eq. 21."""
    margin: NonNegativeFloat = 1.0
    """Δ in Eq. 17."""
    reduction: Literal["mean", "sum"] = "mean"
    """How the contrastive losses combine a batch's pairs. The paper's sum swamps the task loss."""
    lag_share: Share = 0.04
    """Time lagging disturbs at most this share of a video, and at least one time step."""
    compression_rates: list[Annotated[float, Field(gt=0, le=1)]] = Field([0.25, 0.5, 0.75], min_length=1)
    """θ: the share of time steps that compression keeps as they are."""
    p_steps: bool = False
    """Compression also makes the paper's P-steps, which delay the content under spans that stay where they are."""
    pooling: Literal["best_steps", "mean"] = "best_steps"
    """What Eq. 18 compares with the sentence: the steps that match it best, or as in the paper the video's mean."""
    teacher_view: Literal["clean", "perturbed"] = "clean"
    """What the teacher labels. The paper's teacher sees a perturbed video."""
    evidence: bool = True
    """Not in the paper: what the other rows say, of this video and of this sentence, revises the teacher's spans."""
    teacher_pulls: list[NonNegativeFloat] = Field([2.0, 0.0, 5.0], min_length=1)
    """With `evidence` and a model that picks one span: the log odds that a span gains for each unit of IoU with the
    teacher's. The validation spans choose among these at each epoch. Without any, the first is used."""
    teacher_momentum: Rate = 0.0
    """The share of its weights that the teacher keeps at each epoch. At 0, as in the paper, it copies the student."""
    confidence_threshold: Share = 0.0
    """A pseudo-label with a lower score is not trained on. The paper keeps all."""
