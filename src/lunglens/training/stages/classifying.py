"""What the stages that end in a classifier share."""

import logging
from pathlib import Path
from typing import Annotated

import torch
from msgspec import Meta
from safetensors.torch import load, save
from torch import Tensor, nn

from lunglens.model import folder as files
from lunglens.model.preprocessing import Side
from lunglens.training.export import to_onnx
from lunglens.training.loop import Draw, Schedule, Task, fit
from lunglens.training.run import Run, Stage
from lunglens.training.showing import prepare_films
from lunglens.training.validation import validation_inputs

log = logging.getLogger(__name__)


class Classifying(Stage, frozen=True, kw_only=True):
    """Its network has `features`, from the image to maps, and a `head` from those to logits."""

    pretrained: bool = True
    size: Side = 160
    balance: bool = True
    augment: bool = True
    label_smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.04
    most_films: Annotated[int, Meta(ge=8)] | None = None
    schedule: Schedule = Schedule()

    def prepare(self, run: Run) -> None:
        prepare_films(run, self.size, self.most_films)
        torch.manual_seed(run.seed)


def train_and_save(
    run: Run,
    network: nn.Module,
    task: Task[Draw],
    schedule: Schedule,
    gentle: nn.Module | None = None,
) -> None:
    checkpoint = run.checkpoint("classifier", run.preprocessing_key)
    position = fit(network, task, schedule, checkpoint, gentle)
    log.info("Keeping the weights of epoch %d", position.best_epoch)
    write_weights(run.folder, network)


def write_weights(folder: Path, network: nn.Module) -> None:
    """Half precision halves the folder. The graphs are exported from these same weights."""
    halved = {name: v.half() if v.ndim > 1 else v for name, v in network.state_dict().items()}
    (folder / files.WEIGHTS).write_bytes(save(halved))


def read_weights(folder: Path) -> dict[str, Tensor]:
    return load(files.read_file(folder, files.WEIGHTS))


def carry_classes(layer: nn.Module, earlier: nn.Module, run: Run) -> None:
    """Copy the last layer's rows from the model being fine-tuned, for classes of the same name."""
    assert run.base
    known = files.read_spec(run.base).classes
    for name, rows in layer.state_dict().items():
        for label in set(run.classes) & set(known):
            rows[run.classes.index(label)] = earlier.state_dict()[name][known.index(label)]


def export_graphs(
    run: Run, features: nn.Module, head: nn.Module, outputs: list[str]
) -> tuple[bytes, bytes]:
    """Give both graphs. The head takes all of the features' `outputs` but the opacity map."""
    images = torch.cat([torch.tensor(validation_inputs(run, f)) for f in run.split("val")[:2]])
    with torch.no_grad():
        maps = dict(zip(outputs, features(images), strict=True))
    branches = {name: values.contiguous() for name, values in maps.items() if name != "opacity"}
    return to_onnx(features, {"image": images}, outputs), to_onnx(head, branches, ["logits"])
