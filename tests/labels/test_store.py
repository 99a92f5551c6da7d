import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from whenabouts import InputError, Row, read_rows
from whenabouts.labels.store import LabelStore
from whenabouts.labels.writers import write_rows

GUESS = {"start": 1.0, "end": 9.0, "confidence": 0.3, "pseudo_start": 1.0, "pseudo_end": 9.0}
SPAN = {"start": 1.0, "end": 9.0}


@pytest.mark.parametrize(
    ("before", "label", "after"),
    [
        ({}, {"glance": 3}, [{"glance": 3}]),
        ({"glance": 3}, {"glance": 3}, [{"glance": 3}]),
        ({"glance": 3}, {}, [{"glance": 3}]),
        ({"glance": 3}, {"glance": 30}, [{"glance": 3}, {"glance": 30}]),
        ({"glance": 3}, SPAN, [{"glance": 3} | SPAN]),
        ({"glance": 30}, SPAN, [{"glance": 30}, SPAN]),
        ({"glance": 3} | GUESS, {"glance": 3} | SPAN, [{"glance": 3} | SPAN]),
        (SPAN, {"start": 2, "end": 8}, [SPAN, {"start": 2, "end": 8}]),
    ],
)
def test_a_label_completes_its_row_or_is_another_answer_and_can_be_undone(before, label, after, tmp_path):
    rows = [Row("a", "v.mp4", "q", **before), Row("2", "v", "other", glance=3)]
    write_rows(rows, file := tmp_path / "labels.csv")
    change = LabelStore(file).add(Row("", "v", "q", **label))
    assert [row for row in read_rows(file) if row.query == "q"] == [Row("a", "v.mp4", "q", **each) for each in after]
    assert LabelStore(file).undo(*change)
    assert read_rows(file) == rows


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl", "labels.parquet"])
def test_a_users_own_columns_stay_and_their_file_is_kept_once(name, tmp_path):
    file, record = tmp_path / name, {"Video ID": "00607", "query": "q", "glance": 2.5, "weight": 0.5}
    if file.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist([record]), file)
    else:
        file.write_text(json.dumps(record) if "json" in name else "Video ID;query;glance;weight\n00607;q;2,5;0.5")
    original = file.read_bytes()
    for query in ("=1+1", "s"):
        LabelStore(file).add(Row("", "00607", query, glance=1.0))
    assert [(row.id, row.query, row.glance) for row in read_rows(file)] == [
        ("0", "q", 2.5),
        ("1", "=1+1", 1),
        ("2", "s", 1),
    ]
    assert pq.read_table(file)["weight"][0].as_py() == 0.5 if "parquet" in name else "0.5" in file.read_text()
    assert [each.read_bytes() for each in tmp_path.glob("*backup*")] == [original]


def test_it_follows_a_link_and_an_edit_by_hand_and_never_writes_over_a_broken_file(tmp_path):
    (link := tmp_path / "link.jsonl").symlink_to(file := tmp_path / "labels.jsonl")
    store, label = LabelStore(link), Row("", "v", "q", glance=1.0)
    store.undo(*store.add(label))
    assert LabelStore(file).rows() == []
    write_rows([replace(label, id="9", query="by hand")], file)
    store.add(label)
    assert (link.is_symlink(), [row.query for row in read_rows(file)]) == (True, ["by hand", "q"])
    file.write_text('{"video": "v", "que')
    with pytest.raises(InputError, match="line 1"):
        store.add(label)
    assert file.read_text() == '{"video": "v", "que'
