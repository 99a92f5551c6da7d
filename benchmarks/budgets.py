"""Measures score against label budget, on short and on long footage, for the tables and the plot of docs/results.md."""

import re
import statistics
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from harness import ROOT, SEEDS, Benchmark, Cell, main, table
from whenabouts import Row, read_rows
from whenabouts.labels.writers import write_rows
from whenabouts.runs.settings import Settings

DATA = ("actions", "cooking")
PLOT = ROOT / "docs" / "budgets.svg"
FULL, MODEL = "all exact", "model.name=pyramid"


@dataclass(frozen=True)
class Rewritten(Cell):
    """A cell whose label files are changed row by row first. Its subclasses say how."""

    def rewrite(self, row: Row, split: str) -> Row:
        raise NotImplementedError

    def rewritten(self, rows: list[Row], split: str) -> list[Row]:
        return [self.rewrite(row, split) for row in rows]

    def settings(self, seed: int) -> Settings:
        settings, files = super().settings(seed), {}
        for split in (each for each in ("train", "val", "test") if getattr(settings.data, each)):
            files[split] = (self.folder(seed).location / f"{split}.jsonl").path
            write_rows(self.rewritten(read_rows(getattr(settings.data, split)), split), files[split])
        return settings.model_copy(update={"data": settings.data.model_copy(update=files)})


class NoExactSpan(Rewritten):
    """The validation rows keep only their clicks."""

    def rewrite(self, row: Row, split: str) -> Row:
        return replace(row, start=None, end=None) if split == "val" else row


class Verbs(Rewritten):
    """Each sentence is cut to its first word, so that most queries happen several times in a video."""

    def rewrite(self, row: Row, split: str) -> Row:
        verb = re.findall(r"[a-z]+", row.query.lower())[0]
        return replace(row, id=f"{row.video} {verb}", query=verb)


def cells_of(data: str) -> dict[str, Cell]:
    return {
        "clicks, `window`": Cell(data, f"{MODEL} method.name=window labels.exact=0"),
        "clicks": Cell(data, f"{MODEL} labels.exact=0"),
        "clicks, none exact in validation": NoExactSpan(data, f"{MODEL} labels.exact=0"),
        "10% exact, the rest clicks": Cell(data, f"{MODEL} labels.exact=0.1"),
        FULL: Cell(data, MODEL),
    }


def budgets() -> Benchmark:
    cells = {data: cells_of(data) for data in DATA}

    def show() -> str:
        draw(cells)
        columns = [column for data in DATA for column in (f"`{data}`", "of full", "pseudo-labels", "CPU s")]
        rows = [
            [budget, *(value for each in cells.values() for value in _beside(each[budget], each[FULL]))]
            for budget in cells[DATA[0]]
        ]
        names = ("constant", "window_pseudo_labels", "midpoint_pseudo_labels")
        controls = [[name, *(cells[data]["clicks"].spread(f"controls.{name}.mIoU") for data in DATA)] for name in names]
        return f"{table(['labels', *columns], rows)}\n\n{table(['control', *DATA], controls)}"

    return Benchmark([cells[data][budget] for budget in reversed(cells[DATA[0]]) for data in DATA], show)


def _beside(one: Cell, full: Cell) -> list[str]:
    ours, theirs = one.metrics("test.mIoU"), full.metrics("test.mIoU")
    share = f"{statistics.mean(ours) / statistics.mean(theirs):.1%}" if ours and theirs else "–"
    return [one.spread("test.mIoU"), share, one.spread("pseudo_labels.mIoU"), one.spread("seconds", 0)]


def draw(cells: dict[str, dict[str, Cell]]) -> None:
    figure = Figure((8, 2.4), layout="constrained")
    for axes, (data, by_budget) in zip(figure.subplots(1, 2, sharey=True), cells.items(), strict=True):
        for place, (budget, cell) in enumerate(by_budget.items()):
            if len(scores := cell.metrics("test.mIoU")) == len(SEEDS):
                colour = "#7b8794" if "window" in budget else "#1f2933" if budget == FULL else "#2563eb"
                axes.errorbar(statistics.mean(scores), place, xerr=statistics.stdev(scores), fmt="o", color=colour)
        axes.set_title(data, loc="left", fontsize=11)
        axes.set_yticks(range(len(by_budget)), [budget.replace("`", "") for budget in by_budget], fontsize=9)
        axes.set_xlabel("test mIoU")
        axes.grid(axis="x", color="#e4e7eb")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def _listing(cells: dict[str, Cell], heading: str) -> Benchmark:
    def show() -> str:
        names = ("test.mIoU", "pseudo_labels.mIoU", "controls.midpoint_pseudo_labels.mIoU")
        rows = [[label, *map(each.spread, names)] for label, each in cells.items()]
        return table([heading, "test mIoU", "pseudo-labels", "midpoints"], rows)

    return Benchmark(list(cells.values()), show)


def verbs() -> Benchmark:
    return _listing({"clicks": Verbs("cooking", f"{MODEL} labels.exact=0")}, "`cooking`, cut to its verbs")


if __name__ == "__main__":
    main({each.__name__: each for each in (budgets, verbs)}, __doc__)
