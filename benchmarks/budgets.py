"""Score against label budget for every method: the tables and the plot of docs/results.md and docs/mixed.md."""

import statistics
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from harness import ROOT, SEEDS, Benchmark, Cell, main, table, train
from scores import CLICKS, with_and_without_s4tlg
from whenabouts import suggest
from whenabouts.labels.readers import read_rows
from whenabouts.labels.writers import write_rows
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import Settings

DATA = {"actions": "`actions`", "charades_sta_simulated": "Charades-STA, simulated"}
PLOT = ROOT / "docs" / "budgets.svg"
BUDGETS = {  # Cheapest first: the share of exact spans, what the other rows have, and the methods for that.
    "30% exact, the rest nothing": (0.3, "none", ("supervised", "s4tlg", "mixed")),
    "clicks": (0, "frame", ("viga", "window", "pfu", "mixed")),
    "10% exact, the rest clicks": (0.1, "frame", ("mixed",)),
    "all exact": (1, "none", ("supervised",)),
}
MARKS = {
    "mixed": ("#2563eb", "o"),
    "pfu": ("#d97706", "s"),
    "s4tlg": ("#059669", "D"),
    "viga": ("#9333ea", "v"),
    "window": ("#7b8794", "^"),
    "supervised": ("#1f2933", "X"),
}
SUGGESTED, FIRST_SHARE = (0.05, 0.1, 0.2), 0.025


def all_exact(data: str) -> Cell:
    """With every span, `mixed`, `pfu` and `window` all come down to `supervised`."""
    return Cell(data, "method.name=supervised")


def cell(data: str, method: str, share: float, rest: str) -> Cell:
    if share == 1:
        return all_exact(data)
    if method == "s4tlg":
        return with_and_without_s4tlg(data, f"labels.exact={share}")[1]
    return Cell(data, f"method.name={method} labels.exact={share} labels.rest={rest}")


def budgets() -> Benchmark:
    cells = {
        (budget, method): {data: cell(data, method, share, rest) for data in DATA}
        for budget, (share, rest, methods) in BUDGETS.items()
        for method in methods
    }

    def show() -> str:
        draw(cells)
        rows = [
            [budget, f"`{method}`", *(figure for one in by_data.values() for figure in _beside_full(one))]
            for (budget, method), by_data in cells.items()
        ]
        columns = [column for name in DATA.values() for column in (name, "of full", "pseudo-labels")]
        return table(["labels", "method", *columns], rows)

    return Benchmark([one for by_data in cells.values() for one in by_data.values()], show)


def _beside_full(one: Cell) -> list[str]:
    ours, full = one.metrics("test.mIoU"), all_exact(one.data).metrics("test.mIoU")
    share = f"{statistics.mean(ours) / statistics.mean(full):.1%}" if ours and full else "–"
    return [one.spread("test.mIoU"), share, one.spread("pseudo_labels.mIoU")]


def draw(cells: dict[tuple[str, str], dict[str, Cell]]) -> None:
    figure, legend = Figure((9, 4), layout="constrained"), {}
    for axes, (data, title) in zip(figure.subplots(1, 2), DATA.items(), strict=True):
        for place, (budget, (*_, methods)) in enumerate(BUDGETS.items()):
            for order, method in enumerate(methods):
                if len(scores := cells[budget, method][data].metrics("test.mIoU")) == len(SEEDS):
                    x, (colour, marker) = place + 0.16 * (order - (len(methods) - 1) / 2), MARKS[method]
                    legend[method] = axes.errorbar(
                        x, statistics.mean(scores), statistics.stdev(scores), fmt=marker, color=colour, capsize=4
                    )
        axes.set_title(title.strip("`"), loc="left", fontsize=11)
        axes.set_xticks(range(len(BUDGETS)), [budget.replace(", ", ",\n") for budget in BUDGETS], fontsize=9)
        axes.set_ylabel("test mIoU")
        axes.grid(axis="y", color="#e4e7eb")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(MARKS), frameon=False)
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
        "all exact": all_exact(data),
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
        truth = {row.id: row for row in read_rows(settings.data.train)}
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
