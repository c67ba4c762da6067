"""The stage that fine-tunes one backbone end to end."""

import logging
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from lunglens.errors import LunglensError
from lunglens.model import folder as files
from lunglens.model.calibration import log_odds
from lunglens.model.network import Network
from lunglens.model.runtime import Graph
from lunglens.networks.classifier import Classifier
from lunglens.training.backbones import check_name, create_backbone
from lunglens.training.classification import Classification
from lunglens.training.distillation import Distillation
from lunglens.training.quantization import to_int8
from lunglens.training.run import Run
from lunglens.training.stages.classifying import (
    Classifying,
    carry_classes,
    export_graphs,
    read_weights,
    train_and_save,
)
from lunglens.training.validation import score_graphs

log = logging.getLogger(__name__)

INT8_FILMS = 192  # training films to which the int8 graph is fitted
AUC_ALLOWANCE = 0.001  # what int8 may lose on the harder validation


class Classify(Classifying, frozen=True, kw_only=True):
    """Trains the classifier and, where the data has boxes, its opacity map."""

    backbone: str = "resnet16.a1_in1k"
    int8: bool = True

    def check(self) -> None:
        check_name(self.backbone)

    def fit(self, run: Run) -> None:
        self.prepare(run)
        network = self.build(run, any(film.boxes for film in run.split("train")))
        learning = Distillation if run.teachers else Classification
        size = max(run.teachers_size, self.size)
        task = learning(run, self.balance, self.augment, self.label_smoothing, size=size)
        train_and_save(run, network, task, self.schedule)

    def build(self, run: Run, maps_opacity: bool) -> Classifier:
        """Give the network as it is before training."""
        backbone = create_backbone(self.backbone, self.pretrained and run.base is None, self.size)
        network = Classifier(*backbone, len(run.classes), maps_opacity)
        if run.base:
            self._take_weights(network, run, run.base)
        return network

    def export(self, run: Run) -> None:
        network = _rebuild(run.folder, self.backbone, self.size)
        names = ["features"] if network.features.opacity is None else ["features", "opacity"]
        features, head = export_graphs(run, network.features, network.head, names)
        if self.int8:
            small = to_int8(network.features, _plain_examples(run), names)
            features = _int8_if_as_good(run, features, small, head)
        (run.folder / files.FEATURES).write_bytes(features)
        (run.folder / files.HEAD).write_bytes(head)
        run.spec["head"] = "linear"

    def _take_weights(self, network: Classifier, run: Run, base: Path) -> None:
        if (theirs := files.read_spec(base).recipe["classify"]["backbone"]) != self.backbone:
            raise LunglensError(
                f"{base} has the backbone {theirs!r} and the recipe {self.backbone!r}; "
                f"add --set classify.backbone={theirs}"
            )
        earlier = load_classifier(base)
        # Not strict, since either model may lack the opacity head.
        network.features.load_state_dict(earlier.features.state_dict(), strict=False)
        carry_classes(network.head, earlier.head, run)


def _plain_examples(run: Run) -> torch.Tensor:
    """Augmented ones would widen the int8 ranges, and so coarsen them for real films."""
    task = Classification(run, balance=True, augmented=False, label_smoothing=0)
    images = [task.example(draw)["image"] for draw in task.draws(0)[:INT8_FILMS]]
    return torch.tensor(np.stack(images))


def _int8_if_as_good(run: Run, exact: bytes, small: bytes, head: bytes) -> bytes:
    exact_auc, small_auc = (_auc(run, graph, head) for graph in (exact, small))
    is_as_good = small_auc >= exact_auc - AUC_ALLOWANCE
    kept = "int8" if is_as_good else "float"
    log.info("Validation AUC: float %.4f, int8 %.4f; keeping %s", exact_auc, small_auc, kept)
    return small if is_as_good else exact


def _auc(run: Run, features: bytes, head: bytes) -> float:
    outputs = score_graphs(run, Network(Graph(features), Graph(head), "linear"))
    scores = log_odds(outputs.logits, outputs.positive)
    return float(roc_auc_score(outputs.is_ill, scores, sample_weight=outputs.weights))


def load_classifier(folder: Path) -> Classifier:
    """Rebuild a model folder's network in PyTorch."""
    settings = files.read_spec(folder).recipe["classify"]
    return _rebuild(folder, settings["backbone"], settings["size"])


def _rebuild(folder: Path, backbone: str, size: int) -> Classifier:
    weights = read_weights(folder)
    network = Classifier(
        *create_backbone(backbone, False, size),
        classes=len(weights["head.bias"]),
        maps_opacity="features.opacity.to_logits.bias" in weights,
    )
    network.load_state_dict(weights)
    return network.eval()
