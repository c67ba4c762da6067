"""What XCCNet's classifier learns from, and its loss."""

from dataclasses import dataclass

import numpy as np
from accelerate import PartialState
from torch import Tensor, nn

from lunglens.arrays import Array
from lunglens.evaluation.calibration import Outputs
from lunglens.networks.xccnet import CoTFx, XCCNet, contrastive_loss
from lunglens.training.cache import key_of
from lunglens.training.classification import Classification
from lunglens.training.films import Film
from lunglens.training.kept import Kept, frozen_digest
from lunglens.training.loop import Batch, Position
from lunglens.training.validation import calibrated_loss


@dataclass
class Contrast(Classification):
    network: XCCNet
    temperature: float | None
    """None switches the contrastive loss off."""
    l1: float
    l2: float
    _kept: Kept | None = None

    def keep_tokens(self, branch: CoTFx, name: str, views: int) -> None:
        """Run CLIP's frozen blocks once on a few views of each film."""
        context = key_of("trunk", name, frozen_digest(branch), self.run.preprocessing_key)
        self._kept = Kept(self.run, context, views if self.augmented else 1, variations=1)
        self._kept.fill(branch.to(PartialState().device).trunk, "Running CLIP", "auto")

    def _tokens(self, film: Film, lot: int) -> dict[str, Array]:
        return {"tokens": self._kept.read(film, lot).astype(np.float32)} if self._kept else {}

    def example(self, draw: tuple[int, int]) -> dict[str, Array]:
        return super().example(draw) | self._tokens(self.films[draw[0]], draw[1])

    def validation_example(self, film: Film) -> dict[str, Array]:
        return super().validation_example(film) | self._tokens(film, 0)

    def judge(self, outputs: Outputs) -> float:
        return calibrated_loss(outputs)

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        """Equation 15, with L1 and L2 penalties on the dense layers."""
        logits, embeddings = network(batch["image"], batch.get("tokens"))
        loss = self.label_loss(logits, batch)
        if self.temperature:
            share = 1 / (1 + position.epoch)
            contrast = contrastive_loss(embeddings, batch["label"], self.temperature)
            loss = share * contrast + (1 - share) * loss
        for weights in self.network.head.parameters():
            if weights.ndim > 1:
                loss = loss + self.l1 * weights.abs().sum() + self.l2 * weights.square().sum()
        return loss
