"""What the page about one run shows."""

from typing import Any

import numpy as np

from whenabouts.engine.checkpoint import Epoch
from whenabouts.errors import InputError
from whenabouts.folder import Result, RunFolder
from whenabouts.metrics import ROUNDING
from whenabouts.reports import plots
from whenabouts.reports.embedding import moment_map
from whenabouts.reports.evidence import Case, Evidence
from whenabouts.saved import SavedModel

COLUMNS = ("rows", "mIoU", "R1_iou0.3", "R1_iou0.5", "R1_iou0.7", "R5_iou0.5", "dR1_iou0.5")
SHOWN = 4
THRESHOLDS = np.linspace(0.05, 0.95, 19)
CONFIDENCE_GROUPS = 5


def run_page(folder: RunFolder) -> dict[str, Any]:
    evidence = Evidence(folder)
    result, split = evidence.result, {"val": "validation", "test": "test"}[evidence.split]
    charts = [*_curves(folder.history(), result), _recall(evidence, split), _confidence(evidence.pseudo_labels)]
    galleries = _galleries(evidence, evidence.predictions, f"{split} rows", "prediction")
    galleries += _galleries(evidence, evidence.pseudo_labels, "pseudo-labels", "pseudo-label")
    return {
        "title": folder.location.name,
        "settings": evidence.settings.flat(),
        "result": result,
        "columns": COLUMNS,
        "scores": [row for row in _score_rows(result, split) if row[1]],
        "charts": [chart for chart in charts if chart],
        "galleries": galleries,
        "map": _map(evidence),
        "gaps": list(dict.fromkeys(evidence.gaps)),
    }


def _score_rows(result: Result, split: str) -> list[tuple[str, Any, bool]]:
    controls = result["controls"]
    return [
        ("Validation", result["val"], False),
        ("Test", result["test"], False),
        (f"The best constant span, on the {split} rows", controls["constant"], True),
        ("Pseudo-labels, against the hidden spans", result["pseudo_labels"], False),
        ("A fixed window round each click", controls["window_pseudo_labels"], True),
    ]


def _curves(history: list[Epoch], result: Result) -> list[plots.Chart]:
    """The stages follow each other along one axis."""

    def series(wanted: str) -> plots.Series:
        curves: dict[str, tuple[list[float], list[float]]] = {}
        for place, epoch in enumerate(history, start=1):
            for name, value in epoch.figures.items():
                if name == wanted or (wanted.endswith(".") and name.startswith(wanted)):
                    xs, ys = curves.setdefault(f"{epoch.stage} {name.removeprefix(wanted)}".strip(), ([], []))
                    xs.append(place)
                    ys.append(value)
        return curves

    window = result["controls"]["window_pseudo_labels"]
    charts = [
        ("Training loss", "loss", "loss.", {}),
        ("Validation", "mIoU", "val.mIoU", {}),
        ("Validation, on clicks", "click lift", "val.click_lift", {}),
        ("Pseudo-label quality", "mIoU", "pseudo_labels.mIoU", {"fixed window": window["mIoU"]} if window else {}),
    ]
    return [plots.lines(title, "epoch", y, series(name), levels) for title, y, name, levels in charts if series(name)]


def _recall(evidence: Evidence, split: str) -> plots.Chart | None:
    series = {}
    for name, cases in [(f"{split} predictions", evidence.predictions), ("pseudo-labels", evidence.pseudo_labels)]:
        if ious := [case.iou for case in cases if case.iou is not None]:
            series[name] = (THRESHOLDS.tolist(), [100 * np.mean(np.array(ious) >= m - ROUNDING) for m in THRESHOLDS])
    return plots.lines("Recall against IoU", "IoU threshold", "recall at 1, %", series) if series else None


def _confidence(cases: list[Case]) -> plots.Chart | None:
    known = sorted((case.score, 100 * case.iou) for case in cases if case.iou is not None)
    if len({score for score, _ in known}) < CONFIDENCE_GROUPS:
        return None
    scores, ious = zip(*(group.mean(0) for group in np.array_split(np.array(known), CONFIDENCE_GROUPS)), strict=True)
    return plots.lines("Does confidence rank the pseudo-labels?", "confidence", "mIoU", {"fifths": (scores, ious)})


def _galleries(evidence: Evidence, cases: list[Case], what: str, kind: str) -> list[dict[str, Any]]:
    """By IoU where the truth is known, and else by the run's own confidence."""
    scored = sorted((case for case in cases if case.iou is not None), key=lambda case: -(case.iou or 0))
    ranked = scored or sorted(cases, key=lambda case: -case.score)
    half = (len(ranked) + 1) // 2
    ends = zip(
        ("Best", "Worst") if scored else ("Most confident", "Least confident"),
        (ranked[:half][:SHOWN], ranked[half:][::-1][:SHOWN]),
        strict=True,
    )
    return [
        {"title": f"{end} {what}", "kind": kind, "cases": [(case, evidence.frames(case.row)) for case in chosen]}
        for end, chosen in ends
        if chosen
    ]


def _map(evidence: Evidence) -> plots.Chart | None:
    cases = evidence.predictions if len(evidence.predictions) >= 20 else evidence.predictions + evidence.pseudo_labels
    if evidence.features is None:
        return None
    try:
        return moment_map(SavedModel.read(evidence.folder.location), evidence.features, cases)
    except InputError as error:
        evidence.gaps.append(f"The t-SNE view is left out: {error}")
        return None
