"""The cache on disk that all stages share, so that memory does not grow with the data."""

import hashlib
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lunglens.arrays import Array
from lunglens.files import replacing
from lunglens.model.runtime import Graph

VERSION = 3  # raise it when a stage's output changes for the same settings

Arrays = dict[str, Array]


def key_of(*parts: object) -> str:
    """Hash what a result depends on: content, settings and, if it was fitted, the split."""
    return hashlib.sha256(msgspec.json.encode((VERSION, parts), order="sorted")).hexdigest()


class Cache:
    """Named arrays under a key, one file each. Several processes may share it."""

    def __init__(self, folder: Path | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lunglens"
        self.folder = folder or Path(os.environ.get("LUNGLENS_CACHE") or home)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds patients' films

    def read(self, key: str) -> Arrays:
        return load(self._path(key).read_bytes())

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def write(self, key: str, arrays: Arrays) -> None:
        self._path(key).parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(self._path(key)) as scratch:
            scratch.write_bytes(save({n: np.ascontiguousarray(a) for n, a in arrays.items()}))

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Read an entry, computing it first if it is absent or damaged."""
        try:
            return self.read(key)
        except (FileNotFoundError, SafetensorError):
            arrays = compute()
        self.write(key, arrays)
        return arrays

    def read_file(self, key: str) -> bytes:
        return self.read(key)["content"].tobytes()

    def fetch_file(self, key: str, compute: Callable[[], bytes]) -> bytes:
        """Do the same for a file's content, such as a trained graph."""
        entry = self.fetch(key, lambda: {"content": np.frombuffer(compute(), np.uint8)})
        return entry["content"].tobytes()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.safetensors"


class CachedGraph(Graph):
    """A graph that works on each image once, however many runs and recipes show it that image."""

    def __init__(self, content: bytes, cache: Cache) -> None:
        super().__init__(content)
        self._cache = cache

    def __call__(self, values: Mapping[str, Array]) -> Arrays:
        key = key_of(self.digest, hashlib.sha256(values["image"].tobytes()).hexdigest())
        return self._cache.fetch(key, partial(super().__call__, values))
