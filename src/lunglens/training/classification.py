"""What a classifier learns from: augmented crops, their labels and their boxes."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array, Floats
from lunglens.evaluation.calibration import Outputs
from lunglens.training import augment
from lunglens.training.films import Film, balanced_draws
from lunglens.training.loop import Batch, Position, in_batches
from lunglens.training.run import Run
from lunglens.training.showing import show
from lunglens.training.validation import as_outputs, log_loss, validation_inputs

TARGET_SIDE = 40
OPACITY_WEIGHT = 4.0
UNBOXED_WEIGHT = 0.1
UNBOXED_SHARE = 0.08  # of the crop that is taken to be opaque in a positive film without boxes


def draw_films(run: Run, films: list[Film], balance: bool, epoch: int) -> list[tuple[int, int]]:
    """Give an epoch's places among `films`, each with a seed."""
    rng, count = np.random.default_rng((run.seed, epoch)), len(films)
    places = balanced_draws(films, rng) if balance else rng.permutation(count).tolist()
    seeds = rng.integers(2**62, size=count).tolist()
    return list(zip(places, seeds, strict=True))[: run.epoch_length]


@dataclass
class Classification:
    run: Run
    balance: bool
    augmented: bool
    label_smoothing: float
    size: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.films = self.run.split("train")

    def draws(self, epoch: int) -> list[tuple[int, int]]:
        return draw_films(self.run, self.films, self.balance, epoch)

    def example(self, draw: tuple[int, int]) -> dict[str, Array]:
        film = self.films[draw[0]]
        image, cut = show(self.run, film, draw[1] if self.augmented else None, self.size)
        is_positive = film.sample.label in self.run.positive
        return {
            "image": image,
            "label": np.array(self.run.classes.index(film.sample.label)),
            "opacity": is_positive * augment.warp(_opacity(film), cut, TARGET_SIDE)[None],
            "unboxed": np.array(is_positive and not film.boxes),
        }

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        logits, opacity = network(batch["image"])
        return self.label_loss(logits, batch) + self.opacity_loss(opacity, batch)

    def label_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits, batch["label"], label_smoothing=self.label_smoothing)

    def opacity_loss(self, opacity: Tensor | None, batch: Batch) -> Tensor | float:
        return 0.0 if opacity is None else _opacity_loss(opacity.float(), batch)

    def validation_loss(self, network: nn.Module, device: torch.device) -> float:
        """Score each film in one variation, a different one from film to film."""
        batches = in_batches(self.validation_example, self.run.split("val"), device)
        logits = torch.cat([network(**batch)[0] for batch in batches])
        return self.judge(as_outputs(self.run, logits.float().cpu().numpy()))

    def judge(self, outputs: Outputs) -> float:
        return log_loss(outputs)

    def validation_example(self, film: Film) -> dict[str, Array]:
        return {"image": validation_inputs(self.run, film)[0]}


def _opacity(film: Film) -> Floats:
    """Draw each box as its inner ellipse: an opacity seldom fills a box's corners."""
    side = 2 * TARGET_SIDE
    target = np.zeros((side, side), np.float32)
    for box in film.boxes:
        x, y = box.point(0.5, 0.5)
        outline = (x * side - 0.5, y * side - 0.5), (box.width * side, box.height * side), 0.0
        cv2.ellipse(target, outline, (1,), cv2.FILLED)
    return target


def _opacity_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Boxed and normal films teach every cell; other positives only that some cells are opaque."""
    target = F.adaptive_avg_pool2d(batch["opacity"], (logits.size(2), logits.size(3)))
    dense = F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean((1, 2, 3))
    cells = logits.flatten(1)
    strongest = cells.topk(max(round(UNBOXED_SHARE * cells.shape[1]), 1)).values
    loose = F.softplus(-strongest.mean(1))
    return torch.where(batch["unboxed"], UNBOXED_WEIGHT * loose, OPACITY_WEIGHT * dense).mean()
