"""The training loop that every network shares: any device, early stopping, exact resuming."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Protocol, TypeVar

import msgspec
import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from msgspec import Meta
from timm.layers.norm_act import convert_sync_batchnorm
from torch import Tensor, nn

from lunglens.arrays import Array
from lunglens.errors import LunglensError
from lunglens.files import replacing
from lunglens.parallel import stream_map
from lunglens.progress import time_left, track
from lunglens.training.teamwork import from_first

log = logging.getLogger(__name__)

Draw = TypeVar("Draw")
Batch = dict[str, Tensor]
Count = Annotated[int, Meta(ge=1)]

WARM_UP = 0.05  # share of the steps
GENTLE = 0.1  # of the learning rate, for pretrained parts beside new ones
PASS_BATCH = 32
LOADERS = 3  # threads that feed a GPU; more only wait for the interpreter lock
SAVE_EVERY = 120  # seconds, and after each epoch


class Schedule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How long and how fast to train: AdamW, with a warm-up."""

    epochs: Count = 20
    batch_size: Annotated[int, Meta(ge=2)] = 32
    learning_rate: Annotated[float, Meta(gt=0)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 0.05
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    decay: Literal["cosine", "plateau", "none"] = "cosine"
    """`plateau` cuts the rate whenever the validation loss stalls."""
    plateau_epochs: Count = 2
    plateau_factor: Annotated[float, Meta(gt=0, le=1)] = 0.3
    clip: Annotated[float, Meta(gt=0)] | None = None
    """The largest size of any gradient value."""
    average: Annotated[float, Meta(ge=0, le=1)] = 0
    """Validate and keep a running mean of the weights over about this share of the steps."""
    patience: Count = 10
    """Stop after this many epochs with no better validation loss."""
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` takes bf16 where the processor has it."""


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    epoch: int = 0
    """The one in progress, counted from 1."""
    best_epoch: int = 0
    best_loss: float = math.inf
    plateaus: int = 0


class Lessons(Protocol[Draw]):
    """What a network is to learn."""

    def draws(self, epoch: int) -> Sequence[Draw]:
        """List an epoch's examples, the same each time that it is asked."""

    def example(self, draw: Draw) -> dict[str, Array]: ...

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor: ...


class Task(Lessons[Draw], Protocol[Draw]):
    """Lessons, and a way to judge how well they were learnt."""

    def validation_loss(self, network: nn.Module, device: torch.device) -> float: ...


def fit(
    network: nn.Module,
    task: Task[Draw],
    schedule: Schedule,
    checkpoint: Path,
    gentle: nn.Module | None = None,
) -> Position:
    """Train, going on from `checkpoint` if it exists; leave the best weights, on the CPU.

    The part `gentle` learns more slowly than the rest.
    """
    return _Trainer(network, task, schedule, checkpoint, gentle).run(task)


def by_epoch(network: nn.Module, task: Lessons[Draw], schedule: Schedule) -> Callable[[int], None]:
    """Give a way to train any one epoch of a schedule, from 0, for a caller that validates."""
    trainer = _Trainer(network, task, schedule, None, None)

    def train(epoch: int) -> None:
        trainer.position = Position(step=epoch * trainer.steps_per_epoch, epoch=epoch + 1)
        trainer.train(epoch)

    return train


def in_batches(
    example: Callable[[Draw], dict[str, Array]], draws: Sequence[Draw], device: torch.device
) -> Iterator[Batch]:
    """Stack examples for a pass that does not train."""
    return _batches(example, draws, PASS_BATCH, device)


def _batches(
    example: Callable[[Draw], dict[str, Array]],
    draws: Sequence[Draw],
    size: int,
    device: torch.device,
) -> Iterator[Batch]:
    def collate(start: int) -> dict[str, Array]:
        examples = [example(draw) for draw in draws[start : start + size]]
        return {name: np.stack([one[name] for one in examples]) for name in examples[0]}

    # On a CPU, the network itself keeps the cores busy.
    spread: Any = map if device.type == "cpu" else partial(stream_map, threads=LOADERS)
    for batch in spread(collate, range(0, len(draws), size)):
        yield {name: torch.from_numpy(value).to(device) for name, value in batch.items()}


class _Trainer(Generic[Draw]):
    def __init__(
        self,
        network: nn.Module,
        task: Lessons[Draw],
        schedule: Schedule,
        checkpoint: Path | None,
        gentle: nn.Module | None,
    ) -> None:
        self.task, self.schedule, self.checkpoint = task, schedule, checkpoint
        # Some batches leave a part of the network, such as the opacity head, without a gradient.
        options = DistributedDataParallelKwargs(find_unused_parameters=True)
        self.accelerator = Accelerator(kwargs_handlers=[options])
        self.device = self.accelerator.device
        self.network = network.to(self.device).to(memory_format=torch.channels_last)
        self.team = self.accelerator.num_processes
        if self.team > 1 and self.device.type == "cuda":  # PyTorch has none for CPUs
            convert_sync_batchnorm(network)  # PyTorch's own would drop timm's fused activations
        self.kept = copy.deepcopy(network) if schedule.average else network
        self.optimizer = _optimizer(network, schedule, gentle)
        self.seed = torch.initial_seed() + 2**40 * self.accelerator.process_index
        self.position = Position()
        self.best: dict[str, Tensor] = {}
        self.batch_size = min(schedule.batch_size, len(task.draws(0)))
        self.steps_per_epoch = len(task.draws(0)) // self.batch_size
        self.steps = self.steps_per_epoch * schedule.epochs
        if self.batch_size < 2 * self.team:
            raise LunglensError(
                f"{self.team} processes need a batch_size of {2 * self.team} or more"
            )
        if state := from_first(_read_checkpoint(checkpoint)):
            self._resume(state)
        self.runner, self.optimizer = self.accelerator.prepare(network, self.optimizer)

    def run(self, task: Task[Draw]) -> Position:
        position, epochs = self.position, self.schedule.epochs
        start, first_step = time.monotonic(), position.step
        while (epoch := position.step // self.steps_per_epoch) < epochs:
            if epoch - position.best_epoch >= self.schedule.patience:
                log.info("Stopping early: no gain since epoch %d", position.best_epoch)
                break
            position.epoch = epoch + 1
            self.train(epoch)
            loss = self._validate(task)
            self._save()
            left = time_left(start, position.step - first_step, self.steps - first_step)
            log.info("Epoch %d of %d: validation loss %.4f, %s left", epoch + 1, epochs, loss, left)
        self.network.load_state_dict(self.best, strict=False)
        self.network.cpu().to(memory_format=torch.contiguous_format).eval()
        return position

    def train(self, epoch: int) -> None:
        self.runner.train()
        size, done = self.batch_size, self.position.step % self.steps_per_epoch
        draws = self.task.draws(epoch)[done * size : self.steps_per_epoch * size]
        share = range(self.accelerator.process_index, size, self.team)
        own = [draws[start + i] for start in range(0, len(draws), size) for i in share]
        batches = _batches(self.task.example, own, len(share), self.device)
        saved = time.monotonic()
        for batch in track(batches, self.steps_per_epoch - done, f"Epoch {epoch + 1}"):
            self._step(batch)
            if time.monotonic() - saved > SAVE_EVERY and self.position.step % self.steps_per_epoch:
                self._save()
                saved = time.monotonic()

    def _step(self, batch: Batch) -> None:
        torch.manual_seed(self.seed + self.position.step)  # a resumed run drops out the same units
        for group in self.optimizer.param_groups:
            group["lr"] = group["pace"] * self._learning_rate()
        with autocast(self.device, self.schedule.precision):
            loss = self.task.loss(self.runner, batch, self.position)
        self.accelerator.backward(loss)
        if self.schedule.clip:
            nn.utils.clip_grad_value_(self.network.parameters(), self.schedule.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.position.step += 1
        if self.kept is not self.network:
            self._average()

    @torch.no_grad()
    def _average(self) -> None:
        means, latest = (
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.kept, self.network)
        )
        torch._foreach_lerp_(means, latest, 1 / (1 + self.schedule.average * self.position.step))

    def _learning_rate(self) -> float:
        step = self.position.step
        falls = {
            "cosine": (1 + math.cos(math.pi * step / self.steps)) / 2,
            "plateau": self.schedule.plateau_factor**self.position.plateaus,
            "none": 1,
        }
        rise = min((step + 1) / (WARM_UP * self.steps), 1)
        return self.schedule.learning_rate * rise * falls[self.schedule.decay]

    def _validate(self, task: Task[Draw]) -> float:
        position = self.position
        with torch.no_grad(), autocast(self.device, self.schedule.precision):
            loss = from_first(task.validation_loss(self.kept.eval(), self.device))
        if not math.isfinite(loss):
            raise LunglensError("training diverged; lower the learning rate")
        if loss < position.best_loss:
            position.best_epoch, position.best_loss = position.epoch, loss
            self.best = {name: value.clone() for name, value in _changing(self.kept).items()}
        elif (position.epoch - position.best_epoch) % self.schedule.plateau_epochs == 0:
            position.plateaus += 1
        return loss

    def _save(self) -> None:
        if not self.checkpoint:
            return
        state = {
            "network": _changing(self.network),
            "kept": _changing(self.kept),
            "optimizer": self.optimizer.state_dict(),
            "best": self.best,
            "position": asdict(self.position),
        }
        with replacing(self.checkpoint) as scratch:
            torch.save(state, scratch)

    def _resume(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"], strict=False)
        self.kept.load_state_dict(state["kept"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        self.best, self.position = state["best"], Position(**state["position"])
        log.info("Resuming at step %d of %d", self.position.step, self.steps)


def _read_checkpoint(path: Path | None) -> dict[str, Any]:
    return torch.load(path, "cpu", weights_only=True) if path and path.exists() else {}


def _changing(network: nn.Module) -> dict[str, Tensor]:
    """Give a network's state less its frozen weights, which can be most of it."""
    frozen = {name for name, w in network.named_parameters() if not w.requires_grad}
    return {name: v for name, v in network.state_dict().items() if name not in frozen}


def _optimizer(
    network: nn.Module, schedule: Schedule, gentle: nn.Module | None
) -> torch.optim.Optimizer:
    slow, members = set(gentle.parameters() if gentle else ()), defaultdict(list)
    for weights in network.parameters():
        if weights.requires_grad:
            decay = schedule.weight_decay if weights.ndim > 1 else 0.0
            members[GENTLE if weights in slow else 1.0, decay].append(weights)
    groups = [{"params": w, "pace": pace, "weight_decay": d} for (pace, d), w in members.items()]
    return torch.optim.AdamW(groups, betas=(schedule.momentum, 0.999), fused=True)


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """Compute in bf16 where that is faster."""
    wanted = precision == "auto" and has_bf16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted)


def has_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32, so ask for the hardware's own."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
