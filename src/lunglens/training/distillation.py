"""A small network learns larger ones' answers on the same augmented films (Beyer et al. 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.training.classification import Classification
from lunglens.training.loop import Batch, Position

TEMPERATURE = 2.0
TRUST = 0.8  # the teachers' share beside the label's; it also softens labels that they doubt


@dataclass
class Distillation(Classification):
    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        """Every other batch is blended with itself reversed, where only the teachers know."""
        images, is_blended = batch["image"], position.step % 2 == 1
        if is_blended:
            images = images.lerp(images.flip(0), torch.rand_like(images[:, :1, :1, :1]) / 2)
            images = images / images.std((1, 2, 3), keepdim=True).clamp(min=1e-3)
        with torch.no_grad():
            taught = torch.stack([teacher(images)[0].float() for teacher in self.run.teachers])
        logits, opacity = network(images)
        softened = (taught.mean(0) / TEMPERATURE).softmax(1)
        imitation = TEMPERATURE**2 * F.cross_entropy(logits / TEMPERATURE, softened)
        if is_blended:
            return imitation
        labelled = (1 - TRUST) * self.label_loss(logits, batch)
        return TRUST * imitation + labelled + self.opacity_loss(opacity, batch)
