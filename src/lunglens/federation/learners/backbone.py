"""`default` and `timm:NAME` in a federation: one backbone, trained end to end."""

from collections.abc import Iterator
from functools import cached_property

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array
from lunglens.federation.learners.learner import Averaging, Learner, Showing
from lunglens.federation.messages import Design
from lunglens.federation.plan import Plan
from lunglens.model import folder as files
from lunglens.networks.classifier import Classifier
from lunglens.training.classification import Classification
from lunglens.training.export import to_onnx
from lunglens.training.films import Film
from lunglens.training.loop import PASS_BATCH, in_batches
from lunglens.training.run import Run
from lunglens.training.showing import show
from lunglens.training.stages.classify import Classify
from lunglens.training.stages.classifying import write_weights
from lunglens.training.validation import validation_inputs


class Backbone(Learner):
    def __init__(self, plan: Plan, run: Run) -> None:
        super().__init__(plan, run)
        stage = self.stages["classify"]
        assert isinstance(stage, Classify)
        self.stage, self.schedule = stage, stage.schedule
        self.run.configure(input_size=stage.size)
        if run.films:
            self.stage = msgspec.structs.replace(stage, pretrained=False)  # nothing to download
            stage.prepare(self.run)
        elif run.base:
            stage.build(self.run, False)  # stop now if it does not fit, not once the sites wait

    def network(self, design: Design) -> nn.Module:
        torch.manual_seed(self.run.seed)
        return self.stage.build(self.run, design.maps_opacity)

    def task(self) -> Classification:
        stage = self.stage
        return Classification(self.run, stage.balance, stage.augment, stage.label_smoothing)

    def inputs(self, showing: Showing, device: torch.device) -> Iterator[Tensor]:
        def example(film: Film) -> dict[str, Array]:
            if showing == "varied":
                return {"images": validation_inputs(self.run, film)}
            return {"images": show(self.run, film, None)[0][None]}

        if showing == "val":
            yield from (part.to(device).float() for part in self._validation.split(PASS_BATCH))
            return
        for batch in in_batches(example, self.films(showing), device):
            yield from batch["images"].flatten(0, 1).split(PASS_BATCH)

    @cached_property
    def _validation(self) -> Tensor:
        """Every round is judged on these, so they stay in memory."""
        images = [validation_inputs(self.run, f)[0].astype(np.float16) for f in self.films("val")]
        return torch.from_numpy(np.stack(images))

    def logits(self, network: nn.Module, inputs: Tensor) -> Tensor:
        logits: Tensor = network(inputs)[0]
        return logits

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, reduction="none")

    def design(self, films: int, maps_opacity: bool, average: Averaging) -> Design:
        return Design(films=films, maps_opacity=maps_opacity)

    def export(self, network: nn.Module) -> None:
        assert isinstance(network, Classifier)
        names = ["features"] if network.features.opacity is None else ["features", "opacity"]
        with torch.no_grad():
            maps = {"features": network.features(self.noise())[0].contiguous()}
        features = to_onnx(network.features, {"image": self.noise()}, names)
        (self.run.folder / files.FEATURES).write_bytes(features)
        (self.run.folder / files.HEAD).write_bytes(to_onnx(network.head, maps, ["logits"]))
        write_weights(self.run.folder, network)
