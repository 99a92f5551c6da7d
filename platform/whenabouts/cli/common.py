"""What several commands share: their arguments, and how scores are shown."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="[JOB.yaml] [key=value ...]", help="A job file, then settings that override it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

HEADLINE = ("rows", "mIoU", "R1_iou0.3", "R1_iou0.5", "R1_iou0.7")
INTERRUPTED = 130


def job_and_overrides(words: list[str] | None) -> tuple[str | None, list[str]]:
    """A key holds no slash, so a path or URI with `=` in it is still a job file."""
    if words and ("=" not in words[0] or "/" in words[0].partition("=")[0]):
        return words[0], words[1:]
    return None, words or []


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("\nStopped. Finished work is kept: run the same command again to resume.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def show_table(header: list[str], rows: list[list[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:.2f}" if isinstance(cell, float) else str(cell)) for cell in row))
    Console().print(table)


def show_result(result: Mapping[str, Any]) -> None:
    """Each score beside its control."""
    parts = {
        "validation": result["val"],
        "test": result["test"],
        "  control: constant span": result["controls"]["constant"],
        "pseudo-labels": result["pseudo_labels"],
        "  control: fixed window": result["controls"]["window_pseudo_labels"],
    }
    if rows := [[name, *(scores[key] for key in HEADLINE)] for name, scores in parts.items() if scores]:
        show_table(["", *HEADLINE], rows)
    typer.echo("\n".join(["", *result["notes"], f"MLflow run {result['mlflow_run_id']}, {result['seconds']:.0f} s"]))
