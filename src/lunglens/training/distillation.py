"""A small network learns larger ones' answers on the same augmented films (Beyer et al. 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.training.classification import OPACITY_WEIGHT, Classification
from lunglens.training.loop import Batch, Position

TEMPERATURE = 2.0
TRUST = 0.7  # the teachers' share beside the labels'; it also softens labels that they doubt


@dataclass
class Distillation(Classification):
    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        """The second half of a batch is blended with the first, where only the teachers know."""
        half = (len(batch["image"]) + 1) // 2
        plain = {name: values[:half] for name, values in batch.items()}
        images = torch.cat((plain["image"], _blend(batch["image"][half:], plain["image"])))
        with torch.no_grad():
            answers, maps = zip(*(teacher(images) for teacher in self.run.teachers), strict=True)
        size = self.run.preprocessor.settings.input_size
        shrunk = F.interpolate(images, size, mode="bilinear", antialias=True)
        logits, opacity = network(_standardized(shrunk))
        softened = (torch.stack(answers).float().mean(0) / TEMPERATURE).softmax(1)
        taught = TEMPERATURE**2 * F.cross_entropy(logits / TEMPERATURE, softened)
        labelled = self.label_loss(logits[:half], plain)
        if opacity is not None:
            known = [one for one in maps if one is not None]
            taught = taught + OPACITY_WEIGHT * _map_loss(opacity.float(), known)
            labelled = labelled + self.opacity_loss(opacity[:half], plain)
        return torch.lerp(labelled, taught, TRUST)


def _blend(images: Tensor, others: Tensor) -> Tensor:
    shares = torch.rand_like(images[:, :1, :1, :1]) / 2
    return _standardized(images.lerp(others[: len(images)], shares))


def _standardized(images: Tensor) -> Tensor:
    return images / images.std((1, 2, 3), keepdim=True).clamp(min=1e-3)


def _map_loss(logits: Tensor, taught: list[Tensor]) -> Tensor:
    """This teaches where the opacity lies in films that have no boxes, too."""
    grid = logits.shape[2:]
    maps = torch.stack([F.interpolate(one.float(), grid, mode="bilinear") for one in taught])
    return F.binary_cross_entropy_with_logits(logits, maps.mean(0).sigmoid())
