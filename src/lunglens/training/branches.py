"""The graph of several frozen backbones: joining it from theirs, and taking it apart again."""

from collections.abc import Mapping

import onnx

from lunglens.arrays import Array
from lunglens.training.cache import Arrays, Cache, CachedGraph


def join(graphs: Mapping[str, bytes]) -> bytes:
    """Give one graph in which all take the same `image`. Each has one output, of its own name."""
    joined, *others = (
        onnx.compose.add_prefix(
            onnx.load_from_string(content), f"{name}/", rename_inputs=False, rename_outputs=False
        )
        for name, content in graphs.items()
    )
    for other in others:
        for part in ("node", "initializer", "value_info", "output"):
            getattr(joined.graph, part).extend(getattr(other.graph, part))
    return bytes(joined.SerializeToString())


class CachedBranches:
    """Runs a joined graph so that each backbone sees an image once, whichever model holds it."""

    def __init__(self, joined: bytes, cache: Cache) -> None:
        whole = onnx.load_from_string(joined)
        extractor, self._graphs = onnx.utils.Extractor(whole), []
        for output in whole.graph.output:
            branch = extractor.extract_model(["image"], [output.name])
            branch.graph.name = output.name
            self._graphs.append(CachedGraph(branch.SerializeToString(), cache))

    def __call__(self, values: Mapping[str, Array]) -> Arrays:
        return {name: maps for graph in self._graphs for name, maps in graph(values).items()}
