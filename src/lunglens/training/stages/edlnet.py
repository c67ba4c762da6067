"""The stage that searches for EDLNet's head, and fits the winner."""

import csv
import logging
from typing import Annotated, get_args

import numpy as np
from msgspec import Meta

from lunglens.errors import LunglensError
from lunglens.model import folder as files
from lunglens.training.loop import Count
from lunglens.training.run import Run, Stage
from lunglens.training.search.learners import KINDS, REMEMBERING, Classifier, Selector
from lunglens.training.search.search import Features, Search, Trial, describe
from lunglens.training.stages.extract import export_frozen, pooled_features

log = logging.getLogger(__name__)


class EDLNet(Stage, frozen=True, kw_only=True):
    combine: bool = True
    """Try the backbones alone and in every combination; else take them all."""
    selectors: Annotated[tuple[Selector, ...], Meta(min_length=1)] = get_args(Selector)
    classifiers: Annotated[tuple[Classifier, ...], Meta(min_length=1)] = get_args(Classifier)
    selected: Count = 512
    folds: Annotated[int, Meta(ge=2, le=20)] = 3

    def check_base(self) -> None:
        raise LunglensError("[edlnet] has no weights to fine-tune; train it without --from")

    def fit(self, run: Run) -> None:
        films = run.split("train")
        patients = np.array([film.family for film in films])
        features = Features(pooled_features(run, films), run.labels(films), patients)
        # A generator has seen every fold, so its films would flatter the search.
        real = features.where(np.array([not film.identity.synthetic for film in films]))
        search = Search(real, self.selected, self.folds, run.seed)
        winner = search.run(self.combine, self.selectors, self.classifiers)
        log.info("Keeping %s", describe(winner))
        run.branches = {branch: run.branches[branch] for branch in winner.branches}
        export_frozen(run, search.fit(winner, features), KINDS[winner.classifier], pools=True)
        run.spec["chosen"] = describe(winner)
        run.spec["holds_features"] = winner.classifier in REMEMBERING
        if run.spec["holds_features"]:
            log.warning("This model holds training films' own features; share it as you would them")
        if search.trials:
            _write_table(run, search.trials)


def _write_table(run: Run, trials: list[Trial]) -> None:
    with (run.folder / files.SEARCH).open("w", encoding="utf-8", newline="") as table:
        rows = csv.writer(table)
        figures = ("auc", "auc_deviation", "balanced_accuracy")
        rows.writerow(("phase", "backbones", "selection", "classifier", *figures))
        for trial in trials:
            tried = trial.candidate
            choices = (" + ".join(tried.branches), tried.selector, tried.classifier)
            rows.writerow((trial.phase, *choices, *(f"{getattr(trial, f):.5f}" for f in figures)))
