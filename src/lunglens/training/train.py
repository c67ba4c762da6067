"""Running a recipe from data sets to a model folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from lunglens.datasets.ages import age_range
from lunglens.datasets.classes import find_classes
from lunglens.datasets.dataset import Dataset
from lunglens.errors import LunglensError
from lunglens.evaluation.seen import read_seen, write_seen
from lunglens.model import folder as files
from lunglens.model.card import write_card
from lunglens.training.films import Film
from lunglens.training.recipe import Recipe
from lunglens.training.run import Run
from lunglens.training.starting import start, used
from lunglens.training.teamwork import is_first, own_folder


def train(
    datasets: Sequence[Dataset],
    recipe: Recipe,
    out: Path,
    base: Path | None = None,
    positive: Sequence[str] = (),
) -> None:
    """Leave a model folder at `out`. The same call again resumes a run that was stopped."""
    if base:
        earlier = check_base(recipe, base)
        positive = positive or inherited_positive(earlier, find_classes(datasets))
    with own_folder(out) as folder, start(datasets, recipe, folder, base, positive) as run:
        seen = {files.TRAINED_ON: run.real("train"), files.CALIBRATED_ON: run.real("val")}
        for name, stage in recipe.stages.items():
            stage.fit(run)
            if name == recipe.classifier and not is_first():
                return  # the first process needs no more help
            stage.transform(run)
            stage.export(run)
        _record_seen(run, seen, datasets)
        _finish(run, recipe, datasets)


def check_base(recipe: Recipe, base: Path) -> files.ModelSpec:
    """Stop now if the recipe cannot fine-tune that model."""
    earlier = files.read_spec(base)
    if recipe.classifier not in earlier.recipe:
        raise LunglensError(
            f"{base} was not trained by a stage [{recipe.classifier}], so this recipe cannot "
            "fine-tune it; give the recipe that made it"
        )
    recipe.stages[recipe.classifier].check_base()
    return earlier


def inherited_positive(earlier: files.ModelSpec, classes: Sequence[str]) -> tuple[str, ...]:
    """A fine-tuned model keeps the earlier one's positive classes, if it has the same classes."""
    return earlier.positive if set(earlier.classes) == set(classes) else ()


def _record_seen(run: Run, seen: dict[str, list[Film]], datasets: Sequence[Dataset]) -> None:
    for name, films in seen.items():
        inherited = read_seen(run.base / name) if run.base else []
        if inherited is not None:  # else the overlap stays unknown
            for dataset in datasets:  # what a generator saw, its films pass on
                inherited += read_seen(dataset.root / name) or []
            write_seen(run.folder / name, inherited + [film.identity.fingerprint for film in films])


def _finish(run: Run, recipe: Recipe, datasets: Sequence[Dataset]) -> None:
    shutil.copyfile((run.base or files.SHIPPED) / files.ANATOMY, run.folder / files.ANATOMY)
    earlier = files.read_spec(run.base) if run.base else None
    ages, before = validated_ages(run, datasets), earlier.trained_on if earlier else ()
    added = tuple(data for data in used(run, datasets, "train") if data not in before)
    spec = files.ModelSpec(
        name=recipe.settings.name,
        classes=run.classes,
        positive=run.positive,
        preprocessing=run.preprocessor.settings,
        ages=ages or (earlier.ages if earlier else None),
        trained_on=before + added,
        validated_on=used(run, datasets, "val"),
        recipe=recipe.resolved(),
        **run.spec,
    )
    write_card(run.folder, spec)
    files.write_spec(run.folder, spec)


def validated_ages(run: Run, datasets: Sequence[Dataset]) -> tuple[float, float] | None:
    films = run.split("val")
    return age_range(age for film in films for age in datasets[film.source].ages or (film.age,))
