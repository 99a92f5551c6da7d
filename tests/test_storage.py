import pytest
from pyarrow import fs

from whenabouts.errors import InputError, WhenaboutsError
from whenabouts.storage import Location, cache_folder, replacing


@pytest.fixture(params=["path", "file URI", "another filesystem"])
def folder(request, tmp_path):
    if request.param == "another filesystem":
        return Location(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "bucket")
    return Location.of(tmp_path / "bucket" if request.param == "path" else (tmp_path / "bucket").as_uri())


def test_writing_makes_folders_and_replaces_the_old_file(folder):
    file = folder / "run" / "result.json"
    file.write_json({"old": "and much longer"})
    file.write_json({"query": "café"})
    assert file.read_json() == {"query": "café"}
    assert [info.base_name for info in file.parent.files()] == ["result.json"]


def test_files_are_listed_in_order_and_removed_with_their_folder(folder):
    for name in ("b", "a", "inner/c"):
        (folder / name).write_bytes(b"")
    assert [info.base_name for info in folder.files()] == ["a", "b"]
    assert [info.base_name for info in folder.files(recursive=True)] == ["a", "b", "c"]
    folder.remove_folder()
    assert (folder.exists(), folder.files()) == (False, [])


def test_a_missing_or_broken_file_is_named(folder):
    with pytest.raises(InputError, match=r"result\.json does not exist"):
        (folder / "result.json").read_json()
    (folder / "result.json").write_bytes(b'{"val":')
    with pytest.raises(InputError, match=r"result\.json is not valid JSON"):
        (folder / "result.json").read_json()


def test_a_relative_path_keeps_its_meaning_in_another_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    location = Location.of("labels.csv")
    monkeypatch.chdir(tmp_path.parent)
    location.write_bytes(b"rows")
    assert (tmp_path / "labels.csv").read_bytes() == b"rows"


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "model"
    path.write_text("whole")

    def write_half():
        with replacing(path) as draft:
            draft.write_text("ha")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"model": "whole"}


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WhenaboutsError, match=r"Cannot write .*file/out"):
        Location.of(tmp_path / "file" / "out").write_bytes(b"")


def test_an_unknown_scheme_is_named():
    with pytest.raises(InputError, match="Cannot open nosuch://bucket"):
        Location.of("nosuch://bucket/labels.csv")


def test_the_cache_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.setenv("WHENABOUTS_CACHE", str(tmp_path / "cache"))
    assert cache_folder().samefile(tmp_path / "cache")
