"""Keeps the runs of format 1, and jobs that depend on its parts, on the models and methods that were its defaults."""

from collections.abc import Collection, Mapping
from typing import Any

from whenabouts.models.viga import PUBLISHED_DECODING

SPAN_KEYS = ("model.depth", "model.dense_steps", "model.sharpness")
POSTERIOR_KEYS = ("method.length_pull", "method.anchoring_share", "method.miss_rate")

EARLIER_MODELS: dict[str, dict[str, Any]] = {
    "ianet": {"anchor_reach": 1.0, "places": False, "decoding": "likeliest"},
    "proposal": {"ordered": False, "target": "hit"},
    "regression": {"head": "weights", "bilinear": False, "overlap_weight": 0.0},
    "viga": PUBLISHED_DECODING,
}
"""What format 1 did, in the keys that it lacked or gave another default."""

EARLIER_METHODS: dict[str, dict[str, Any]] = {
    "pfu": {
        "view": "video",
        "detector": "likenesses",
        "clusters_per_batch": 8,
        "width": 32,
        "dropout": 0.1,
        "lr": 1e-3,
        "weight_decay": 0.0,
        "width_range": 2.0,
        "prior_weight": 8.0,
        "mean_width_weight": 0.0,
        "rectify": False,
        "keep_start": False,
    },
    "s4tlg": {"p_steps": True, "pooling": "mean", "teacher_view": "perturbed", "evidence": False, "keep_start": False},
    "viga": {"published_decoding": True},
}


def earlier_defaults(given: Mapping[str, Any], keys: Collection[str], format_version: int) -> dict[str, Any]:
    """For a run of format 1, and for a job that has `keys` which only that model or that teacher has."""
    method, defaults = given.get("method.name", "mixed"), dict[str, Any]()
    if method != "viga" and (format_version == 1 or any(key in keys for key in SPAN_KEYS)):
        defaults["model.name"] = "span"
    if method == "mixed" and (format_version == 1 or any(key in keys for key in POSTERIOR_KEYS)):
        defaults |= {"method.teacher": "posterior", "method.draws": 16}
    if format_version == 1:
        earlier_model = EARLIER_MODELS.get(str(given.get("model.name", defaults.get("model.name", "viga"))), {})
        defaults |= {f"model.{key}": value for key, value in earlier_model.items()}
    if format_version == 1 or given.get("method.shared"):  # Only that branch trains all of the fusion.
        defaults |= {f"method.{key}": value for key, value in EARLIER_METHODS.get(str(method), {}).items()}
    return defaults
