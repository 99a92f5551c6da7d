"""Exports of labelling tools, and the benchmarks' files."""

import json

import pytest

import whenabouts
from helpers import cli, shared
from whenabouts import InputError, read_rows


def labels(rows):
    return sorted((row.video, row.query, row.span, row.clip) for row in rows)


def saved(folder, content, name="export"):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder / name


def task(media, *results, **more):
    return {"id": 1, "data": {"note": "take 2", "clip": media, **more}, "annotations": [{"result": list(results)}]}


def frames(region, start, end, **value):
    return {"id": region, "value": {"ranges": [{"start": start, "end": end}], **value}}


def test_label_studio_frames_count_from_one_and_include_their_end(tmp_path):
    results = [
        frames("a", 11, 30, text=["a dog barks", "a dog jumps"]),
        frames("b", 41, 41, timelinelabels=["Event"]) | {"meta": {"text": ["a bell rings"]}},
        frames("a", 11, 30, timelinelabels=["Event"]),
        frames("c", "1", "5", timelinelabels=["Running"]),
        {"id": "d", "value": {"timelinelabels": ["No range"]}},
        {"id": "e", "value": {"text": ["about the whole video"]}},
    ]
    export = [task("/data/upload/7/0a1b2c3d-yard.mp4", *results), task("other.mp4", frames("f", 1, 9, text=["no"]))]
    export[1]["annotations"][0]["was_cancelled"] = True
    assert labels(read_rows(saved(tmp_path, export), fps=10)) == [
        ("yard", "Running", (0, 0.5), None),
        ("yard", "a bell rings", None, (4, 4)),
        ("yard", "a dog barks", (1, 3), None),
        ("yard", "a dog jumps", (1, 3), None),
    ]
    with pytest.raises(InputError, match="--fps"):
        read_rows(tmp_path / "export")


@pytest.mark.parametrize(
    ("media", "video"),
    [
        ("/data/local-files/?d=day%201/a+b%20c.mp4", "a+b c"),
        ("s3://bucket/0a1b2c3d-kept.v2.mov", "0a1b2c3d-kept.v2"),
        ("https://example.org/caf%C3%A9.mp4?from=a/b.c", "café"),
    ],
)
def test_label_studio_audio_labels_name_their_video_and_its_length(media, video, tmp_path):
    region = {"id": "a", "original_length": 9.5, "value": {"start": 1.5, "end": 4, "labels": ["Talking"]}}
    (row,) = read_rows(saved(tmp_path, task(media, region)))
    assert (row.video, row.query, row.span, row.duration) == (video, "Talking", (1.5, 4), 9.5)


VIA = {
    "attribute": {
        "1": {"aname": "Kind", "type": 3, "options": {"0": "cooking"}},
        "2": {"aname": "Sentence", "type": 1},
    },
    "file": {"5": {"fname": "https://example.org/hob.mp4"}},
    "view": {"1": {"fid_list": [5]}},
    "metadata": {
        "a": {"vid": "1", "z": [1, 2.5], "av": {"1": "0", "2": "water boils"}},
        "b": {"vid": "1", "z": [3, 4], "av": {"1": "0", "2": "_DEFAULT"}},
        "c": {"vid": "1", "z": [6], "av": {"2": "a lid falls"}},
        "d": {"vid": "1", "z": [7], "av": {"1": "0"}},
        "e": {"vid": "1", "z": [], "av": {"2": "a remark"}},
    },
}
VIA_ROWS = [
    ("hob", "a lid falls", None, (6, 6)),
    ("hob", "cooking", (3, 4), None),
    ("hob", "water boils", (1, 2.5), None),
]


def test_via_reads_alike_as_a_project_and_as_its_full_csv(tmp_path):
    def cell(value):
        return '"{}"'.format(json.dumps(value).replace('"', '""'))

    lines = ["# Exported by VIA", f"# ATTRIBUTE = {json.dumps(VIA['attribute'])}"]
    lines.append("# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata")
    lines += [f"{key},{cell(['hob.mp4'])},0,{cell(e['z'])},[],{cell(e['av'])}" for key, e in VIA["metadata"].items()]
    assert labels(read_rows(saved(tmp_path, VIA))) == VIA_ROWS
    assert labels(read_rows(saved(tmp_path, "\r\n".join(lines)))) == VIA_ROWS


def test_vias_segments_csv(tmp_path):
    header = "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata"
    row = '1,"[""hob.mp4""]",{},"{{""TEMPORAL-SEGMENTS"":""{}""}}"'
    file = saved(tmp_path, "\n".join([header, row.format("1,2.5", "water boils"), row.format("6,", "a lid falls")]))
    assert labels(read_rows(file)) == VIA_ROWS[::2]


ELAN = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/mic.wav" MIME_TYPE="audio/x-wav"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/barn.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="500"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="2" TIME_VALUE="3000"/></TIME_ORDER>
<TIER TIER_ID="en"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a" TIME_SLOT_REF1="1" TIME_SLOT_REF2="2">
<ANNOTATION_VALUE>hens &amp; geese eat</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="b" TIME_SLOT_REF1="1" TIME_SLOT_REF2="2">
<ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="de" PARENT_REF="en"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="c" ANNOTATION_REF="a">
<ANNOTATION_VALUE>Hühner fressen</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""


def test_elan_reads_top_tiers_unless_others_are_named(tmp_path, caplog):
    file = saved(tmp_path, ELAN)
    assert labels(read_rows(file)) == [("barn", "hens & geese eat", (1.5, 3.5), None)]
    assert "1 labels have no text" in caplog.text
    cli("data", "import", file, "--field", "de", "--glances", "--out", tmp_path / "rows.csv")
    assert labels(read_rows(tmp_path / "rows.csv")) == [("barn", "Hühner fressen", None, (1.5, 3.5))]


def test_repackaged_charades_and_qvhighlights(tmp_path):
    assert labels(read_rows(saved(tmp_path, [["00607", 30, [1, 2], "a"]]))) == [("00607", "a", (1, 2), None)]
    line = {"qid": 7, "vid": "-a_0_150", "query": "b", "duration": 150, "relevant_windows": [[0, 2], [8, 10]]}
    assert [(row.id, row.span) for row in read_rows(saved(tmp_path, line))] == [("7", (0, 2)), ("7", (8, 10))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ELAN.replace('"milliseconds"', '"PAL-frames"'), "PAL-frames"),
        (ELAN.replace(' TIME_VALUE="3000"', ""), "tier en, annotation a"),
        (ELAN[:400], "not whole XML"),
        ('<?xml version="1.0"?><annotations/>', "CVAT"),
        ([{"annotation_id": 1, "annotator": 1, "video": "a.mp4"}], "JSON-MIN"),
        (VIA | {"view": {}}, "entry a"),
        ([["a", 30, [1], "b"]], "entry 1"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_export_that_cannot_be_read_names_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_rows(saved(tmp_path, content))


def test_a_via_box_is_no_click_unless_its_attribute_is_named(tmp_path, caplog):
    box = {"f": {"vid": "1", "z": [8], "xy": [2, 10, 10, 5, 5], "av": {"2": "a pan"}}}
    file = saved(tmp_path, VIA | {"metadata": VIA["metadata"] | box})
    assert (labels(read_rows(file)), "1 boxes" in caplog.text) == (VIA_ROWS, True)
    assert ("hob", "a pan", None, (8, 8)) in labels(
        whenabouts.import_labels(file, tmp_path / "a.csv", fields=["Sentence"])
    )


def test_didemo_and_ego4d(tmp_path):
    didemo = {"num_segments": 6, "description": "q", "times": [[0, 0], [2, 3]], "video": "v.mov", "annotation_id": 9}
    assert [(row.id, row.video, row.span) for row in read_rows(saved(tmp_path, [didemo]))] == [
        ("9", "v", (0, 5)),
        ("9", "v", (10, 20)),
    ]
    queries = [{"query": "q", "clip_start_sec": 1, "clip_end_sec": 2, "video_start_sec": 101}, {"query": "r"}, {}]
    clip = {
        "clip_uid": "c",
        "video_start_sec": 100,
        "video_end_sec": 130,
        "annotations": [{"language_queries": queries}],
    }
    rows = read_rows(saved(tmp_path, {"videos": [{"video_uid": "v", "clips": [clip]}]}))
    assert [(row.video, row.duration, row.span) for row in rows] == [("c", 30, (1, 2)), ("c", 30, None)]


@pytest.mark.parametrize(
    ("name", "rows", "videos", "past", "inverted"),
    [
        ("charades-sta/charades_sta_train.txt", 12408, 5338, 1805, 4),
        ("charades-sta/charades_sta_test.txt", 3720, 1334, 562, 0),
        ("charades-sta/glance/charades_sta_train.txt", 12408, 5338, 1805, 0),
        ("charades-sta/glance/charades_sta_test.txt", 3720, 1334, 562, 0),
        ("charades-cd/charades_train.json", 11071, 4564, 1652, 0),
        ("charades-cd/charades_val.json", 859, 333, 135, 0),
        ("charades-cd/charades_test_iid.json", 823, 333, 151, 0),
        ("charades-cd/charades_test_ood.json", 3375, 1442, 348, 0),
        ("activitynet/train.json", 37421, 10009, 261, 2),
        ("activitynet/glance/val_2.json", 17031, 4885, 111, 0),
        ("tacos/glance/train.json", 9790, 75, 43, 0),
        ("qvhighlights/highlight_val_release.jsonl", 2803, 1519, 0, 0),
    ],
)
def test_the_benchmarks_load_with_their_known_counts(name, rows, videos, past, inverted, tmp_path):
    split = "train" if "train" in name else "test"
    durations = [shared(f"data/benchmarks/charades-sta/Charades_v1_{split}.csv")] * name.endswith(".txt")
    found = whenabouts.import_labels(shared(f"data/benchmarks/{name}"), tmp_path / "a.parquet", durations=durations)
    assert (len(found), len({row.video for row in found})) == (rows, videos)
    assert (sum(row.end > row.duration for row in found), sum(row.start > row.end for row in found)) == (past, inverted)
    assert all(row.glance is not None for row in found) == ("glance" in name)


def test_a_broken_export_is_named_at_its_fault(tmp_path):
    with pytest.raises(InputError, match="line 4: this is not valid JSON"):
        read_rows(saved(tmp_path, '[\n  {\n    "id": 1,\n  }\n]'))
