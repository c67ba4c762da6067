"""Pretrained backbones from timm."""

import logging
from typing import Any

import timm
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from lunglens.errors import LunglensError
from lunglens.networks.frozen import Frozen

logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the head that we drop on purpose

CLIP_WIDTH = 512
# ResNet-18 with fewer blocks. Each takes an eighth of the time; the last has 40% of the weights.
SHORT_RESNETS = {"resnet16": (2, 2, 2, 1), "resnet12": (1, 1, 2, 1)}


class ChannelsFirst(nn.Module):
    """For backbones, such as Swin, whose maps have their channels last."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, image: Tensor) -> list[Tensor]:
        return [values.permute(0, 3, 1, 2) for values in self.backbone(image)]


def create_backbone(
    name: str, pretrained: bool, size: int | None = None, **options: Any
) -> tuple[nn.Module, list[int]]:
    """Build a one-channel backbone that gives feature maps; also give their channel counts."""
    family, dot, weights = name.partition(".")
    if family in SHORT_RESNETS:
        name, options = f"resnet18{dot}{weights}", {"layers": SHORT_RESNETS[family], **options}
    backbone = _create(name, pretrained, size, features_only=True, **options)
    is_channels_last = getattr(backbone, "output_fmt", None) == "NHWC"
    channels = backbone.feature_info.channels()
    return ChannelsFirst(backbone) if is_channels_last else backbone, channels


def create_clip(name: str, pretrained: bool, size: int, depth: int) -> VisionTransformer:
    """Build the first `depth` blocks of a one-channel CLIP image encoder, with its projection."""
    # OpenAI's repositories hold their safetensors under this name alone.
    overlay = {"hf_hub_filename": "open_clip_model.safetensors"} if "openai" in name else None
    options = {} if pretrained else {"depth": depth}
    vit = _create(
        name, pretrained, size, num_classes=CLIP_WIDTH, pretrained_cfg_overlay=overlay, **options
    )
    if not isinstance(vit, VisionTransformer):
        raise LunglensError(f"the backbone {name!r} is not a vision transformer")
    if len(vit.blocks) < depth:
        raise LunglensError(f"the backbone {name!r} has {len(vit.blocks)} blocks, not {depth}")
    vit.blocks = vit.blocks[:depth]
    return vit


def create_frozen(name: str, pretrained: bool) -> Frozen:
    """Build `NAME` or `NAME@SIDE` with its three channels, and its own normalisation and size."""
    name, _, side = name.partition("@")
    size = int(side) if side else None
    backbone = _create(name, pretrained, size, num_classes=0, in_chans=3)
    trained = backbone.pretrained_cfg
    return Frozen(backbone, size or trained["input_size"][-1], trained["mean"], trained["std"])


def check_frozen(name: str) -> None:
    model, at, side = name.partition("@")
    if not timm.is_model(model):
        raise LunglensError(f"timm has no backbone named {model!r}")
    if at and not (side.isdecimal() and 32 <= int(side) <= 1024):
        raise LunglensError(f"in {name!r}, the size after @ must be a number from 32 to 1024")


def check_name(name: str) -> None:
    if not (timm.is_model(name) or name.partition(".")[0] in SHORT_RESNETS):
        raise LunglensError(f"timm has no backbone named {name!r}")


def _create(name: str, pretrained: bool, size: int | None, **options: Any) -> Any:
    try:
        if size and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = size
        return timm.create_model(name, pretrained=pretrained, **{"in_chans": 1, **options})
    except (OSError, RuntimeError, TypeError) as error:
        raise LunglensError(
            f"the backbone {name!r} cannot be built or its weights downloaded: {error}"
        ) from error
