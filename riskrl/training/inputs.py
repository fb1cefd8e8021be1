"""Fingerprints of the files that a user's env reads, so that a change in them is noticed."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any


def fingerprints(node: Any) -> dict[str, str]:
    """Of each file or folder that a value in the env's config names."""
    found = {}
    for text in _texts(node):
        try:
            path = Path(text).expanduser()
            holds_run = Path.cwd().is_relative_to(path.resolve())
            files = sorted(path.iterdir()) if path.is_dir() and not holds_run else [path]
            if digests := [_digest(x, x.stat().st_mtime_ns) for x in files if x.is_file()]:
                found[text] = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
        except (OSError, ValueError, RuntimeError):  # most text is no path at all
            continue
    return found


def changed(stored: dict[str, str] | None) -> list[str]:
    now = fingerprints(list(stored or {}))
    return [name for name, digest in (stored or {}).items() if now.get(name) != digest]


@cache
def _digest(path: Path, modified: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, str) and node:
        yield node
    elif isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _texts(item)
