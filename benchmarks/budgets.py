"""Score against label budget for every method: the tables and the plot of docs/results.md and docs/mixed.md."""

import statistics
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from harness import ROOT, SEEDS, Benchmark, Cell, main, table, train
from scores import CLICKS, with_and_without_s4tlg
from whenabouts import suggest
from whenabouts.data.writers import write_rows
from whenabouts.folder import RunFolder
from whenabouts.run import prepare
from whenabouts.settings import Settings

DATA = {"actions": "`actions`", "charades_sta_simulated": "Charades-STA, simulated"}
PLOT = ROOT / "docs" / "budgets.svg"
SHARES = {"frame": (0, 0.1), "none": (0.1, 0.3)}
SUGGESTED, FIRST_SHARE = (0.05, 0.1, 0.2), 0.025


def cell(data: str, method: str, share: float, rest: str) -> Cell:
    """With every span, `mixed`, `pfu` and `window` all come down to `supervised`."""
    if share == 1:
        return Cell(data, "method.name=supervised")
    if method == "s4tlg":
        return with_and_without_s4tlg(data, f"labels.exact={share}")[1]
    return Cell(data, f"method.name={method} labels.exact={share} labels.rest={rest}")


def curves(data: str) -> dict[tuple[str, str], dict[float, Cell]]:
    """For each kind of remaining label and each method, the cell at each share of exact spans."""
    methods = {"frame": ("mixed", "pfu", "window", "viga"), "none": ("mixed", "supervised", "s4tlg")}
    return {
        (rest, method): {
            share: cell(data, method, share, rest) for share in ((0,) if method == "viga" else (*SHARES[rest], 1))
        }
        for rest in methods
        for method in methods[rest]
    }


def budgets() -> Benchmark:
    def show() -> str:
        draw()
        rows = []
        for rest, share in [("none", 1), *((kind, each) for kind in SHARES for each in SHARES[kind])]:
            labels = (
                "all exact"
                if share == 1
                else f"{share:.0%} exact, the rest {'clicks' if rest == 'frame' else 'nothing'}"
            )
            for kind, method in curves("actions"):
                if kind == rest and share in curves("actions")[kind, method] and (share < 1 or method == "mixed"):
                    rows.append(
                        [
                            labels,
                            f"`{method}`",
                            *(x for data in DATA for x in _beside_full(curves(data)[kind, method][share])),
                        ]
                    )
        return table(
            ["labels", "method", *(x for name in DATA.values() for x in (name, "of full", "pseudo-labels"))], rows
        )

    return Benchmark([each for data in DATA for curve in curves(data).values() for each in curve.values()], show)


def _beside_full(one: Cell) -> list[str]:
    ours, full = one.figures("test.mIoU"), cell(one.data, "", 1, "").figures("test.mIoU")
    share = f"{statistics.mean(ours) / statistics.mean(full):.1%}" if ours and full else "–"
    return [one.spread("test.mIoU"), share, one.spread("pseudo_labels.mIoU")]


def draw() -> None:
    figure = Figure((9, 6.2), layout="constrained")
    colours = {"mixed": "#2563eb", "pfu": "#d97706", "window": "#7b8794", "viga": "#9333ea"}
    colours |= {"supervised": "#7b8794", "s4tlg": "#059669"}
    for row, (data, title) in zip(figure.subplots(2, 2, sharey="row"), DATA.items(), strict=True):
        for axes, rest in zip(row, SHARES, strict=True):
            places = [*SHARES[rest], 1]
            for (kind, method), curve in curves(data).items():
                scores = {
                    places.index(share): each.figures("test.mIoU") for share, each in curve.items() if kind == rest
                }
                if scores := {place: values for place, values in scores.items() if len(values) == len(SEEDS)}:
                    means, spreads = (
                        [summary(v) for v in scores.values()] for summary in (statistics.mean, statistics.stdev)
                    )
                    style = {"color": colours[method], "linewidth": 2.4 if method == "mixed" else 1.2}
                    axes.errorbar(
                        list(scores), means, spreads, marker="o", markersize=4, capsize=3, label=method, **style
                    )
            rest_has = "one click" if rest == "frame" else "no label"
            axes.set_title(f"{title.strip('`')}: the other rows have {rest_has}", loc="left", fontsize=10)
            axes.set_xticks(range(len(places)), [f"{share:.0%}" for share in places])
            axes.set(xlabel="rows with an exact span", ylabel="test mIoU")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False, loc="lower right")
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def _listing(cells: dict[str, Cell], heading: str, part: str = "test") -> Benchmark:
    def show() -> str:
        names = (f"{part}.mIoU", f"{part}.dR1_iou0.5", "pseudo_labels.mIoU")
        rows = [[label, *map(each.spread, names)] for label, each in cells.items()]
        return table([heading, f"{part} mIoU", "dR1_iou0.5", "pseudo-label mIoU"], rows)

    return Benchmark(list(cells.values()), show)


def shifted() -> Benchmark:
    data = "charades_cd_simulated"
    cells = {
        "all exact": cell(data, "mixed", 1, ""),
        "clicks, `window`": cell(data, "window", 0, "frame"),
        "clicks, `mixed`": cell(data, "mixed", 0, "frame"),
    }
    return _listing(cells, "labels, method")


def careless() -> Benchmark:
    habits = {"even": "", "near the middle": "labels.sampling=gaussian", "near the start": "labels.sampling=start"}
    habits["10% outside the moment"] = "labels.missed=0.1"
    return _listing({name: Cell("actions", f"method.name=mixed {CLICKS} {h}") for name, h in habits.items()}, "clicks")


def unaided() -> Benchmark:
    """No exact span anywhere: the validation rows are held-out clicks."""
    cells = {f"`{m}`": Cell("actions", f"method.name={m} {CLICKS} data.val=null") for m in ("window", "mixed")}
    return _listing(cells, "method")


def ablation() -> Benchmark:
    changes = {
        "whole": "",
        "no length prior (`length_pull=0`)": "method.length_pull=0",
        "one span for the student (`draws=1`)": "method.draws=1",
    }
    cells = {name: Cell("actions", f"method.name=mixed {CLICKS} {change}") for name, change in changes.items()}
    return _listing(cells, "`mixed` from clicks", "val")


@dataclass(frozen=True)
class Suggested(Cell):
    """Trains on a few random spans, asks `suggest` for the rest of `share`, and is given their true spans."""

    share: float = 0.0

    def folder(self, seed: int) -> RunFolder:
        return replace(self.first, changes=f"{self.changes} suggested={self.share}").folder(seed)

    @property
    def first(self) -> Cell:
        return Cell(self.data, self.changes)

    def settings(self, seed: int) -> Settings:
        train(self.first, seed)
        settings, file = self.first.settings(seed), (self.folder(seed).location / "suggested.jsonl").path
        truth = {row.id: row for row in prepare(settings).hidden}
        asked = suggest(self.first.folder(seed).location.path, round((self.share - FIRST_SHARE) * len(truth)))
        write_rows([truth[row.id] for row in asked], file)
        return settings.model_copy(update={"data": settings.data.model_copy(update={"spans": file})})


def suggestions() -> Benchmark:
    def at_random(share: float) -> Cell:
        return Cell("actions", f"method.name=mixed labels.exact={share} labels.rest=none train.steps=700")

    first = at_random(FIRST_SHARE)
    pairs = {share: [at_random(share), Suggested(first.data, first.changes, share=share)] for share in SUGGESTED}

    def show() -> str:
        rows = [[f"{share:.0%}", *(each.spread("test.mIoU") for each in pair)] for share, pair in pairs.items()]
        return table(["exact spans", "at random", "from `suggest`"], rows)

    return Benchmark([first, *(pair[index] for index in (0, 1) for pair in pairs.values())], show)


if __name__ == "__main__":
    main({each.__name__: each() for each in (budgets, shifted, careless, unaided, ablation, suggestions)}, __doc__)
