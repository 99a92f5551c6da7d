"""Spans that `suggest` asks for, against as many at random, on `actions`."""

from dataclasses import dataclass, replace

from harness import Benchmark, Cell, main, table, train
from whenabouts import read_rows, suggest
from whenabouts.labels.writers import write_rows
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import Settings

SUGGESTED, FIRST_SHARE = (0.05, 0.1, 0.2), 0.025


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
        return Cell(
            "actions", f"model.name=span method.teacher=posterior labels.exact={share} labels.rest=none train.steps=700"
        )

    first = at_random(FIRST_SHARE)
    pairs = {share: [at_random(share), Suggested(first.data, first.changes, share=share)] for share in SUGGESTED}

    def show() -> str:
        rows = [[f"{share:.0%}", *(each.spread("test.mIoU") for each in pair)] for share, pair in pairs.items()]
        return table(["exact spans", "at random", "from `suggest`"], rows)

    return Benchmark([first, *(pair[index] for index in (0, 1) for pair in pairs.values())], show)


if __name__ == "__main__":
    main({"suggestions": suggestions()}, __doc__)
