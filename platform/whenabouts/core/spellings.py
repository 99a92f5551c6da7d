"""Finds a video under the other ways in which people and tools write its id."""

import re
from collections.abc import Iterable

from whenabouts.core.rows import plain_id


class Spellings:
    """An id matches a name as it is, without its extension, without its folders, or as Label Studio renames it."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._close = {plain_id(name): name for name in self.names} | {name: name for name in self.names}
        self._loose: dict[str, set[str]] = {}
        for name in self.names:
            self._loose.setdefault(loose_parts(name)[-1], set()).add(name)

    def find(self, video: str) -> str | None:
        """None if no name matches, or several do."""
        if name := self._close.get(video) or self._close.get(plain_id(video)):
            return name
        found = [name for name in self._loose.get(loose_parts(video)[-1], ()) if may_be_one_video(name, video)]
        return found[0] if len(found) == 1 else self._close.get(plain_id(_parts(video)[-1])) if found else None


def may_be_one_video(first: str, second: str) -> bool:
    """Whether two ids agree as far as both go: `a` and `day1/a.mp4` do, and `day1/a` and `day2/a` do not."""
    return all(a == b for a, b in zip(loose_parts(first)[::-1], loose_parts(second)[::-1], strict=False))


def loose_parts(video: str) -> list[str]:
    """Label Studio writes an upload's spaces as underscores, and drops its other marks."""
    return [re.sub(r"[^-\w.]", "", part.strip().replace(" ", "_")) for part in _parts(plain_id(video))]


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")] or [path]
