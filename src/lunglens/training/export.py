"""From PyTorch modules to ONNX graphs."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx

from lunglens.model.runtime import Graph

TOLERANCE = 2e-3  # between PyTorch's outputs and a float graph's, relative to their size


def to_onnx(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], any_size: bool = False
) -> bytes:
    """Export for any batch size, and check the graph against PyTorch on `inputs`.

    With `any_size`, the inputs may also have any number of rows and columns.
    """
    shapes = torch.export.ShapesCollection()
    for value in inputs.values():
        axes = (0, 2, 3) if any_size else (0,)
        shapes[value] = {axis: torch.export.Dim.DYNAMIC for axis in axes if value.size(axis) > 1}
    with quietly():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=shapes.dynamic_shapes(module, tuple(inputs.values())),
            verbose=False,
        )
    assert program is not None
    content = serialize(program.model_proto)
    with torch.no_grad():
        result = module(*inputs.values())
    expected = [result] if isinstance(result, Tensor) else result
    found = Graph(content)({name: value.numpy() for name, value in inputs.items()})
    for name, value in zip(outputs, expected, strict=True):
        if (gap := np.abs(found[name] - value.numpy()).max()) > TOLERANCE * (1 + value.abs().max()):
            raise RuntimeError(f"the exported graph's {name} differs from PyTorch's by {gap:.3g}")
    return content


def gradient_to_onnx(head: nn.Module, maps: dict[str, Tensor]) -> bytes:
    """Export, for one film, how each logit moves with each channel's mean: (classes, channels)."""

    def slopes(*values: Tensor) -> tuple[Tensor, ...]:
        def logits(offsets: tuple[Tensor, ...]) -> Tensor:
            moved = (v + offset[:, None, None] for v, offset in zip(values, offsets, strict=True))
            return torch.flatten(head(*moved))

        found, pull_back = torch.func.vjp(logits, tuple(v.new_zeros(v.size(1)) for v in values))[:2]
        rows = [pull_back(one_class)[0] for one_class in torch.eye(len(found))]
        return tuple(map(torch.stack, zip(*rows, strict=True)))

    one = {name: values[:1] for name, values in maps.items()}
    head.eval().requires_grad_(False)
    traced = make_fx(slopes, dict(core_aten_decompositions()))(*one.values())
    return to_onnx(traced, one, [f"{name}_slopes" for name in maps])


def serialize(model: onnx.ModelProto) -> bytes:
    """Drop the exporter's notes, which hold stack traces with this machine's paths."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output]
    for part in (*parts, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return bytes(model.SerializeToString())


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the exporters' advice to their own developers."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
