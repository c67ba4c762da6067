"""The stage that trains XCCNet's two-branch classifier."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from lunglens.errors import LunglensError
from lunglens.model import folder as files
from lunglens.model.preprocessing import Side
from lunglens.networks.xccnet import PAPER_WIDTHS, CoTFx, SFx, XCCNet
from lunglens.training.backbones import check_name, create_clip
from lunglens.training.contrast import Contrast
from lunglens.training.loop import Count
from lunglens.training.run import Run
from lunglens.training.stages.classifying import (
    Classifying,
    carry_classes,
    export_graphs,
    read_weights,
    train_and_save,
)

Weight = Annotated[float, Meta(ge=0)]


class FitXCCNet(Classifying, frozen=True, kw_only=True):
    size: Annotated[Side, Meta(multiple_of=32)] = 256
    branches: Literal["both", "sfx", "cotfx"] = "both"
    widths: Annotated[tuple[Count, ...], Meta(min_length=1, max_length=5)] = PAPER_WIDTHS
    clip: str = "vit_base_patch32_clip_quickgelu_224.openai"
    blocks: Count = 12
    tuned_blocks: Annotated[int, Meta(ge=0)] = 1
    cached_views: Annotated[int, Meta(ge=0)] = 3
    """CLIP's frozen blocks see this many views of a film, once; with 0, a new one at each step."""
    hidden: Count = 256
    contrastive: bool = True
    temperature: Annotated[float, Meta(gt=0)] = 0.1
    l1: Weight = 1e-6
    l2: Weight = 1e-4

    def check(self) -> None:
        check_name(self.clip)

    def fit(self, run: Run) -> None:
        self.prepare(run)
        network = self.build(len(run.classes), self.pretrained and run.base is None)
        if run.base:
            _take_weights(network, run, run.base)
        temperature = self.temperature if self.contrastive else None
        task = Contrast(
            *(run, self.balance, self.augment, self.label_smoothing),
            *(network, temperature, self.l1, self.l2),
        )
        clip = next((b for b in network.features.values() if isinstance(b, CoTFx)), None)
        if clip and self.cached_views:
            task.keep_tokens(clip, self.clip, self.cached_views)
        train_and_save(run, network, task, self.schedule, gentle=clip)

    def export(self, run: Run) -> None:
        network = self.rebuild(run.folder, len(run.classes))
        graphs = export_graphs(run, network.features, network.head, list(network.features))
        for name, content in zip((files.FEATURES, files.HEAD), graphs, strict=True):
            (run.folder / name).write_bytes(content)
        run.spec["head"] = "smooth"

    def build(self, classes: int, pretrained: bool) -> XCCNet:
        branches: dict[str, SFx | CoTFx] = {}
        if self.branches != "cotfx":
            branches["sfx"] = SFx(self.widths)
        if self.branches != "sfx":
            vit = create_clip(self.clip, pretrained, self.size, self.blocks)
            branches["cotfx"] = CoTFx(vit, self.tuned_blocks)
        return XCCNet(branches, self.hidden, classes)

    def rebuild(self, folder: Path, classes: int) -> XCCNet:
        network = self.build(classes, pretrained=False)
        network.load_state_dict(read_weights(folder))
        return network.eval()


def _take_weights(network: XCCNet, run: Run, base: Path) -> None:
    spec = files.read_spec(base)
    earlier = msgspec.convert(spec.recipe["xccnet"], FitXCCNet).rebuild(base, len(spec.classes))
    try:
        network.features.load_state_dict(earlier.features.state_dict())
        network.projections.load_state_dict(earlier.projections.state_dict())
        network.head.dense[0].load_state_dict(earlier.head.dense[0].state_dict())
    except RuntimeError:
        raise LunglensError(
            f"{base} has other sizes than this recipe; give the [xccnet] settings in its model.json"
        ) from None
    carry_classes(network.head.dense[-1], earlier.head.dense[-1], run)
