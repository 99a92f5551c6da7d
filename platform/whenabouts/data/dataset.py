"""From a run's data settings to checked rows and packed arrays. The label budget is applied here, once."""

from dataclasses import dataclass, replace
from functools import partial

from pydantic import Field, PositiveFloat

from whenabouts.data.budget import Budget, apply_budget
from whenabouts.data.corpus import Corpus, with_durations
from whenabouts.data.features import Features
from whenabouts.data.image_text import ImageTextEncoder
from whenabouts.data.loading import Labels, fingerprinted, load_labels
from whenabouts.data.origin import Origin
from whenabouts.data.pack import digest
from whenabouts.data.plausibility import check_units
from whenabouts.data.preparation import Preparation
from whenabouts.data.readers import read_rows
from whenabouts.data.readers.source import Hints
from whenabouts.data.repair import clipped, has_empty_span, with_spans
from whenabouts.data.rows import Row
from whenabouts.data.splits import held_out_videos, held_out_videos_of_format_1, warn_of_shared_videos
from whenabouts.data.text import DEFAULT_ENCODER, text_encoder
from whenabouts.data.timing import Timing
from whenabouts.errors import InputError
from whenabouts.progress import collecting_notes, warn
from whenabouts.section import Section
from whenabouts.storage import Location, listed

SPLITS = ("train", "val", "test")


class DataSettings(Section):
    train: str
    """The training labels."""
    features: str | list[str]
    """A folder or HDF5 file of per-video features. A list of them is joined side by side."""
    val: str | None = None
    """The labels that epochs are chosen on. Unset, some training videos are held out."""
    test: str | None = None
    """Labels that are scored once, at the end."""
    durations: str | list[str] = Field([])
    """CSV files of video lengths, for labels that give none, such as Charades-STA's."""
    spans: str | list[str] = Field([])
    """Filled-in files from `suggest`, or reviewed pseudo-labels. Their spans go to the training rows of the same id."""
    held_out: float = Field(0.15, gt=0, lt=1)
    """The share of training videos held out when there is no `val`. A video's id alone decides its side."""
    step_seconds: PositiveFloat | None = None
    """The time from one feature step to the next. Unset, a video's steps share its duration evenly."""
    window_seconds: PositiveFloat | None = None
    """The time that one step describes, where it differs from `step_seconds`."""
    text_encoder: str = DEFAULT_ENCODER
    """A sentence-transformers model, by hub name or folder, or a GloVe text file."""
    similarity: bool = True
    """With features from `extract`, gives the model each frame's similarity to the sentence."""
    fps: PositiveFloat | None = None
    """The frame rate of the labelling set-up, for Label Studio's timeline labels."""

    @property
    def timing(self) -> Timing:
        return Timing(self.step_seconds, self.window_seconds)


@dataclass(frozen=True)
class Dataset:
    train: list[Row]
    """As the budget lets a run see them."""
    hidden: list[Row]
    """The same rows before the budget. Only the scoring of pseudo-labels reads these."""
    val: list[Row]
    test: list[Row]
    corpus: Corpus
    origin: Origin | None
    timing: Timing
    repairs: dict[str, dict[str, int]]
    fingerprints: dict[str, str]
    notes: list[str]
    """The warnings that reading the data gave."""


def load_dataset(
    data: DataSettings, budget: Budget, seed: int, preparation: Preparation, format_version: int
) -> Dataset:
    """A run of format 1 gets the training rows and the split that it began with."""
    with collecting_notes() as notes:
        features = Features(data.features, data.timing)
        labels = {name: _load(path, data, features) for name in SPLITS if (path := getattr(data, name))}
        fingerprints = {name: digest(each.content) for name, each in labels.items()}
        hidden = _usable(labels["train"], format_version)
        train = apply_budget(hidden, budget, seed)
        if drawn := sum(now.clip is not None and now.clip != was.clip for now, was in zip(train, hidden, strict=True)):
            notes.append(f"{drawn} clicks or clips were simulated from the spans that labels.exact hides.")
        for number, path in enumerate(listed(data.spans)):
            filled = read_rows(path)
            fingerprints[f"spans.{number}"] = digest(fingerprinted(filled))
            train = _with_reviewed_spans(train, filled, Location.of(path), format_version)

        val, test = (labels[name].rows if name in labels else [] for name in ("val", "test"))
        if "val" not in labels:  # Held-out rows are training labels, so the budget binds them too.
            if format_version == 1:
                held_out = held_out_videos_of_format_1(train, data.held_out, seed)
            else:
                held_out = held_out_videos(train, data.held_out)
            val = [row for row in train if row.video in held_out]
            train, hidden = ([row for row in part if row.video not in held_out] for part in (train, hidden))
        if not any(row.span or row.clip for row in train):
            raise InputError(
                f"No training row of {data.train} has a label. Check the file, labels.exact and labels.rest."
            )
        warn_of_shared_videos({"training": train, "validation": val, "test": test}, features.stored_name)

        text = text_encoder(data.text_encoder)
        probe = ImageTextEncoder(features.origin.encoder) if features.origin and data.similarity else None
        corpus = Corpus.of(train + val + test, features, text, probe, preparation)
        for encoder in filter(None, (text, probe)):
            encoder.check(list(corpus.sentence_index))
    fingerprints["features"] = corpus.videos.fingerprint
    repairs = {name: dict(each.repairs) for name, each in labels.items()}
    return Dataset(train, hidden, val, test, corpus, features.origin, features.timing, repairs, fingerprints, notes)


def _load(path: str, data: DataSettings, features: Features) -> Labels:
    labels = load_labels(path, Hints(data.fps), listed(data.durations), partial(with_durations, features=features))
    for kind, count in labels.repairs.items():
        warn(f"{labels.file} has {count} {kind}.")
    return labels


def _usable(labels: Labels, format_version: int) -> list[Row]:
    """Format 1 skipped a row whose span was only a placeholder beside its click."""
    return [
        row for row in (map(clipped, labels.given) if format_version == 1 else labels.rows) if not has_empty_span(row)
    ]


def _with_reviewed_spans(train: list[Row], filled: list[Row], file: Location, format_version: int) -> list[Row]:
    durations = {row.video: row.duration for row in train}
    check_units([replace(row, duration=durations.get(row.video)) for row in filled], file)
    unreviewed = [row for row in filled if row.is_pseudo_label]
    if unreviewed and format_version == 1:
        warn(f"{file}: {len(unreviewed)} pseudo-labels count as exact spans, as they did when this run began.")
    elif unreviewed:
        rule = "nobody changed" if unreviewed[0].pseudo_start is not None else "have a confidence below 1"
        warn(
            f"{file}: {len(unreviewed)} pseudo-labels that {rule} are not used as exact spans. "
            "To accept one, set its confidence to 1."
        )
        filled = [row for row in filled if not row.is_pseudo_label]
    return with_spans(train, filled, file)
