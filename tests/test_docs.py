"""Keeps the docs true. `python tests/test_docs.py` rewrites the settings page from the code."""

import json
import re
from typing import Literal, get_args, get_origin

import pytest

import whenabouts
from helpers import QUICK, ROOT, blocks
from whenabouts.methods import METHODS
from whenabouts.models import MODELS, ModelSettings
from whenabouts.runs.settings import Settings

PAGE = ROOT / "docs" / "settings.md"
MARK = "<!-- The rest is generated: python tests/test_docs.py -->"


def table(prefix, section, inherited=None):
    lines = []
    for key, field in section.model_fields.items():
        base = inherited and inherited.model_fields.get(key)
        if key == "name" or (base and base.default == field.default):
            continue
        default = (
            "required"
            if field.is_required()
            else "unset"
            if field.default is None
            else f"`{json.dumps(field.default)}`"
        )
        kinds = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
        choices = ", ".join(f"`{choice}`" for kind in kinds for choice in get_args(kind))
        meaning = " ".join((field.description or (base and base.description) or "").split())
        lines.append(
            f"| `{prefix}.{key}` | {default.replace(chr(34), '')} | {meaning}{f' ({choices})' * bool(choices)} |"
        )
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *lines]) if lines else "It has no settings."


def generated():
    parts = []
    for name in ("data", "labels", "train", "cluster", "tracking"):
        parts += [f"## `{name}`", table(name, Settings.model_fields[name].annotation)]
    for name, method in METHODS.items():
        parts += [f"## `method.name={name}`", table("method", method)]
    parts += ["## `model`, for every model", table("model", ModelSettings)]
    for name, model in MODELS.items():
        recipe = ", ".join(f"`train.{key}={value}`" for key, value in model.train_defaults.items())
        parts += [f"## `model.name={name}`", table("model", model.Settings, ModelSettings), f"It trains with {recipe}."]
    return "\n\n".join([PAGE.read_text().partition(MARK)[0] + MARK, *parts]) + "\n"


def test_the_settings_page_is_current():
    assert PAGE.read_text() == generated()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_model_trains_and_predicts(data, tmp_path, monkeypatch):
    (tmp_path / "peak.py").write_text(blocks("docs/models.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    given = {"model.name": "peak:Peak", "model.width": 64, "labels.exact": 0.5, "train.epochs": 20}
    result = whenabouts.train(None, data | QUICK | given, out=tmp_path / "run")
    assert result["test"]["mIoU"] > result["controls"]["constant"]["mIoU"]
    assert len(whenabouts.predict(tmp_path / "run", data["data.test"], data["data.features"])) == 12


if __name__ == "__main__":
    PAGE.write_text(generated())
