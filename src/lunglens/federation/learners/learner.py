"""What a kind of model must do in a federation: at a site, and at the server."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.federation.messages import Design, Step
from lunglens.federation.plan import Plan
from lunglens.training.cache import key_of
from lunglens.training.films import Film
from lunglens.training.loop import Lessons, Schedule
from lunglens.training.run import Run

# `val` shows each validation film in one variation and `varied` in all; the others show it plain.
Showing = Literal["train", "val", "varied", "test"]
Averaging = Callable[[Step, Floats], Floats]


class Learner(ABC):
    """A site's has its films, prepared once. The server's has none."""

    schedule: Schedule
    chosen: str | None = None
    """For `model.json`."""

    def __init__(self, plan: Plan, run: Run) -> None:
        self.plan, self.stages, self.tests = plan, plan.stages().stages, run.split("test")
        self.run = replace(
            run,
            films=[film for film in run.films if film.split != "test"],
            classes=plan.classes,
            positive=plan.positive,
            branches={},
            branch_graphs={},
        )
        for name, stage in self.stages.items():
            if name == "synthesize" and run.films:  # it trains here, and stays here
                self.run.require_each_class()
                stage.transform(self.run)
            elif name in ("enhance", "segment"):
                stage.transform(self.run)

    def films(self, showing: Showing) -> list[Film]:
        if showing == "test":
            return self.tests
        return self.run.real("train" if showing == "train" else "val")

    @abstractmethod
    def network(self, design: Design) -> nn.Module:
        """Build it. The server's holds the starting weights; a site's are sent to it."""

    # At a site

    @abstractmethod
    def task(self) -> Lessons[Any]: ...

    @abstractmethod
    def inputs(self, showing: Showing, device: torch.device) -> Iterator[Tensor]:
        """Give batches that run film by film, with as many rows for each."""

    @abstractmethod
    def logits(self, network: nn.Module, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Give each film's own."""

    def statistic(self, step: Step, given: Floats, showing: Showing) -> Floats:
        raise LunglensError(f"this recipe has no step {step!r}")

    # At the server

    @abstractmethod
    def design(self, films: int, maps_opacity: bool, average: Averaging) -> Design: ...

    @abstractmethod
    def export(self, network: nn.Module) -> None:
        """Write the graphs into the run's folder."""

    @property
    def frozen(self) -> str:
        """A hash of the weights that every party must have of its own."""
        return key_of(self.run.preprocessor.digests)

    def noise(self) -> Tensor:
        """Give images to export with, since the server has no film."""
        side = self.run.preprocessor.settings.input_size
        return torch.randn(2, 1, side, side, generator=torch.Generator().manual_seed(0))
