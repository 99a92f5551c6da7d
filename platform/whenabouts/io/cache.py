"""The folder where packed features and encoded text are kept. Deleting it costs only time."""

import hashlib
import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import safetensors.numpy
from numpy.typing import NDArray
from platformdirs import user_cache_path

from whenabouts.core.errors import WhenaboutsError

Result = TypeVar("Result")
Entry = dict[str, NDArray[Any]]

_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


def cache_folder() -> Path:
    return Path(os.environ.get("WHENABOUTS_CACHE") or user_cache_path("whenabouts"))


def file_stamp(path: Path) -> list[object]:
    """What changes when a file does. A copy can keep another file's size and `mtime`, but not its `ctime`."""
    status = path.stat()
    return [str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@contextmanager
def writing_to_cache() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise WhenaboutsError(
            f"Cannot write to the cache {cache_folder()}: {error}. Set WHENABOUTS_CACHE to a writable folder."
        ) from error


class TextCache:
    """Named arrays for each sentence or word, in one database. What is damaged there counts as absent."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.db"

    def get(self, texts: list[str], compute: Callable[[list[str]], Iterable[Entry]]) -> list[Entry]:
        """An entry for each text. `compute` is given those that the cache lacks."""
        select = "SELECT text, entry, checksum FROM entries WHERE text = ?"
        found = _intact(self._run(lambda db: [row for text in texts for row in db.execute(select, [text.encode()])]))
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            found |= dict(zip(new, compute(new), strict=True))
            pairs = [(text.encode(), safetensors.numpy.save(found[text])) for text in new]
            rows = [(text, entry, zlib.crc32(text + entry)) for text, entry in pairs]
            self._run(lambda db: db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows))
        return [found[text] for text in texts]

    def entries(self) -> dict[str, Entry]:
        return _intact(self._run(lambda db: db.execute("SELECT text, entry, checksum FROM entries").fetchall()))

    def _run(self, statements: Callable[[sqlite3.Connection], Result]) -> Result:
        def attempt() -> Result:
            with closing(sqlite3.connect(self.path, timeout=600)) as db, db:
                db.text_factory = bytes
                db.execute("CREATE TABLE IF NOT EXISTS entries (text BLOB PRIMARY KEY, entry BLOB, checksum INT)")
                return statements(db)

        with writing_to_cache():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(_DAMAGE):
                    raise
            self.path.unlink(missing_ok=True)
            return attempt()


def _intact(rows: list[tuple[object, object, object]]) -> dict[str, Entry]:
    """SQLite notices damage to its own structure, but not to the values in it."""
    return {
        text.decode(): safetensors.numpy.load(entry)
        for text, entry, checksum in rows
        if isinstance(text, bytes) and isinstance(entry, bytes) and zlib.crc32(text + entry) == checksum
    }


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
