"""A pretrained backbone as a frozen feature extractor."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GREY, SPREAD = 0.5, 0.23  # of a typical film, on the scale from 0 to 1 that backbones expect


class Frozen(nn.Module):
    """Shows the backbone a film at the size and in the normalisation that it was trained on."""

    def __init__(
        self, backbone: nn.Module, side: int, mean: Sequence[float], deviation: Sequence[float]
    ) -> None:
        super().__init__()
        self.backbone: Any = backbone.requires_grad_(False)
        self.side = side
        self.mean = nn.Buffer(torch.tensor(mean)[:, None, None])
        self.deviation = nn.Buffer(torch.tensor(deviation)[:, None, None])
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        if image.size(2) != self.side:
            image = F.interpolate(image, self.side, mode="bilinear")
        colours = (GREY + SPREAD * image - self.mean) / self.deviation
        maps: Tensor = self.backbone.forward_features(colours)
        if maps.ndim == 3:  # a vision transformer's (batch, tokens, channels)
            patches = maps[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
            return torch.unflatten(patches.transpose(1, 2), 2, (math.isqrt(patches.size(1)), -1))
        is_channels_last = getattr(self.backbone, "output_fmt", None) == "NHWC"
        return maps.permute(0, 3, 1, 2) if is_channels_last else maps
