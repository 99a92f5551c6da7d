import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Row
from whenabouts.io.spreadsheet import csv_bytes
from whenabouts.labels.readers import read_rows
from whenabouts.labels.writers import write_rows

AWKWARD = ["=1+1", "-abc", "'=quoted", "'tis", "00607", "150E6", 'a, "b"; c', "two\r\nlines", "a\u2028b", "café", "NA"]
TEXT = st.text("a0'\"=,;.\t\r\n é", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.CSV", "rows.parquet"])
def test_rows_read_back_unchanged(tmp_path, name):
    rows = [Row(text, text, text) for text in AWKWARD] + [Row("all", "v", "q", 30.0, -1.0, 0.1 + 0.2, 1e-7, 1.234, 0.0)]
    write_rows(rows, tmp_path / name)
    assert read_rows(tmp_path / name) == rows


@settings(derandomize=True, max_examples=100, deadline=None)
@given(TEXT, TEXT)
def test_any_text_survives_csv(tmp_path_factory, video, query):
    path = tmp_path_factory.getbasetemp() / "any-text.csv"
    write_rows([Row(video, video, query)], path)
    assert read_rows(path) == [Row(video, video, query)]


def test_jsonl_leaves_out_what_is_unknown(tmp_path):
    write_rows([Row("a", "v", "q", glance=0.0)], tmp_path / "rows.jsonl")
    assert json.loads((tmp_path / "rows.jsonl").read_text()) == {"id": "a", "video": "v", "query": "q", "glance": 0}


def test_csv_keeps_text_as_text_and_numbers_as_numbers():
    cells = ["=1+1", "@A1", "00607", "150E6", "3-4", "12", "plain", -1.5, None]
    content = csv_bytes(["+name"], [{"+name": cell} for cell in cells]).decode("ascii")
    written = [cell for (cell,) in csv.reader(content.splitlines())]
    assert written == ["'+name", "'=1+1", "'@A1", "'00607", "'150E6", "'3-4", "12", "plain", "-1.5", ""]


def test_csv_beyond_ascii_is_marked_as_utf8_for_excel():
    assert csv_bytes(["query"], [{"query": "café"}]).startswith(b"\xef\xbb\xbfquery")


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"rows\.xlsx.*\.jsonl, \.csv, \.parquet"):
        write_rows([], tmp_path / "rows.xlsx")
