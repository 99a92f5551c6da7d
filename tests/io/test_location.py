import pytest
from pyarrow import fs

from whenabouts.core.errors import InputError, WhenaboutsError
from whenabouts.io.location import Location, replacing
from whenabouts.io.uris import matches_stored, without_secrets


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


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("postgresql://host/db?password=x", "postgresql://host/db"),
        (
            "postgresql+psycopg://me:x@host:5432/db?sslmode=require&sslpassword=x",
            "postgresql+psycopg://host:5432/db?sslmode=require",
        ),
        ("mssql+pyodbc:///?odbc_connect=Server%3Dhost%3BPWD%3Dx", "mssql+pyodbc:///"),
        ("https://me:x@y@host/team@lab", "https://host/team@lab"),
        ("s3://key:ab/c+d@bucket/a@b?region=eu-west-1", "s3://bucket/a@b?region=eu-west-1"),
        ("s3://key:12/cd@bucket/a", "s3://bucket/a"),
        ("mysql://me:a?b#c@host/db", "mysql://host/db"),
        ("abfs://box@account.dfs.core.windows.net/a?sp=r&sig=x%3D", "abfs://box@account.dfs.core.windows.net/a?sp=r"),
        ("Cannot open s3://k:x@one/a or s3://k:x@two/b now", "Cannot open s3://one/a or s3://two/b now"),
    ],
)
def test_a_uri_loses_its_secrets_and_nothing_else(given, stored):
    assert without_secrets(given) == stored == without_secrets(stored)


@pytest.mark.parametrize(
    "text",
    [
        "http://host:5000/team@lab/runs",
        "http://[::1]:5000/team@lab",
        "sqlite:////data/me@lab/mlflow.db",
        "s3://bucket/at 12:30@home/clip.mp4?scheme=http&endpoint_override=host%3A9000",
        "s3://bucket/12:30@home/token=1?",
    ],
)
def test_a_uri_with_no_secret_is_unchanged(text):
    assert without_secrets(text) == text


def test_settings_as_the_last_release_stored_them_still_match():
    assert matches_stored(["s3://lab/a.csv"], [without_secrets("s3://key:x@bucket/team@lab/a.csv")])
    assert matches_stored("abfs://box/a?sig=old", without_secrets("abfs://box/a?sig=new"))
    assert not matches_stored("s3://bucket/a.csv", "s3://bucket/b.csv")
