"""EDLNet in a federation: frozen backbones, shared feature selection and a linear hinge-loss head.

A kernel SVM cannot be averaged, and its support vectors are patients' own features.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array, Floats
from lunglens.federation.learners.learner import Averaging, Learner, Showing
from lunglens.federation.learners.selection import select_features, site_statistic
from lunglens.federation.messages import Design, Step
from lunglens.federation.plan import Plan
from lunglens.networks.pooled import PooledHead
from lunglens.training.cache import key_of
from lunglens.training.classification import draw_films
from lunglens.training.export import to_onnx
from lunglens.training.films import Film
from lunglens.training.loop import Batch, Position, Schedule
from lunglens.training.run import Run
from lunglens.training.stages.edlnet import EDLNet
from lunglens.training.stages.extract import Extract, branch_name, pooled_features, write_graphs

PENALTY = 0.01  # on the head's squared weights, as in an SVM
ROWS = 4096  # in a batch that does not train


class HingeHead(Learner):
    schedule = Schedule(weight_decay=0, precision="fp32")

    def __init__(self, plan: Plan, run: Run) -> None:
        super().__init__(plan, run)
        extract, stage = self.stages["extract"], self.stages["edlnet"]
        assert isinstance(extract, Extract)
        assert isinstance(stage, EDLNet)
        self.extract, self.stage = extract, stage
        branches = " + ".join(map(branch_name, extract.backbones))
        self.chosen = f"{branches}; selection {stage.selectors[0]}; classifier linear svm"
        self.run.configure(input_size=extract.size)
        if run.films:
            extract.fit(self.run)
            self.learnt = self.run.split("train")
            self.labels = self.run.labels(self.learnt)
            self.train_rows = _rows(self.run, self.learnt)
            self.val_rows = _rows(self.run, self.films("val"))

    def network(self, design: Design) -> nn.Module:
        decide = nn.Linear(len(design.chosen), len(self.plan.classes))
        for values in decide.parameters():
            nn.init.zeros_(values)
        chosen, centre, spread = map(np.array, (design.chosen, design.centre, design.spread))
        return PooledHead(chosen, centre, spread, decide)

    def task(self) -> "HingeHead":
        return self

    def draws(self, epoch: int) -> list[tuple[int, int]]:
        return draw_films(self.run, self.learnt, True, epoch)

    def example(self, draw: tuple[int, int]) -> dict[str, Array]:
        views = self.train_rows[draw[0]]
        return {"row": views[draw[1] % len(views)], "label": np.array(self.labels[draw[0]])}

    def loss(self, network: nn.Module, batch: Batch, position: Position) -> Tensor:
        hinge = self.losses(self.logits(network, batch["row"]), batch["label"]).mean()
        return hinge + PENALTY * network.get_parameter("decide.weight").square().sum()

    def inputs(self, showing: Showing, device: torch.device) -> Iterator[Tensor]:
        rows = torch.tensor(self._shown(showing)[:, : None if showing == "varied" else 1])
        yield from rows.flatten(0, 1).to(device).split(ROWS)

    def _shown(self, showing: Showing) -> Floats:
        """Give (films, views, features)."""
        if showing == "train":
            return self.train_rows[[not film.identity.synthetic for film in self.learnt]]
        return self._test_rows if showing == "test" else self.val_rows

    @cached_property
    def _test_rows(self) -> Floats:
        """The first view of a training film is the plain one, as `predict` prepares it."""
        plain = [replace(film, split="train") for film in self.tests]
        run = replace(self.run, films=plain, branches={}, branch_graphs={})
        msgspec.structs.replace(self.extract, views=1, most_films=None, precision="fp32").fit(run)
        return _rows(run, plain)

    def logits(self, network: nn.Module, inputs: Tensor) -> Tensor:
        logits: Tensor = network(inputs[:, :, None, None])
        return logits

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return logits.size(1) * F.multi_margin_loss(logits, labels, reduction="none")

    def statistic(self, step: Step, given: Floats, showing: Showing) -> Floats:
        rows, labels = self._shown(showing), self.run.labels(self.films(showing))
        members = np.eye(len(self.plan.classes))[labels.repeat(rows.shape[1])]
        return site_statistic(step, rows.reshape(len(members), -1), members, given, self.run.seed)

    def design(self, films: int, maps_opacity: bool, average: Averaging) -> Design:
        selector, classes = self.stage.selectors[0], len(self.plan.classes)
        return select_features(average, films, classes, selector, self.stage.selected)

    @cached_property
    def _backbones(self) -> dict[str, tuple[nn.Module, str]]:
        names = self.extract.backbones
        return {branch_name(name): self.extract.frozen(name, self.run.seed) for name in names}

    @property
    def frozen(self) -> str:
        return key_of(super().frozen, [key for _, key in self._backbones.values()])

    def export(self, network: nn.Module) -> None:
        graphs, maps, images, run = {}, {}, self.noise(), self.run
        for branch, (backbone, identity) in self._backbones.items():
            exported = partial(to_onnx, backbone, {"image": images}, [branch])
            graphs[branch] = run.cache.fetch_file(identity, exported)
            maps[branch] = backbone(images).contiguous()
        write_graphs(run, graphs, maps, network, "linear", pools=True)


def _rows(run: Run, films: list[Film]) -> Floats:
    return np.concatenate(list(pooled_features(run, films).values()), 2)
