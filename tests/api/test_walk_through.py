"""From raw videos to a report, as docs/your-own-videos.md has it."""

import json
import os
import shlex
import shutil

import numpy as np
import pytest

import whenabouts
from footage import steady, write_small_siglip, write_video
from helpers import SHARED, blocks, cli, command, mlflow_client, read_jsonl

PAGE = "docs/your-own-videos.md"
SAMPLES = {"bottle-detection": 40, "one-by-one-person-detection": 139}


@pytest.mark.ray
@pytest.mark.xdist_group("servers")
def test_the_walk_through(cluster, tmp_path):
    """With the two sample videos where they are at hand, and else with stand-ins of their names and lengths."""
    videos, encoder = tmp_path / "videos", write_small_siglip(tmp_path / "siglip")
    videos.mkdir()
    for name, seconds in SAMPLES.items():
        if (sample := SHARED / "data" / "videos" / f"{name}.mp4").exists():
            shutil.copy(sample, videos)
        else:
            write_video(videos / sample.name, steady(seconds, int))
    write_video(videos / "très court 短.mp4", steady(0.4))
    (videos / "broken.mp4").write_bytes(b"no video")
    (tmp_path / "labels.csv").write_text(blocks(PAGE, "csv")[0])
    lines = [line for block in blocks(PAGE, "sh") for line in block.splitlines() if line.startswith("whenabouts")]
    extract, check, train, predict, report = (shlex.split(line, comments=True)[1:] for line in lines)

    submit = ["submit", "--address", cluster.dashboard, "--", *extract, "--encoder", encoder, "--workers", 1]
    done = command(*submit, cwd=tmp_path, check=False, env=os.environ | cluster.token)
    assert (done.returncode, "broken.mp4 cannot be decoded" in done.stdout) == (1, True), done.stdout + done.stderr
    assert np.load(tmp_path / "features" / "très court 短.npy").shape == (1, 16)
    (videos / "broken.mp4").unlink()
    again = whenabouts.extract(videos, tmp_path / "features", encoder=str(encoder))
    assert (len(again["kept"]), again["extracted"]) == (3, [])
    with pytest.raises(whenabouts.InputError, match="at 1 s a step, not"):
        whenabouts.extract(videos, tmp_path / "features", encoder=str(encoder), step_seconds=2)

    cli(*check, cwd=tmp_path)
    cli(*train, "cluster.ray=false", "train.epochs=2", cwd=tmp_path)
    run = tmp_path / train[train.index("--out") + 1]
    assert json.loads((run / "model.json").read_text())["facts"]["similarity"]

    (tmp_path / "answers.jsonl").write_text(cli(*predict, "--json", cwd=tmp_path).stdout)
    answers = read_jsonl(tmp_path / "answers.jsonl")
    rows = [whenabouts.Row(each["id"], each["video"], each["query"]) for each in answers]
    predictor = whenabouts.Predictor(run)
    for answer, stored in zip(answers, predictor.predict(rows, tmp_path / "features"), strict=True):
        assert np.allclose(answer["spans"], stored.spans, atol=2e-3)

    whenabouts.report(run, tmp_path / report[-1])
    assert "data:image/jpeg" in (tmp_path / report[-1]).read_text()
    run_id = json.loads((run / "result.json").read_text())["mlflow_run_id"]
    assert report[-1] in [file.path for file in mlflow_client().list_artifacts(run_id)]

    manifest = tmp_path / "features" / "features.json"
    manifest.write_text(manifest.read_text().replace("siglip", "another"))
    with pytest.raises(whenabouts.InputError, match="was trained on features of"):
        predictor.predict(rows, tmp_path / "features")
