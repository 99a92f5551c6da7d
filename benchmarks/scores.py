"""The score tables of docs/results.md. Each cell is the mean and standard deviation of three seeds."""

from harness import Benchmark, Cell, main, table

CLICKS = "labels.exact=0 labels.rest=frame"
HEADLINE = ("mIoU", "R1_iou0.3", "R1_iou0.5", "R1_iou0.7")
PAPER_MODELS = ("tmlga", "ianet", "sdn", "regression", "proposal")


def clicks() -> Benchmark:
    cells = {
        "`window`, clicks": Cell("actions", f"method.name=window {CLICKS}"),
        "`pfu`, clicks": Cell("actions", f"method.name=pfu {CLICKS}"),
        "`supervised`, all spans, video hidden": Cell("actions", "method.name=supervised model.blind=true"),
        "`supervised`, all spans": Cell("actions", "method.name=supervised"),
    }

    def show() -> str:
        constant = ["the best constant span", *scores(cells["`window`, clicks"], "controls.constant"), "–"]
        rows = [[label, *scores(cell, "test"), cell.spread("pseudo_labels.mIoU")] for label, cell in cells.items()]
        return table(["", *HEADLINE, "pseudo-label mIoU"], [constant, *rows])

    return Benchmark(list(cells.values()), show)


def models() -> Benchmark:
    cells = {name: Cell("actions", f"method.name=supervised model.name={name}") for name in PAPER_MODELS}
    cells = {"span": Cell("actions", "method.name=supervised"), **cells}

    def show() -> str:
        rows = [[f"`{name}`", *scores(cell, "test"), cell.spread("seconds", 0)] for name, cell in cells.items()]
        return table(["model", *HEADLINE, "CPU seconds"], rows)

    return Benchmark(list(cells.values()), show)


def second_stages() -> Benchmark:
    cells = {
        "`viga`": Cell("actions", f"method.name=viga {CLICKS}"),
        "`window`, `span`": Cell("actions", f"method.name=window {CLICKS}"),
        "`pfu`, `span`": Cell("actions", f"method.name=pfu {CLICKS}"),
    }
    for name in PAPER_MODELS[:3]:
        cells[f"`pfu`, `{name}`"] = Cell("actions", f"method.name=pfu model.name={name} {CLICKS}")

    def show() -> str:
        rows = [[label, *scores(cell, "test"), cell.spread("pseudo_labels.mIoU")] for label, cell in cells.items()]
        return table(["method, model", *HEADLINE, "pseudo-label mIoU"], rows)

    return Benchmark(list(cells.values()), show)


def s4tlg() -> Benchmark:
    methods = ("supervised", "s4tlg")
    pairs = {
        (title, f"`{model}`", f"{share:.0%}"): with_and_without_s4tlg(
            data, f"model.name={model} labels.exact={share} train.steps={steps}"
        )
        for title, data in [("`actions`", "actions"), ("Charades-CD, simulated", "charades_cd_simulated")]
        for model in PAPER_MODELS[3:]
        for share, steps in [(0.1, 600), (0.3, 1100)]  # Enough for `supervised` to get its full 30 epochs.
    }
    names = ("mIoU", "dR1_iou0.5")

    def show() -> str:
        rows = [
            [*key, *(cell.spread(f"test.{name}") for name in names for cell in pair)] for key, pair in pairs.items()
        ]
        return table(["data", "model", "spans", *(f"{name}, `{method}`" for name in names for method in methods)], rows)

    return Benchmark([pair[index] for index in (0, 1) for pair in pairs.values()], show)


def with_and_without_s4tlg(data: str, changes: str) -> list[Cell]:
    supervised = Cell(data, f"method.name=supervised labels.rest=none {changes}")
    return [supervised, Cell(data, f"method.name=s4tlg labels.rest=none {changes}", continues=supervised)]


def scores(cell: Cell, part: str) -> list[str]:
    return [cell.spread(f"{part}.{name}") for name in HEADLINE]


if __name__ == "__main__":
    main({each.__name__: each() for each in (clicks, models, second_stages, s4tlg)}, __doc__)
