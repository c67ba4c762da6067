"""ONNX Runtime, with its telemetry off."""

import hashlib
import os
from collections.abc import Mapping

from lunglens.arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads

import onnxruntime

onnxruntime.disable_telemetry_events()


class Graph:
    """An ONNX graph that runs on the calling thread. Films, not layers, are spread over cores."""

    def __init__(self, content: bytes) -> None:
        self.digest = hashlib.sha256(content).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Named, because the default list includes a provider that calls remote endpoints.
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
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
