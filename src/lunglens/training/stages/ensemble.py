"""The stage that trains a transformer, or plain dense layers, on frozen backbones' maps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array
from lunglens.errors import LunglensError
from lunglens.model import folder as files
from lunglens.networks.ensemble import Aligned, Attention, Plain, Transformer
from lunglens.training.classification import draw_films
from lunglens.training.export import to_onnx
from lunglens.training.films import Film, some_of
from lunglens.training.loop import Batch, Count, Position, Schedule, in_batches
from lunglens.training.run import Run, Stage
from lunglens.training.stages.classifying import carry_classes, read_weights, train_and_save
from lunglens.training.stages.extract import export_frozen, maps_of
from lunglens.training.validation import as_outputs, calibrated_loss

SCALE_FILMS = 200


class Ensemble(Stage, frozen=True, kw_only=True):
    head: Literal["transformer", "plain"] = "transformer"
    heads: Count = 8
    """Of attention."""
    width: Annotated[int, Meta(ge=8, le=1024)] = 64
    balance: bool = True
    label_smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    schedule: Schedule = Schedule(
        epochs=100,
        learning_rate=1e-4,
        weight_decay=0,
        decay="plateau",
        plateau_factor=0.2,
        clip=0.2,
    )

    def check(self) -> None:
        if self.width % self.heads:
            raise LunglensError(
                f"{self.heads} attention heads do not divide a width of {self.width}"
            )

    def fit(self, run: Run) -> None:
        torch.manual_seed(run.seed)
        network = self.build(run, len(run.classes))
        if run.base:
            self._take_weights(network, run, run.base)
        else:
            maps = maps_of(run, some_of(run.real("train"), SCALE_FILMS))
            for branch, values in zip(network.branches, maps.values(), strict=True):
                assert isinstance(branch, Aligned)
                branch.adapt(values)
        train_and_save(run, network, OnMaps(run, self.balance, self.label_smoothing), self.schedule)

    def export(self, run: Run) -> None:
        network = self.build(run, len(run.classes))
        network.load_state_dict(read_weights(run.folder))
        export_frozen(run, network.eval(), "smooth")
        if isinstance(network, Transformer):
            maps = maps_of(run, run.split("val")[:2])
            graph = to_onnx(Attention(network), maps, ["attention", "positions"])
            (run.folder / files.ATTENTION).write_bytes(graph)

    def build(self, run: Run, classes: int) -> Transformer | Plain:
        shapes = [kept.read(run.films[0], 0).shape for kept in run.branches.values()]
        if self.head == "plain":
            return Plain(shapes, classes)
        return Transformer(shapes, classes, self.heads, self.width)

    def _take_weights(self, network: Transformer | Plain, run: Run, base: Path) -> None:
        spec = files.read_spec(base)
        earlier = self.build(run, len(spec.classes))
        problem = f"{base} has other backbones or sizes; give the settings in its model.json"
        if files.read_graph(base, files.HEAD).inputs != list(run.branches):
            raise LunglensError(problem)
        try:
            earlier.load_state_dict(read_weights(base))
        except RuntimeError:
            raise LunglensError(problem) from None
        carry_classes(network.dense[-1], earlier.dense[-1], run)
        earlier.dense[-1] = network.dense[-1]
        network.load_state_dict(earlier.state_dict())


@dataclass
class OnMaps:
    """A head learns from one of each film's kept views in an epoch."""

    run: Run
    balance: bool
    label_smoothing: float

    def __post_init__(self) -> None:
        self.films = self.run.split("train")

    def draws(self, epoch: int) -> list[tuple[Film, int]]:
        draws = draw_films(self.run, self.films, self.balance, epoch)
        return [(self.films[place], lot) for place, lot in draws]

    def example(self, draw: tuple[Film, int]) -> dict[str, Array]:
        maps = {branch: kept.read(*draw) for branch, kept in self.run.branches.items()}
        return maps | {"label": np.array(self.run.classes.index(draw[0].sample.label))}

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        logits = self._logits(network, batch)
        return F.cross_entropy(logits, batch["label"], label_smoothing=self.label_smoothing)

    def validation_loss(self, network: nn.Module, device: torch.device) -> float:
        draws = [(f, view) for f in self.run.split("val") for view in range(self.run.variations)]
        logits = [self._logits(network, b) for b in in_batches(self.example, draws, device)]
        return calibrated_loss(as_outputs(self.run, torch.cat(logits).float().cpu().numpy()))

    def _logits(self, network: nn.Module, batch: Batch) -> Tensor:
        logits: Tensor = network(*(batch[branch].float() for branch in self.run.branches))
        return logits
