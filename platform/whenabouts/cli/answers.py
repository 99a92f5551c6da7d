"""Commands that ask a trained model, and score answers."""

import json
from typing import Annotated

import typer

import whenabouts
from whenabouts.cli.common import AsJson, show_table


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run folder.")],
    queries: Annotated[str, typer.Option(metavar="ROWS", help="A label file. Its times are not read.")],
    features: Annotated[str, typer.Option(metavar="PATH", help="The videos' features.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The prediction rows to write, as JSONL.")],
    top_k: Annotated[int, typer.Option(min=1, help="Spans for each query.")] = 5,
) -> None:
    """Find the moment that each sentence describes."""
    predictions = whenabouts.predict(run, queries, features, out, top_k=top_k)
    typer.echo(f"Wrote {len(predictions)} predictions to {out}")


def evaluate(
    labels: Annotated[str, typer.Option(metavar="ROWS", help="Labels with exact spans.")],
    predictions: Annotated[str, typer.Option(metavar="FILE", help="Prediction rows, or label rows.")],
    as_json: AsJson = False,
) -> None:
    """Score any system's predictions, in percent."""
    scores = whenabouts.evaluate(labels, predictions)
    if as_json:
        typer.echo(json.dumps(scores))
    else:
        show_table(["score", "value"], [list(item) for item in scores.items()])
