"""From a run's data settings to checked rows and packed arrays. The label budget is applied here, once."""

from collections import Counter
from dataclasses import astuple, dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from whenabouts.data.budget import Budget, apply_budget, with_clicks
from whenabouts.data.corpus import Corpus, with_durations
from whenabouts.data.features import Features
from whenabouts.data.image_text import ImageTextEncoder
from whenabouts.data.origin import Origin
from whenabouts.data.pack import digest
from whenabouts.data.preparation import Preparation
from whenabouts.data.readers import read_rows
from whenabouts.data.readers.durations import with_listed_durations
from whenabouts.data.repair import has_empty_span, repair, with_spans
from whenabouts.data.rows import Row
from whenabouts.data.text import DEFAULT_ENCODER, text_encoder
from whenabouts.data.timing import Timing
from whenabouts.errors import InputError
from whenabouts.progress import log
from whenabouts.section import Section
from whenabouts.storage import Location, listed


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
    """Files from `suggest`, filled in. Their spans go to the training rows of the same id, whatever the budget."""
    held_out: float = Field(0.15, gt=0, lt=1)
    """The share of training videos held out when there is no `val`."""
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


def load_dataset(data: DataSettings, budget: Budget, seed: int, preparation: Preparation) -> Dataset:
    files = {name: path for name in ("train", "val", "test") if (path := getattr(data, name))}
    read = {
        name: with_listed_durations(read_rows(path, fps=data.fps), listed(data.durations))
        for name, path in files.items()
    }
    features = Features(data.features, data.timing)
    rows: dict[str, list[Row]] = {}
    repairs: dict[str, Counter[str]] = {}
    for name, path in files.items():
        rows[name], repairs[name] = repair(with_durations(read[name], features))
        for kind, count in repairs[name].items():
            log.warning("%s: %d %s", Location.of(path), count, kind)

    hidden = [row for row in rows["train"] if not has_empty_span(row)]
    train = apply_budget(hidden, budget, seed)
    for number, path in enumerate(listed(data.spans)):
        rows[f"spans.{number}"] = read_rows(path)
        train = with_spans(train, rows[f"spans.{number}"], Location.of(path))
    if "val" in rows:
        val = with_clicks(rows["val"], budget, seed)
    else:  # Held-out rows are training labels, so the budget binds them too.
        held_out = _held_out_videos(train, data.held_out, seed)
        val = [row for row in train if row.video in held_out]
        train, hidden = ([row for row in part if row.video not in held_out] for part in (train, hidden))
    if not any(row.span or row.clip for row in train):
        raise InputError(f"No training row of {data.train} has a label. Check the file, labels.exact and labels.rest.")
    test = rows.get("test", [])
    _warn_of_shared_videos(train, {"val": val, "test": test})

    probe = ImageTextEncoder(features.origin.encoder) if features.origin and data.similarity else None
    corpus = Corpus.of(train + val + test, features, text_encoder(data.text_encoder), probe, preparation)
    fingerprints = {name: digest([astuple(row) for row in part]) for name, part in rows.items()}
    fingerprints["features"] = corpus.videos.fingerprint
    counts = {name: dict(repairs[name]) for name in files}
    return Dataset(train, hidden, val, test, corpus, features.origin, features.timing, counts, fingerprints)


def _held_out_videos(rows: list[Row], share: float, seed: int) -> set[str]:
    """That share of the videos with exact spans, and of the others with a label. One of each stays for training."""
    rng = np.random.default_rng([seed, 2])
    spanned = {row.video for row in rows if row.span}
    clicked = {row.video for row in rows if row.clip} - spanned
    held_out: set[str] = set()
    for videos in (sorted(spanned), sorted(clicked)):
        count = min(max(1, round(share * len(videos))), len(videos) - 1)
        held_out.update(videos[index] for index in rng.permutation(len(videos))[:count])
    if not held_out:
        log.warning("There are too few labelled videos to hold one out, so the last epoch is kept.")
    return held_out


def _warn_of_shared_videos(train: list[Row], others: dict[str, list[Row]]) -> None:
    trained_on = {row.video for row in train}
    for name, rows in others.items():
        if shared := trained_on & {row.video for row in rows}:
            log.warning("%d videos of data.%s are also in data.train, so its scores flatter.", len(shared), name)
