"""The score tables of docs/results.md. Each cell is the mean and standard deviation of three seeds."""

from dataclasses import replace

from harness import Benchmark, Cell, main, table

CLICKS = "labels.exact=0 labels.rest=frame"
SPAN = "model.name=span"
HEADLINE = ("mIoU", "R1_iou0.3", "R1_iou0.5", "R1_iou0.7")
PAPER_MODELS = ("tmlga", "ianet", "sdn", "regression", "proposal")


def clicks() -> Benchmark:
    cells = {
        "`window`, clicks": Cell("actions", f"method.name=window {SPAN} {CLICKS}"),
        "`pfu`, clicks": Cell("actions", f"method.name=pfu {SPAN} {CLICKS}"),
        "`supervised`, all spans, video hidden": Cell("actions", f"method.name=supervised {SPAN} model.blind=true"),
        "`supervised`, all spans": Cell("actions", f"method.name=supervised {SPAN}"),
    }

    def show() -> str:
        constant = ["the best constant span", *scores(cells["`window`, clicks"], "controls.constant"), "–"]
        rows = [[label, *scores(cell, "test"), cell.spread("pseudo_labels.mIoU")] for label, cell in cells.items()]
        return table(["", *HEADLINE, "pseudo-label mIoU"], [constant, *rows])

    return Benchmark(list(cells.values()), show)


def models() -> Benchmark:
    overlap = "model.name=regression model.overlap_weight=4"
    changes = {
        "`span`": SPAN,
        **{f"`{name}`": f"model.name={name}" for name in PAPER_MODELS},
        "`regression`, IoU loss": overlap,
        "`regression`, IoU loss, video hidden": f"{overlap} model.blind=true",
    }
    cells = {label: Cell("actions", f"method.name=supervised {change}") for label, change in changes.items()}

    def show() -> str:
        rows = [[label, *scores(cell, "test"), cell.spread("seconds", 0)] for label, cell in cells.items()]
        return table(["model", *HEADLINE, "CPU seconds"], rows)

    return Benchmark(list(cells.values()), show)


def second_stages() -> Benchmark:
    cells = {
        "`viga`": Cell("actions", f"method.name=viga {CLICKS}"),
        "`window`, `span`": Cell("actions", f"method.name=window {SPAN} {CLICKS}"),
        "`pfu`, `span`": Cell("actions", f"method.name=pfu {SPAN} {CLICKS}"),
    }
    for name in PAPER_MODELS[:3]:
        cells[f"`pfu`, `{name}`"] = Cell("actions", f"method.name=pfu model.name={name} {CLICKS}")

    def show() -> str:
        rows = [[label, *scores(cell, "test"), cell.spread("pseudo_labels.mIoU")] for label, cell in cells.items()]
        return table(["method, model", *HEADLINE, "pseudo-label mIoU"], rows)

    return Benchmark(list(cells.values()), show)


def s4tlg() -> Benchmark:
    columns = ["`supervised`", "`s4tlg`", "`s4tlg`, no pseudo-labels", "all spans"]
    cells = {
        (title, f"`{model}`", f"{share:.0%}"): s4tlg_and_controls(data, model, share, steps)
        for title, data in [("`actions`", "actions"), ("Charades-CD, simulated", "charades_cd_simulated")]
        for model in PAPER_MODELS[3:]
        for share, steps in [(0.1, 600), (0.3, 1100)]  # Enough for `supervised` to get its full 30 epochs.
    }

    def show_one(name: str) -> str:
        rows = [[*key, *(cell.spread(f"test.{name}") for cell in row)] for key, row in cells.items()]
        return table([name, "model", "spans", *columns], rows)

    by_column = [cell for column in zip(*cells.values(), strict=True) for cell in column]
    return Benchmark(by_column, lambda: "\n\n".join(map(show_one, ["mIoU", "dR1_iou0.5"])))


def s4tlg_and_controls(data: str, model: str, share: float, steps: int) -> list[Cell]:
    supervised, whole = with_and_without_s4tlg(data, f"model.name={model} labels.exact={share} train.steps={steps}")
    contrasts_only = replace(whole, changes=f"{whole.changes} method.pseudo_labels=false")
    return [supervised, whole, contrasts_only, Cell(data, f"method.name=supervised model.name={model}")]


def with_and_without_s4tlg(data: str, changes: str) -> list[Cell]:
    supervised = Cell(data, f"method.name=supervised labels.rest=none {changes}")
    return [supervised, Cell(data, f"method.name=s4tlg labels.rest=none {changes}", continues=supervised)]


def scores(cell: Cell, part: str) -> list[str]:
    return [cell.spread(f"{part}.{name}") for name in HEADLINE]


if __name__ == "__main__":
    main({each.__name__: each() for each in (clicks, models, second_stages, s4tlg)}, __doc__)
