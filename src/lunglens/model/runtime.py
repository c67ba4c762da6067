"""ONNX Runtime, with its telemetry off."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from lunglens.arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads

import onnxruntime

onnxruntime.disable_telemetry_events()

GPU_FROM = 20 * 10**6  # bytes; a smaller graph takes less time than its film takes to decode


def _providers(size: int) -> list[Any]:
    """Name them, because the default list includes one that calls remote endpoints."""
    cuda = "CUDAExecutionProvider"
    if size < GPU_FROM or cuda not in onnxruntime.get_available_providers():
        return ["CPUExecutionProvider"]
    onnxruntime.preload_dlls()
    return [(cuda, {"use_tf32": 0}), "CPUExecutionProvider"]  # TF32 would move the probabilities


class Graph:
    """An ONNX graph that runs on the calling thread. Films, not layers, are spread over cores."""

    def __init__(self, content: bytes) -> None:
        self.digest = hashlib.sha256(content).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(content, options, _providers(len(content)))
        self.inputs: list[str] = [node.name for node in self._session.get_inputs()]
        self.outputs: list[str] = [node.name for node in self._session.get_outputs()]

    @property
    def side(self) -> int:
        """The side of the square image that the graph takes."""
        return int(self._session.get_inputs()[0].shape[-1])

    @property
    def takes_any_size(self) -> bool:
        return not any(isinstance(node.shape[-1], int) for node in self._session.get_inputs())

    def __call__(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Run on those of `values` that the graph names as inputs."""
        results = self._session.run(self.outputs, {name: values[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))
