"""Scores the answers from no label upwards, for docs/results.md, and draws the README's plot.

The labels of the two sample videos, in `labels/`, are model-labelled from one frame a second or two.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import whenabouts
from budgets import Rewritten
from harness import ROOT, RUNS, SEEDS, Benchmark, Cell, main, table
from occurrences import KITCHEN_STEP_SECONDS, spread
from whenabouts import Library, Moment, Row, read_rows
from whenabouts.inference.questions import moments_to_judge
from whenabouts.labels.writers import write_rows
from whenabouts.runs.settings import Settings
from whenabouts.scoring.detection import detection_scores

DATA, PLOT = ROOT.parent / "shared" / "data", ROOT / "docs" / "few_labels.svg"
SOURCES = {"highlights": "highlights/captions.parquet", "falls": "falls/videos", "samples": "videos"}
CLICKS, QUERIES = (1, 3, 10), (10, 30, 100)
NOT_THERE = (
    *("a horse jumps a fence", "someone fries an egg", "a bus arrives", "a man plays the drums", "a child on a swing"),
    *("two people hug", "rain on a window", "a woman knits a scarf", "someone vacuums the carpet", "a tennis serve"),
    *("a parrot eats a nut", "a man shaves", "someone blows out candles", "skateboarding", "a traffic light turns red"),
    *("florp nizzle", "xkcdqq jjj", "green anger drinks slowly", "seven eleven umbrella verb", "aaaa bbbb 999"),
)


@cache
def features(name: str) -> Path:
    folder = RUNS / "features" / name
    if not folder.exists():
        whenabouts.extract(DATA / SOURCES[name], folder, ray=False)
    return folder


def drawn(rows: list[Row], count: int, seed: int) -> list[Row]:
    """Draws that many rows of each sentence, from any videos, and keeps only their clicks."""
    order = [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))]
    chosen = [
        row for query in sorted({row.query for row in rows}) for row in [r for r in order if r.query == query][:count]
    ]
    return [replace(row, start=None, end=None, glance=row.glance or np.mean(row.span)) for row in chosen]


def scores(library: Library, truth: list[Row], labels: Sequence[Row] = ()) -> list[float]:
    """Returns F1, mAP and the count's error over the pairs of a video and a sentence that have none of `labels`."""
    seen = {row.pair for row in labels}
    rows = [row for row in truth if row.pair not in seen] + [Row("", *pair) for pair in seen]
    found = library.timeline(sorted({row.query for row in truth}), min_confidence=0.02)
    result = detection_scores(rows, [Moment(each.query, each.video, *one) for each in found for one in each.moments])
    return [result[name] for name in ("F1_iou0.5", "detection_mAP", "count_error")]


def on_kitchen(labels: list[Row]) -> list[float]:
    truth = read_rows(DATA / "kitchen/test.jsonl")
    return scores(Library(DATA / "kitchen/features", labels=labels, videos={row.video for row in truth}), truth)


def third(rows: list[Row], seed: int) -> list[Row]:
    return [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))[: len(rows) // 3]]


@dataclass(frozen=True)
class Drawn(Rewritten):
    """A cell that trains on a draw of its rows, which follows the seed. Validation rows are held out of that draw."""

    count: int = 0

    @property
    def key(self) -> str:
        return f"{super().key}-{self.count}"

    def settings(self, seed: int) -> Settings:
        settings, file = Cell.settings(self, seed), (self.folder(seed).location / "train.jsonl").path
        rows = read_rows(settings.data.train)
        if self.data == "highlights":
            ids = set(np.random.default_rng(seed).permutation(sorted({row.id for row in rows}))[: self.count])
            rows = [row for row in rows if row.id in ids]
        else:
            rows = drawn(rows, self.count, seed) if self.count else third(rows, seed)
        write_rows(rows, file)
        return settings.model_copy(update={"data": settings.data.model_copy(update={"train": file, "val": None})})


@cache
def kitchen_curve() -> dict[int, list[list[float]]]:
    clicks = read_rows(DATA / "kitchen/clicks.jsonl")
    return {count: [on_kitchen(drawn(clicks, count, seed)) for seed in SEEDS] for count in CLICKS}


def kitchen() -> Benchmark:
    cells = {"10 clicks a verb": Drawn("kitchen_clicks", "", count=10), "A third": Drawn("kitchen_clicks", "")}
    cells["All"] = Cell("kitchen_clicks", "")

    def show() -> str:
        clicks = read_rows(DATA / "kitchen/clicks.jsonl")
        rows = [[f"{count} a verb, `--labels`", *spread(each.__getitem__)] for count, each in kitchen_curve().items()]
        rows.append(["A third, `--labels`", *spread(lambda seed: on_kitchen(third(clicks, seed)))])
        rows.append(["All, `--labels`", *(f"{each:.1f}" for each in on_kitchen(clicks))])
        names = ("test.F1_iou0.5", "test.detection_mAP", "test.count_error")
        rows += [[f"{label}, `train`", *map(cell.spread, names)] for label, cell in cells.items()]
        return table(["Clicks", "F1", "detection mAP", "count error"], rows)

    return Benchmark(list(cells.values()), show)


def answers() -> Benchmark:
    def after(choose: Callable[[Library, list[str], np.random.Generator], list[Moment]], seed: int) -> list[float]:
        """Judges thirty moments of the training videos by their true spans, in three rounds."""
        truth, rng = read_rows(DATA / "kitchen/spans.jsonl"), np.random.default_rng(seed)
        labels = drawn(read_rows(DATA / "kitchen/clicks.jsonl"), 1, seed)
        library = Library(DATA / "kitchen/features", labels=labels, videos={row.video for row in truth})
        for _ in range(3):
            for each in choose(library, library.sentences, rng):
                middle, own = (each.start + each.end) / 2, (r for r in truth if r.pair == (each.video, each.query))
                is_right = any(row.start <= middle <= row.end for row in own)
                library.learn(Row("", each.video, each.query, None, each.start, each.end, absent=not is_right))
        return on_kitchen(library.labels)

    def at_random(library: Library, sentences: list[str], rng: np.random.Generator) -> list[Moment]:
        durations, videos = library.durations, rng.choice(sorted(library.durations), 10).tolist()
        starts = [rng.uniform(0, durations[video] - 2) for video in videos]
        return [Moment(str(rng.choice(sentences)), v, t, t + 2, 0) for v, t in zip(videos, starts, strict=True)]

    ways = {
        "None": lambda *_: [],
        "Two seconds and a verb, at random": at_random,
        "From `suggest`": lambda library, sentences, _: moments_to_judge(library, sentences, library.labels, 10),
    }

    def show() -> str:
        rows = [[label, *spread(lambda seed, way=way: after(way, seed))] for label, way in ways.items()]
        return table(["Answers", "F1", "detection mAP", "count error"], rows)

    return Benchmark([], show)


HIGHLIGHTS = {count: Drawn("highlights", "", count=count) for count in QUERIES} | {1334: Cell("highlights", "")}


def highlights() -> Benchmark:
    def show() -> str:
        names = ("R1_iou0.5", "R1_iou0.7", "mAP")
        rows = [[0, *(HIGHLIGHTS[10].spread(f"controls.zero_shot.{name}") for name in names)]]
        rows += [[count, *(cell.spread(f"test.{name}") for name in names)] for count, cell in HIGHLIGHTS.items()]
        return table(["Labelled queries", *names], rows)

    return Benchmark(list(HIGHLIGHTS.values()), show)


def raw_sets() -> dict[str, list[Row]]:
    return {
        "falls": read_rows(DATA / "falls/labels.jsonl"),
        "samples": read_rows(ROOT / "benchmarks/labels/sample_videos.jsonl"),
    }


def raw() -> Benchmark:
    def figures(name: str, truth: list[Row], count: int, seed: int) -> list[float]:
        labels = drawn(truth, count, seed)
        if name == "falls":
            pair = Library(features(name), labels=labels), Library(features(name))
            return [figure for library in pair for figure in scores(library, truth, labels)[:2]]
        # A sample video has every occurrence of its sentences, so the labelled ones count too.
        return [*scores(Library(features(name), labels=labels), truth)[:2], *scores(Library(features(name)), truth)[:2]]

    def show() -> str:
        rows, best = [], []
        for name, truth in raw_sets().items():
            rows += [
                [name, n, *spread(lambda seed, n=n, each=(name, truth): figures(*each, n, seed))] for n in (1, 3, 6)
            ]
            library = Library(features(name))
            tops = [
                [library.search(query, 1)[0].score for query in each]
                for each in (sorted({row.query for row in truth}), NOT_THERE)
            ]
            best.append(
                [
                    name,
                    f"{sum(p > 0.5 for p in tops[0])} of {len(tops[0])}",
                    f"{sum(p < 0.2 for p in tops[1])} of {len(tops[1])}",
                ]
            )
        header = ["", "Clicks a sentence", "F1", "detection mAP", "zero-shot F1", "zero-shot mAP"]
        return f"{table(header, rows)}\n\n{table(['', 'True sentences over 0.5', 'Others under 0.2'], best)}"

    return Benchmark([], show)


def latency() -> Benchmark:
    def show() -> str:
        """Times a label and a search in ten hours of `cooking`, as one video, and in nine of `kitchen`."""
        rows = []
        for name, step, times in [("cooking", 1.0, 1), ("kitchen", KITCHEN_STEP_SECONDS, 20)]:
            parts = [np.load(file) for file in sorted((DATA / name / "features").glob("*.npy"))] * times
            with tempfile.TemporaryDirectory() as folder:
                np.save(Path(folder, "long.npy"), np.concatenate(parts)[: round(36000 / step)])
                library, seconds = Library(folder, step_seconds=step), []
                for number in range(6):
                    began = time.perf_counter()
                    library.learn(Row("", "long", "it", glance=30.0 + 5000 * number))
                    library.search("it")
                    seconds.append(time.perf_counter() - began)
            rows.append([name, f"{seconds[0]:.2f}", f"{np.median(seconds[1:]):.2f}"])
        return table(["Ten hours of", "The first label, s", "Each later one, s"], rows)

    return Benchmark([], show)


def plot() -> Benchmark:
    def show() -> str:
        on_highlights = {0: HIGHLIGHTS[10].metrics("controls.zero_shot.R1_iou0.5")}
        curves = {
            ("kitchen: recurring actions", "clicks a verb", "F1 at IoU 0.5"): {
                count: [each[0] for each in draws] for count, draws in kitchen_curve().items()
            }
            | {53: Cell("kitchen_clicks", "").metrics("test.F1_iou0.5")},
            ("highlights: new sentences", "labelled queries", "R1 at IoU 0.5"): on_highlights
            | {count: cell.metrics("test.R1_iou0.5") for count, cell in HIGHLIGHTS.items()},
        }
        figure = Figure((8, 2.6), layout="constrained")
        for axes, ((title, across, up), curve) in zip(figure.subplots(1, 2), curves.items(), strict=True):
            means, spreads = ([figure_of(each) for each in curve.values()] for figure_of in (np.mean, np.std))
            axes.errorbar(range(len(curve)), means, spreads, fmt="o-", color="#2563eb")
            axes.set_xticks(range(len(curve)), [*map(str, list(curve)[:-1]), f"all ({list(curve)[-1]:,})"])
            axes.set(xlabel=across, ylabel=up)
            axes.set_title(title, loc="left", fontsize=11)
            axes.grid(axis="y", color="#e4e7eb")
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})
        return f"Wrote {PLOT.name}"

    return Benchmark([], show)


if __name__ == "__main__":
    features("highlights")
    main({each.__name__: each for each in (kitchen, answers, raw, latency, highlights, plot)}, __doc__)
