"""The stage that fine-tunes large backbones, for `[classify]` to distil into its small one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import torch
from accelerate import PartialState
from msgspec import Meta
from safetensors.torch import load, save
from torch import nn

from lunglens.model import folder as files
from lunglens.model.preprocessing import Side
from lunglens.networks.classifier import Classifier, Enlarged
from lunglens.training.backbones import check_name, create_backbone
from lunglens.training.cache import key_of
from lunglens.training.classification import Classification
from lunglens.training.loop import Schedule, fit
from lunglens.training.run import Run, Stage
from lunglens.training.showing import prepare_films
from lunglens.training.stages.classify import load_classifier


class Teach(Stage, frozen=True, kw_only=True):
    backbones: Annotated[tuple[str, ...], Meta(min_length=1)] = (
        "vit_small_patch14_dinov2.lvd142m",
    )
    pretrained: bool = True
    size: Side = 160
    """Of the crop. The classifier learns from the same one, brought to its own size."""
    enlarged: Side = 168
    """The size at which the teachers look at that crop."""
    schedule: Schedule = Schedule(epochs=6, learning_rate=3e-4, average=0.1)

    def check(self) -> None:
        for name in self.backbones:
            check_name(name)

    def fit(self, run: Run) -> None:
        prepare_films(run, self.size, None)
        films = [(f.key, f.source, f.sample.label, f.split, f.sample.boxes) for f in run.films]
        run.teachers, run.teachers_size = list(_earlier_model(run)), self.size
        for name in self.backbones:
            torch.manual_seed(run.seed)
            backbone, channels = create_backbone(name, self.pretrained, self.enlarged)
            has_boxes = any(film.boxes for film in run.split("train"))
            backbone = Enlarged(backbone, self.enlarged)
            teacher = Classifier(backbone, channels, len(run.classes), has_boxes)
            _unfuse_attention_on_cpu(teacher)
            settings = (name, self.pretrained, self.enlarged, self.schedule, run.seed, run.positive)
            key = key_of("teacher", settings, run.preprocessing_key, films)
            train = partial(self._train, run, teacher, backbone)
            teacher.load_state_dict(load(run.trained("teacher", key, train)))
            run.teachers.append(teacher)
        for one in run.teachers:
            one.to(PartialState().device).to(memory_format=torch.channels_last).eval()

    def _train(self, run: Run, teacher: nn.Module, backbone: nn.Module, checkpoint: Path) -> bytes:
        task = Classification(run, balance=True, augmented=True, label_smoothing=0.02)
        # A transformer loses what it knew at the rate that suits a convolutional network.
        is_delicate = not any(isinstance(part, nn.BatchNorm2d) for part in backbone.modules())
        fit(teacher, task, self.schedule, checkpoint, gentle=backbone if is_delicate else None)
        return save(teacher.state_dict())


def _earlier_model(run: Run) -> Iterator[nn.Module]:
    """The model that is being fine-tuned teaches too: it errs on other films than they do."""
    if not run.base:
        return
    spec = files.read_spec(run.base)
    size = spec.preprocessing.input_size
    shown = msgspec.structs.replace(run.preprocessor.settings, input_size=size)
    if (spec.classes, spec.preprocessing) == (run.classes, shown):
        earlier = load_classifier(run.base)
        earlier.features.backbone = Enlarged(earlier.features.backbone, size)
        yield earlier


def _unfuse_attention_on_cpu(network: nn.Module) -> None:
    """PyTorch's fused kernel is there several times slower than the plain products."""
    for part in network.modules():
        if hasattr(part, "fused_attn") and PartialState().device.type == "cpu":
            part.fused_attn = False  # type: ignore[assignment]
