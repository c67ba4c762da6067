"""The model card that each folder carries, for whoever is handed it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lunglens.model.folder import CARD, DataUsed, ModelSpec
from lunglens.model.prediction import NOTICE
from lunglens.model.wording import caution

HOLDS_FEATURES = (
    "**This model holds patients' features.** Its head keeps the pooled features of training "
    "films, as support vectors or neighbours. Share it only where you may share those films."
)
HOLDS_NONE = "It holds no film's own features."


def write_card(folder: Path, spec: ModelSpec) -> None:
    (folder / CARD).write_text("\n\n".join(_paragraphs(spec)) + "\n", "utf-8", "backslashreplace")


def _paragraphs(spec: ModelSpec) -> Iterator[str]:
    yield from (f"# {_quoted(spec.name)}", NOTICE)
    classes, positive = (", ".join(map(_quoted, names)) for names in (spec.classes, spec.positive))
    yield f"Classes: {classes}. Positive: {positive}. {caution(spec.classes) or ''}".strip()
    yield HOLDS_FEATURES if spec.holds_features else HOLDS_NONE
    if spec.chosen:
        yield f"Head: {spec.chosen}."
    yield f"Trained on {_listed(spec.trained_on)}."
    ages = ", of patients aged {:g} to {:g}".format(*spec.ages) if spec.ages else ""
    yield f"Validated on {_listed(spec.validated_on)}{ages}."
    yield "`lunglens evaluate` measures it on your own films. `model.json` holds every setting."


def _listed(data: Sequence[DataUsed]) -> str:
    return " and ".join(f"{_quoted(d.name)} ({sum(d.films.values()):,} films)" for d in data)


def _quoted(name: str) -> str:
    """Users' names stay text, in Markdown too."""
    return "`{}`".format(" ".join(name.replace("`", "'").split()))
