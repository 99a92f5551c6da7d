"""The score tables of docs/results.md. Each cell is the mean and standard deviation of three seeds."""

from harness import Benchmark, Cell, main, table

CLICKS = "labels.exact=0 labels.rest=frame"


def clicks() -> Benchmark:
    cells = {
        "`window`, clicks": Cell("actions", f"method.name=window {CLICKS}"),
        "`pfu`, clicks": Cell("actions", f"method.name=pfu {CLICKS}"),
        "`supervised`, all spans, video hidden": Cell("actions", "method.name=supervised model.blind=true"),
        "`supervised`, all spans": Cell("actions", "method.name=supervised"),
    }
    names = ["mIoU", "R1_iou0.3", "R1_iou0.5", "R1_iou0.7"]

    def show() -> str:
        constant = [
            "the best constant span",
            *(cells["`window`, clicks"].spread(f"controls.constant.{n}") for n in names),
            "–",
        ]
        rows = [
            [label, *(cell.spread(f"test.{n}") for n in names), cell.spread("pseudo_labels.mIoU")]
            for label, cell in cells.items()
        ]
        return table(["", *names, "pseudo-label mIoU"], [constant, *rows])

    return Benchmark(list(cells.values()), show)


if __name__ == "__main__":
    main({"clicks": clicks()}, __doc__)
