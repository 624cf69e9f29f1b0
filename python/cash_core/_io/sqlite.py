"""Paths as SQLite takes them."""

from __future__ import annotations

from pathlib import PurePath


def uri_of(path: PurePath, mode: str) -> str:
    """SQLite refuses a host in a URI, so that of a Windows share goes into the path."""
    uri = path.as_uri()
    uri = uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)
    return f"{uri}?mode={mode}"
