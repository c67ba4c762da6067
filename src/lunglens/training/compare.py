"""Training several recipes on one split, and testing them on the same films."""

import csv
import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lunglens.datasets.classes import check_labels, find_classes, find_positive
from lunglens.datasets.dataset import Dataset, Sample
from lunglens.datasets.splits import resplit, state_splits
from lunglens.datasets.trials import few_tests, thin
from lunglens.errors import LunglensError
from lunglens.evaluation.comparison import Answers
from lunglens.evaluation.evaluate import evaluate
from lunglens.files import replacing, safe_name
from lunglens.model import folder as files
from lunglens.model.model import Model, load_model
from lunglens.reports.records import csv_cell
from lunglens.training.branches import CachedBranches
from lunglens.training.cache import Arrays, Cache, key_of
from lunglens.training.films import file_digest
from lunglens.training.recipe import Recipe
from lunglens.training.train import train

log = logging.getLogger(__name__)

STUDIES = Path(__file__).parent / "studies.toml"
SPLIT_FILE = "split.csv"


def expand_studies(names: Sequence[str]) -> list[str]:
    """Replace a study's name with its recipes. Presets after it go to each of them."""
    studies = tomllib.loads(STUDIES.read_text(encoding="utf-8"))
    expanded = []
    for name in names:
        study, plus, presets = name.partition("+")
        expanded += [recipe + plus + presets for recipe in studies.get(study, [study])]
    return list(dict.fromkeys(expanded))


@dataclass(frozen=True, slots=True)
class Contest:
    """The data of a comparison."""

    dataset: Dataset
    others: Sequence[Dataset] = ()
    """Tested on as well, and never trained on."""
    test_share: float | None = None
    """Split anew, with this share for test."""
    positive: Sequence[str] = ()


def compare(
    contest: Contest, recipes: Sequence[Recipe], out: Path
) -> dict[str, dict[str, Answers]]:
    """Give answers by test set and recipe. Finished models and scores are not made again."""
    folders = [out / "models" / safe_name(recipe.settings.name) for recipe in recipes]
    if len(set(folders)) < len(folders):
        raise LunglensError("two of the recipes have the same name; give each its own `name`")
    classes, settings = find_classes([contest.dataset]), recipes[0].settings
    positive = find_positive(classes, contest.positive)
    for other in contest.others:
        check_labels(other, classes)
    dataset = _split(contest, settings.seed, settings.most_films)
    tests = [_test_part(data, settings.most_films) for data in (dataset, *contest.others)]
    if len({test.name for test in tests}) < len(tests):
        raise LunglensError("two of the data sets have the same name; rename one")
    _record_split(dataset, out / SPLIT_FILE)
    for recipe, folder in zip(recipes, folders, strict=True):
        spec = files.read_spec(folder) if (folder / files.SPEC).exists() else None
        if spec and (spec.recipe, spec.positive) != (recipe.resolved(), positive):
            raise LunglensError(f"{folder} was trained with other settings; choose another --out")

    answers: dict[str, dict[str, Answers]] = {test.name: {} for test in tests}
    for number, (recipe, folder) in enumerate(zip(recipes, folders, strict=True), start=1):
        log.info("Recipe %d of %d: %s", number, len(recipes), recipe.settings.name)
        if not (folder / files.SPEC).exists():
            train([dataset], recipe, folder, positive=contest.positive)
        model = load_model(folder)
        for test in tests:
            answers[test.name][recipe.settings.name] = _answer(model, test)
    return answers


def _split(contest: Contest, seed: int, most: int | None) -> Dataset:
    """State every film's split, so that no recipe cuts its own."""
    dataset = thin(contest.dataset, most, seed) if most else contest.dataset
    if contest.test_share:
        return replace(dataset, samples=resplit(dataset.samples, seed, contest.test_share))
    return replace(dataset, samples=state_splits(dataset.samples, seed))


def _test_part(dataset: Dataset, most: int | None) -> Dataset:
    has_splits = any(sample.split for sample in dataset.samples)
    samples = [s for s in dataset.samples if s.split == "test" or not has_splits]
    if not samples:
        raise LunglensError(f"{dataset.name} has no test split; state one, or use --resplit")
    return replace(dataset, samples=few_tests(samples) if most else samples)


def _record_split(dataset: Dataset, path: Path) -> None:
    """Write the split as a manifest, and refuse to mix two splits in one comparison."""
    rows = [(s.path, s.label, s.patient, s.split, s.mask, _digest(s)) for s in dataset.samples]
    with replacing(path) as scratch:
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as table:
            header = ("image", "label", "patient", "split", "mask", "sha256")
            csv.writer(table).writerows([header, *(map(csv_cell, row) for row in rows)])
        if path.exists() and path.read_bytes() != scratch.read_bytes():
            raise LunglensError(
                f"{path.parent} holds a comparison on other data or another split; "
                "choose another --out"
            )


def _answer(model: Model, test: Dataset) -> Answers:
    def score() -> Arrays:
        if "extract" in model.spec.recipe:
            joined = files.read_file(model.folder, files.FEATURES)
            model.network.features_graph = CachedBranches(joined, Cache())
        return Answers.from_evaluation(evaluate(model, test, None)).to_arrays()

    films = [(_digest(sample), sample.label, sample.patient) for sample in test.samples]
    key = key_of("answers", model.id.hash, films)
    return Answers.from_arrays(Cache().fetch(key, score))


def _digest(sample: Sample) -> str | bool:
    return sample.path.is_file() and file_digest(sample.path)
