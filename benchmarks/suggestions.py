"""Compares the spans that `suggest` asks for with as many at random, for docs/results.md."""

from dataclasses import dataclass

from harness import Benchmark, Cell, main, table, train
from whenabouts import read_rows, suggest
from whenabouts.labels.writers import write_rows
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import Settings

FIRST_SHARE, SHARES = 0.05, (0.15, 0.3)  # The share of exact spans to start from, and those to reach.


@dataclass(frozen=True)
class Suggested(Cell):
    """Trains on a few random spans, asks `suggest` for the rest of `share`, and is given their true spans."""

    share: float = 0.0

    def folder(self, seed: int) -> RunFolder:
        first = self.first.folder(seed).location
        return RunFolder(first.parent / f"suggested={self.share}" / first.name)

    @property
    def key(self) -> str:
        return f"{self.first.key}-{self.share}"

    @property
    def first(self) -> Cell:
        return Cell(self.data, self.changes)

    def settings(self, seed: int) -> Settings:
        train(self.first, seed)
        settings, file = self.first.settings(seed), (self.folder(seed).location / "suggested.jsonl").path
        truth = {row.id: row for row in read_rows(settings.data.train)}
        count = round((self.share - settings.labels.exact) * len(truth))
        asked = suggest(self.first.folder(seed).location.path, count)
        write_rows([truth[row.id] for row in asked], file)
        return settings.model_copy(update={"data": settings.data.model_copy(update={"spans": file})})


def at_random(share: float) -> Cell:
    return Cell("cooking", f"method.name=supervised model.name=pyramid labels.exact={share} labels.rest=none")


def suggestions() -> Benchmark:
    first = at_random(FIRST_SHARE)
    pairs = {share: [at_random(share), Suggested(first.data, first.changes, share=share)] for share in SHARES}

    def show() -> str:
        rows = [[f"{share:.0%}", *(each.spread("test.mIoU") for each in pair)] for share, pair in pairs.items()]
        return table(["exact spans", "at random", "from `suggest`"], rows)

    return Benchmark([first, *(pair[index] for index in (0, 1) for pair in pairs.values())], show)


if __name__ == "__main__":
    main({"suggestions": suggestions}, __doc__)
