"""The default classifier: any convolutional backbone, a linear head, and an opacity map."""

from torch import Tensor, nn
from torch.nn import functional as F


class OpacityHead(nn.Module):
    """Logits of opacity at the resolution of the last feature map but one."""

    def __init__(self, fine: int, coarse: int, width: int = 64) -> None:
        super().__init__()
        self.from_fine = nn.Conv2d(fine, width, 1)
        self.from_coarse = nn.Conv2d(coarse, width, 1)
        self.to_logits = nn.Conv2d(width, 1, 3, padding=1)
        assert self.to_logits.bias is not None
        nn.init.constant_(self.to_logits.bias, -3)  # most of most films is clear

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        context = F.interpolate(self.from_coarse(coarse), fine.shape[2:])
        logits: Tensor = self.to_logits(F.relu(self.from_fine(fine) + context))
        return logits  # (batch, 1, rows, columns)


class Features(nn.Module):
    """Gives the last feature map and, if asked to, the opacity map."""

    def __init__(self, backbone: nn.Module, channels: list[int], maps_opacity: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.opacity = OpacityHead(*channels[-2:]) if maps_opacity else None

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        *_, fine, coarse = self.backbone(image)
        return (coarse,) if self.opacity is None else (coarse, self.opacity(fine, coarse))


class LinearHead(nn.Linear):
    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.mean((2, 3)))  # (batch, classes)


class Enlarged(nn.Module):
    """Shows a backbone the image at the size that it knows."""

    def __init__(self, backbone: nn.Module, side: int) -> None:
        super().__init__()
        self.backbone, self.side = backbone, side

    def forward(self, image: Tensor) -> list[Tensor]:
        return list(self.backbone(F.interpolate(image, self.side, mode="bilinear")))


class Classifier(nn.Module):
    def __init__(
        self, backbone: nn.Module, channels: list[int], classes: int, maps_opacity: bool
    ) -> None:
        super().__init__()
        self.features = Features(backbone, channels, maps_opacity)
        self.head = LinearHead(channels[-1], classes)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Give the classes' logits and the opacity map's."""
        features, *opacity = self.features(image)
        return self.head(features), opacity[0] if opacity else None
