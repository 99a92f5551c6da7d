"""Measures what `train.init` gives, for docs/results.md."""

from dataclasses import dataclass
from functools import cached_property

from budgets import Rewritten
from harness import Benchmark, main, table
from whenabouts import Row

EXACT = "method.name=supervised model.name=pyramid"


def recipe(row: Row) -> int:
    return int(row.video.removeprefix("cook-").partition("_")[0])


@dataclass(frozen=True)
class Recipes(Rewritten):
    """The rows of the odd recipes, or of the even ones with a few training videos of each."""

    videos_a_recipe: int | None = None

    @cached_property
    def key(self) -> str:
        return f"{super().key}-{self.videos_a_recipe}"

    def rewritten(self, rows: list[Row], split: str) -> list[Row]:
        if self.videos_a_recipe is None:
            return [row for row in rows if recipe(row) % 2]
        rows, videos = [row for row in rows if not recipe(row) % 2], dict[int, list[str]]()
        for row in rows:
            if row.video not in (kept := videos.setdefault(recipe(row), [])) and len(kept) < self.videos_a_recipe:
                kept.append(row.video)
        return [row for row in rows if split != "train" or row.video in videos[recipe(row)]]


def init() -> Benchmark:
    first = Recipes("cooking", f"{EXACT} train.steps=500")
    start = f"train.init={first.folder(0).location.path}"
    cells = {
        (count, epochs): [
            Recipes("cooking", f"{EXACT} train.epochs={epochs} {more}", None, count) for more in ("", start)
        ]
        for count, epochs in [(1, 30), (3, 2), (3, 30)]
    }

    def show() -> str:
        rows = [[*key, *(cell.spread("test.mIoU") for cell in pair)] for key, pair in cells.items()]
        return table(["videos of each new recipe", "epochs", "from nothing", "`train.init`"], rows)

    return Benchmark([first, *(cell for pair in cells.values() for cell in pair)], show)


if __name__ == "__main__":
    main({"init": init}, __doc__)
