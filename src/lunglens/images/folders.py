"""Finding the films in folders."""

import os
from collections.abc import Iterator
from pathlib import Path

# Anything not listed is tried, since DICOM files go by any name.
NO_FILM_NAMES = {"thumbs.db", "dicomdir", "lockfile", "version", "readme", "license"}
NO_FILM_SUFFIXES = {
    *(".txt", ".md", ".rtf", ".log", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".toml", ".yaml"),
    *(".yml", ".xls", ".xlsx", ".doc", ".docx", ".htm", ".html", ".css", ".js", ".ini", ".inf"),
    *(".exe", ".dll", ".bat", ".sh", ".py", ".ipynb", ".ico", ".lnk", ".npy", ".db"),
    *(".pdf", ".odt", ".ods", ".xlsm", ".ppt", ".pptx"),
}


def is_clutter(name: str, is_folder: bool) -> bool:
    """Tell whether a file or folder is plainly no film, by its name alone."""
    path = Path(name.lower())
    return (
        name.startswith((".", "~$"))
        or path.name == "__macosx"
        or (not is_folder and (path.name in NO_FILM_NAMES or path.suffix in NO_FILM_SUFFIXES))
    )


def walk(path: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the films below a folder in name order, or the path itself if it is no folder.

    A folder that cannot be listed is yielded too, so that it ends as an error, not as silence.
    """
    try:
        with os.scandir(path) as listing:
            entries = sorted((entry.name, entry.path, entry.is_dir()) for entry in listing)
    except (OSError, ValueError):
        yield path
        return
    if (real := os.path.realpath(path)) in above:  # a link back to a folder that holds it
        return
    for name, entry, is_folder in entries:
        if not is_clutter(name, is_folder):
            yield from walk(entry, above | {real}) if is_folder else [entry]
