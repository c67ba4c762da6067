"""Reading an archive on a Ray cluster, whose workers see it at the same paths."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from lunglens.errors import LunglensError
from lunglens.model import folder as files
from lunglens.model.model import Model
from lunglens.model.prediction import Prediction

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray

GROUP = 32  # films in one task
AHEAD = 3  # tasks for each of the cluster's cores

_models: dict[str, Model] = {}  # a worker's, by hash


def connect(address: str) -> None:
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, include_dashboard=False)
    except (ConnectionError, ValueError) as error:
        raise LunglensError(f"Ray cannot be reached at {address}: {error}") from None


def predict_on_cluster(model: Model, films: Iterable[str]) -> Iterator[Prediction]:
    """Do what `model.predict_each` does. Ray runs a lost worker's films again."""
    graphs = {path.name: path.read_bytes() for path in model.folder.glob("*.onnx")}
    # In a list, the reference is fetched only by a worker that lacks the model.
    parcel, task = [ray.put((model.spec, graphs))], ray.remote(_predict)
    remaining = iter(films)
    pending: deque[tuple[list[str], Any]] = deque()
    while True:
        most = AHEAD * max(ray.cluster_resources().get("CPU", 1), 1)
        while len(pending) < most and (group := list(islice(remaining, GROUP))):
            paths = [Path(film).absolute() for film in group]
            pending.append((group, task.remote(model.id.hash, parcel, paths)))
        if not pending:
            return
        group, result = pending.popleft()
        try:
            predictions = ray.get(result)
        except ray.exceptions.RayError as error:
            raise LunglensError(f"a Ray worker failed. Does it have lunglens? {error}") from None
        for film, prediction in zip(group, predictions, strict=True):
            yield replace(prediction, source=film)


def _predict(identity: str, parcel: list[Any], paths: list[Path]) -> list[Prediction]:
    if identity not in _models:
        spec, graphs = ray.get(parcel[0])
        with tempfile.TemporaryDirectory() as folder:
            for name, content in graphs.items():
                Path(folder, name).write_bytes(content)
            files.write_spec(Path(folder), spec)
            _models.clear()
            _models[identity] = Model(Path(folder))
    return [reading.prediction for reading in _models[identity].read_each(paths)]
