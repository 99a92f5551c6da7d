"""Commands that ask a trained model, and score answers."""

import json
from typing import Annotated

import typer

import whenabouts
from whenabouts.cli.common import AsJson, Durations, Fps, show_table
from whenabouts.core.errors import InputError


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run folder.")],
    sentences: Annotated[list[str] | None, typer.Argument(metavar="[SENTENCE...]", help="For --video.")] = None,
    video: Annotated[str | None, typer.Option(metavar="FILE", help="A raw video of any length.")] = None,
    queries: Annotated[str | None, typer.Option(metavar="ROWS", help="A label file. Its times are not read.")] = None,
    features: Annotated[list[str] | None, typer.Option(metavar="PATH", help="Repeat it to join streams.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="The prediction rows to write, as JSONL.")] = None,
    top_k: Annotated[int, typer.Option(min=1, help="Spans for each query.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Find the moment that each sentence describes, in a raw video or in features.

    Example: `whenabouts predict runs/first --video kitchen.mp4 "someone opens the fridge"`
    """
    from whenabouts.api.predict import predict_in_video
    from whenabouts.labels.predictions import prediction_line

    if video and sentences and not (queries or features):
        predictions = predict_in_video(run, video, sentences, out or None, top_k)
    elif queries and features and not (video or sentences):
        predictions = whenabouts.predict(run, queries, features, out, top_k=top_k)
    else:
        raise InputError("Give either --video FILE and sentences, or --queries ROWS and --features PATH.")
    if as_json:
        typer.echo("\n".join(map(prediction_line, predictions)))
    elif out:
        typer.echo(f"Wrote {len(predictions)} predictions to {out}")
    else:
        rows = [["" if rank else each.query, *span] for each in predictions for rank, span in enumerate(each.spans)]
        show_table(["sentence", "start", "end", "score"], rows)


def evaluate(
    labels: Annotated[str, typer.Option(metavar="ROWS", help="Labels with exact spans.")],
    predictions: Annotated[str, typer.Option(metavar="FILE", help="Prediction rows, or label rows.")],
    durations: Durations = None,
    fps: Fps = None,
    as_json: AsJson = False,
) -> None:
    """Score any system's predictions, in percent."""
    scores = whenabouts.evaluate(labels, predictions, fps=fps, durations=durations or ())
    if as_json:
        typer.echo(json.dumps(scores))
    else:
        show_table(["score", "value"], [list(item) for item in scores.items()])


def suggest(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run folder.")],
    count: Annotated[int, typer.Option(min=1, help="How many spans you will pay for.")],
    out: Annotated[str, typer.Option(metavar="ROWS", help="The .csv, .jsonl or .parquet file to write.")],
) -> None:
    """List the training rows whose exact span is most worth paying for next."""
    rows = whenabouts.suggest(run, count, out)
    typer.echo(f"Wrote {len(rows)} rows to {out}. Fill in start and end, then train again with data.spans={out}")
