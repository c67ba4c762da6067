"""The stage that runs frozen backbones once, and what the heads on top of it share."""

import logging
import re
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from accelerate import PartialState
from msgspec import Meta
from torch import Tensor, nn

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.model import folder as files
from lunglens.model.preprocessing import Side
from lunglens.parallel import stream_map
from lunglens.progress import track
from lunglens.training.backbones import check_frozen, create_frozen
from lunglens.training.branches import join
from lunglens.training.cache import Arrays, key_of
from lunglens.training.export import gradient_to_onnx, to_onnx
from lunglens.training.films import Film, some_of
from lunglens.training.kept import Kept, frozen_digest
from lunglens.training.loop import autocast, has_bf16
from lunglens.training.run import Run, Stage
from lunglens.training.showing import prepare_films
from lunglens.training.validation import validation_inputs

log = logging.getLogger(__name__)

BF16_ERROR = 0.06  # of the spread between films. VGG16 has 0.02, and MobileNetV2 0.16.


class Extract(Stage, frozen=True, kw_only=True):
    """It leaves each backbone's maps in `run.branches`, for the next stage to learn from."""

    backbones: Annotated[tuple[str, ...], Meta(min_length=1, max_length=8)] = ("resnet18.a1_in1k",)
    """timm names. `NAME@SIDE` runs one at another input size than its own."""
    pretrained: bool = True
    size: Side = 224
    views: Annotated[int, Meta(ge=1, le=64)] = 2
    most_films: Annotated[int, Meta(ge=8)] | None = None
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` takes bf16 for the backbones that it hardly changes."""

    def check(self) -> None:
        for name in self.backbones:
            check_frozen(name)
        if len(set(map(branch_name, self.backbones))) < len(self.backbones):
            raise LunglensError("extract.backbones names one backbone twice")

    def fit(self, run: Run) -> None:
        prepare_films(run, self.size, self.most_films)
        for name in self.backbones:
            (network, identity), branch = self.frozen(name, run.seed), branch_name(name)
            run.cache.fetch_file(identity, partial(_export, run, network, branch))
            network.to(PartialState().device).to(memory_format=torch.channels_last)
            is_tolerant = self.precision == "auto" and _tolerates_bf16(run, network, identity)
            precision = "auto" if is_tolerant else "fp32"
            context = key_of(identity, run.preprocessing_key, precision)
            kept = Kept(run, context, self.views, run.variations)
            kept.fill(network, f"Running {name}", precision)
            run.branches[branch], run.branch_graphs[branch] = kept, identity

    def frozen(self, name: str, seed: int) -> tuple[nn.Module, str]:
        """Give a backbone, and the key of its graph in the cache."""
        torch.manual_seed(seed)
        network = create_frozen(name, self.pretrained)
        return network, key_of(name, frozen_digest(network), self.size)


def branch_name(backbone: str) -> str:
    return re.sub(r"\W", "_", backbone)


def _examples(run: Run, count: int) -> Tensor:
    films = some_of(run.split("val"), count)
    return torch.tensor(np.stack([validation_inputs(run, film)[0] for film in films]))


def _export(run: Run, network: nn.Module, branch: str) -> bytes:
    log.info("Exporting %s", branch)
    return to_onnx(network, {"image": _examples(run, 2)}, [branch])


def _tolerates_bf16(run: Run, network: nn.Module, identity: str) -> bool:
    """The head must meet the features that it learnt from, and the exported graph runs in fp32."""

    device = PartialState().device

    @torch.no_grad()
    def measure() -> Arrays:
        images = _examples(run, 16).to(device)
        exact = network(images).mean((2, 3))
        with autocast(device):
            rounded = network(images).float().mean((2, 3))
        return {"error": ((rounded - exact).norm() / (exact - exact.mean(0)).norm()).cpu().numpy()}

    key = key_of("bf16", identity, device.type)
    return has_bf16(device) and bool(run.cache.fetch(key, measure)["error"] < BF16_ERROR)


def maps_of(run: Run, films: list[Film]) -> dict[str, Tensor]:
    """Give each branch's maps of the first view of a few films."""
    return {
        branch: torch.tensor(np.stack([kept.read(film, 0) for film in films])).float()
        for branch, kept in run.branches.items()
    }


def pooled_features(run: Run, films: list[Film]) -> dict[str, Floats]:
    """Give each branch's channel means as (films, views, channels), for films of one split."""

    def pool(kept: Kept, film: Film) -> Floats:
        maps = np.stack([kept.read(film, view) for view in range(kept.count(film))])
        return torch.from_numpy(maps).mean((2, 3), dtype=torch.float32).numpy()

    return {
        branch: np.stack(list(track(stream_map(partial(pool, kept), films), len(films), "Pooling")))
        for branch, kept in run.branches.items()
    }


def export_frozen(run: Run, head: nn.Module, kind: files.HeadKind, pools: bool = False) -> None:
    """Write the graphs of `run.branches` and of a head, which may be one that `pools` first."""
    graphs = {branch: run.cache.read_file(run.branch_graphs[branch]) for branch in run.branches}
    write_graphs(run, graphs, maps_of(run, run.split("val")[:2]), head, kind, pools)


def write_graphs(
    run: Run,
    graphs: dict[str, bytes],
    maps: dict[str, Tensor],
    head: nn.Module,
    kind: files.HeadKind,
    pools: bool,
) -> None:
    """Do the same from each branch's graph, and an example of its maps."""
    (run.folder / files.FEATURES).write_bytes(join(graphs))
    (run.folder / files.HEAD).write_bytes(to_onnx(head, maps, ["logits"], any_size=pools))
    if kind != "stepped":
        (run.folder / files.GRADIENT).write_bytes(gradient_to_onnx(head, maps))
    run.spec["head"] = kind
