"""A method is a sequence of stages. A stage supplies its batches, its named losses and its work between epochs."""

# N rows, B batch, K ranked spans. Spans are shares of the video; a trailing 3 is (start, end, confidence).

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from whenabouts.core.arrays import Indices
from whenabouts.core.errors import InputError
from whenabouts.core.spans import length
from whenabouts.core.strict_settings import Rate, StrictSettings
from whenabouts.data.absences import Absences
from whenabouts.data.batches import Batch, Loader, shuffled_batches
from whenabouts.data.corpus import Split
from whenabouts.data.crops import CropBatch
from whenabouts.data.windows import RowWindows
from whenabouts.features.preparation import Preparation
from whenabouts.models import Facts, Model, ModelSettings, build_model
from whenabouts.models.base import WINDOW_STEPS
from whenabouts.models.blocks.fusion import Fusion
from whenabouts.models.evaluation import ranked_spans

LENGTH_QUANTILES = 101  # Every percentile.
MIN_EPOCHS, MAX_EPOCHS = 5, 30


class TrainSettings(StrictSettings):
    """The `train.*` settings. A model's `train_defaults` replace the defaults here."""

    epochs: PositiveInt | None = None
    """Epochs for each stage, halved for `mixed`'s teacher. Unset, 5 to 30, to give about `steps` optimiser steps."""
    steps: PositiveInt = 700
    """The optimiser steps to aim for in a stage where `epochs` is unset, so that a small data set gets more epochs."""
    batch_size: PositiveInt = 64
    """Rows in an optimiser step, over all workers."""
    batch_steps: PositiveInt = 512
    """For the default model and `pyramid`: a batch takes videos until it has this many time steps, or is full."""
    lr: PositiveFloat = 1e-3
    """AdamW's peak learning rate."""
    weight_decay: NonNegativeFloat = 0.01
    """Decoupled decay of the weight matrices."""
    schedule: Literal["cosine", "constant", "inverse_sqrt"] = "cosine"
    """How the learning rate falls after the warm-up."""
    warmup: Rate = 0.05
    """The share of a stage's optimiser steps over which the learning rate rises."""
    clip_norm: PositiveFloat = 5.0
    """The largest gradient norm."""
    average: Rate = 0.0
    """Validates and keeps a moving average of the weights, whose memory is this share of the stage. 0 is off."""
    init: str | None = None
    """A finished run whose model this one starts from."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is mixed precision on a GPU and fp32 on a CPU. Predictions are always fp32."""
    compile: bool = False
    """Compiles the default model's head, or all of a `pyramid` model's step. Other models refuse it."""

    def epochs_of(self, steps_an_epoch: int) -> int:
        return self.epochs or min(max(round(self.steps / steps_an_epoch), MIN_EPOCHS), MAX_EPOCHS)


@dataclass(frozen=True)
class Task:
    """All that a method may see. Spans that the budget hides, and test rows, are not here."""

    train: Split
    val: Split
    loader: Loader
    model_settings: ModelSettings
    train_settings: TrainSettings
    seed: int
    earlier: Model[Any] | None = None
    """The model of `train.init`."""
    labelled_share: float = 1.0
    """The most that the user takes the labelled share of the occurrences to be."""
    absences: Absences = field(default_factory=Absences.none)
    """Where sentences do not happen. Each row of `train` is an occurrence."""

    @property
    def preparation(self) -> dict[str, Any]:
        """Returns the settings that the videos were prepared under, which a stage's own model must share."""
        return self.model_settings.model_dump(include=set(Preparation.model_fields))

    def new_model(self, span_N2: Tensor, fusion: Fusion | None = None) -> Model[Any]:
        """Builds the run's model, untrained, and tells it the lengths of the spans that it will train on."""
        model = build_model(self.model_settings, self._facts(span_N2, fusion, None))
        if (facts := self._facts(span_N2, fusion, model.training_steps)) != model.facts:  # It trains on windows.
            model = build_model(self.model_settings, facts)
        model.initialise(self.loader.corpus, self.train, span_N2)
        if self.earlier and self.earlier.settings.name == self.model_settings.name:
            shapes = {name: weight.shape for name, weight in model.named_parameters()}
            # Only learned weights: what has a closed form was just fitted. Layers that follow the anchors may not fit.
            weights = {name: each for name, each in self.earlier.named_parameters() if each.shape == shapes.get(name)}
            model.load_state_dict(weights, strict=False)
        if fusion:
            model.get_submodule("fusion").load_state_dict(fusion.state_dict())
        return model

    def splits_in_windows(self, max_steps: int | None) -> tuple[Split, Split]:
        """Returns the training and validation rows as if the window round each one's label were its video."""
        train, val = (
            RowWindows.holding(split.label_N2, self.loader.steps(split), max_steps).as_videos(split)
            for split in (self.train, self.val)
        )
        return train, val

    def _facts(self, span_N2: Tensor, fusion: Fusion | None, max_steps: int | None) -> Facts:
        corpus, whole_N = self.loader.corpus, self.loader.steps(self.train)
        span_steps_N = (length(span_N2).cpu().numpy() * whole_N).clip(0, max_steps)
        return Facts(
            video_width=corpus.videos.width,
            text_width=corpus.sentences.width,
            span_steps=tuple(np.nanquantile(span_steps_N, np.linspace(0, 1, LENGTH_QUANTILES)).tolist()),
            video_steps=float(whole_N.clip(0, max_steps).mean()),
            fusion=fusion.shape if fusion else None,
            similarity=corpus.joint_sentences is not None,
        )


class Stage(nn.Module, ABC):
    """One phase of training: its batches, its named losses and its work between epochs.

    Whatever must survive a restart is a parameter or a buffer, so that `state_dict` is the whole stage.
    """

    name: str
    model: Model[Any] | None
    """What validation scores and the run keeps. A stage without one only makes pseudo-labels."""

    share_of_epochs = 1.0
    """Of those that the training settings give."""
    may_keep_start = False
    """Whether the stage ends as it began, if no epoch has a better validation score."""

    def __init__(self, name: str, task: Task, rows: Indices, settings: TrainSettings | None = None) -> None:
        super().__init__()
        self.name, self.task, self.rows, self.train_settings = name, task, rows, settings or task.train_settings

    @property
    def hears_absent(self) -> bool:
        """Says whether the stage learns from the task's absent rows."""
        return False

    @property
    def inferred_rows(self) -> int:
        """Returns how many rows with no label the stage trains on with a span."""
        return 0

    @property
    def batched_rows(self) -> Split:
        """Returns the rows that `batches` refers to."""
        return self.task.train

    def epochs(self, steps_an_epoch: int) -> int:
        return math.ceil(self.share_of_epochs * self.train_settings.epochs_of(steps_an_epoch))

    def batches(self, rng: np.random.Generator) -> Sequence[Indices | CropBatch]:
        """Returns what each optimiser step of one epoch reads. A row of a long video gets a new window each epoch."""
        batches, windows = self.row_batches(rng), self.windows(self.task.train, self.held_spans(), rng)
        return [windows.batch(rows) for rows in batches]

    @property
    def window_steps(self) -> int | None:
        """Returns the most time steps that the stage reads for one row."""
        return self.model.training_steps if self.model else WINDOW_STEPS

    def windows(self, split: Split, span_N2: Tensor, rng: np.random.Generator | None = None) -> RowWindows:
        """Places a window round each row's span: at random given `rng`, and else with the span in its middle."""
        windows = RowWindows.holding(span_N2, self.task.loader.steps(split), self.window_steps, rng)
        answers_whole_videos = self.model is not None and self.model.window_steps is None
        return replace(windows, centre=self.task.model_settings.centre and not answers_whole_videos)

    def held_spans(self) -> Tensor:
        """Returns (N, 2): what the window of each training row must hold."""
        return self.task.train.label_N2

    def row_batches(self, rng: np.random.Generator) -> Sequence[Indices]:
        """Returns the training rows of each optimiser step of one epoch. Every epoch has the same number of steps."""
        return shuffled_batches(self.rows, self.task.loader.steps(self.task.train), self.train_settings.batch_size, rng)

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns named, weighted loss terms, each with one value a row. Their means are summed and minimised."""

    def before_epoch(self, epoch: int) -> None:
        """Prepares an epoch, with the weights as the optimiser left them."""

    def after_epoch(self) -> dict[str, float]:
        """Returns metrics for the history and MLflow. The stage then has the weights that validation will see."""
        return {}

    def answer(self, split: Split) -> Tensor:
        """Returns (N, K, 3) ranked spans for validation."""
        assert self.model is not None
        return ranked_spans(self.model, self.task.loader, split)

    def pseudo_labels(self) -> Tensor | None:
        """Returns (N, 3) for the training rows, NaN where the stage has no label."""
        return None

    def final_pseudo_labels(self) -> Tensor | None:
        """Returns the pseudo-labels that the run keeps, once the stage is at its best epoch."""
        return self.pseudo_labels()


class Method(StrictSettings, ABC):
    """A method's settings, and the stages that they describe. Each field of a subclass is a `method.*` key."""

    default_model: ClassVar[str] = "semi_markov"
    name: str

    @property
    def clusters_with(self) -> str | None:
        """Names another text encoder, whose sentence vectors the method needs as `Corpus.cluster_vectors`."""
        return None

    def check(self, task: Task) -> None:
        """Raises InputError if the method cannot train with these labels and settings, before any worker starts."""
        if task.train_settings.compile and (model := task.model_settings.name) not in ("semi_markov", "pyramid"):
            raise InputError(f"train.compile=true does not work with {model}. Leave it out, or use the default model.")

    def smallest_batch(self, train: TrainSettings) -> int:
        """Returns the rows in the method's smallest batch. It limits the workers, since each needs a row."""
        return train.batch_size

    @abstractmethod
    def stages(self, task: Task) -> Iterator[Stage]:
        """Yields the stages in order. Each is trained, and left at its best epoch, before the next is asked for."""
