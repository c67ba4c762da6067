"""Reading a recipe: a TOML file whose tables are its stages, in order."""

import logging
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from lunglens.errors import LunglensError
from lunglens.images.views import Resampling
from lunglens.model.folder import read_spec
from lunglens.model.preprocessing import Side
from lunglens.training.run import Stage
from lunglens.training.stages import ENDINGS, STAGES
from lunglens.training.variations import VARIATIONS

log = logging.getLogger(__name__)

BUILT_IN = Path(__file__).parent / "recipes"
COMMON = Path(__file__).parent / "presets.toml"
BASELINE = "timm:"
OFF = (False, "false", "off")

Table = dict[str, Any]
Parsed = TypeVar("Parsed", bound=msgspec.Struct)


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a recipe sets outside its stages."""

    name: str
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    view_size: Side = 224
    resampling: Resampling = "bilinear"
    variations: Annotated[int, Meta(ge=1, le=len(VARIATIONS))] = len(VARIATIONS)
    most_films: Annotated[int, Meta(ge=8)] | None = None
    """For a trial: read only about this many films of each data set."""


@dataclass(frozen=True, slots=True)
class Recipe:
    settings: Settings
    stages: dict[str, Stage]

    @property
    def classifier(self) -> str:
        """The name of the stage that trains the classifier."""
        return list(self.stages)[-2]

    def resolved(self) -> Table:
        """Give every setting, defaults included. A model folder holds this, and so no path."""
        table: Table = msgspec.json.decode(msgspec.json.encode(self.stages))
        if "suppress" in table:
            table["suppress"]["pairs"] = PurePath(table["suppress"]["pairs"]).name
        return {**msgspec.to_builtins(self.settings), **table}


def load_recipe(
    name: str, presets: Sequence[str] = (), changes: Sequence[str] = (), base: Path | None = None
) -> Recipe:
    """Read `RECIPE+PRESET+...`, then apply further `presets` and `KEY=VALUE` changes.

    A classifier's backbone and size, where the recipe states none, are those of the model `base`.
    """
    table = _with_presets(name, presets)
    earlier = read_spec(base).recipe.get("classify") if base else None
    if earlier and isinstance(table.get("classify"), dict):
        table["classify"] = {key: earlier[key] for key in ("backbone", "size")} | table["classify"]
    return _changed_recipes([table], changes)[0]


def load_recipes(
    names: Sequence[str], presets: Sequence[str], changes: Sequence[str]
) -> list[Recipe]:
    """Read several. A change to a stage goes to the recipes that have that stage."""
    return _changed_recipes([_with_presets(name, presets) for name in names], changes)


def _changed_recipes(tables: list[Table], changes: Sequence[str]) -> list[Recipe]:
    for change in map(_parse_change, changes):
        key = next(iter(change))
        if key in STAGES and not any(isinstance(table.get(key), dict) for table in tables):
            raise LunglensError(f"--set changes the stage [{key}], which the recipe does not have")
        if key not in (*STAGES, *Settings.__struct_fields__):
            raise LunglensError(
                f"--set changes {key!r}, which is no stage and none of "
                f"{', '.join(Settings.__struct_fields__)}. A stage's setting has the stage's "
                "name in front, as in classify.schedule.epochs=5"
            )
        tables = [_apply(table, change) for table in tables]
    return list(map(_build, tables))


def _with_presets(name: str, presets: Sequence[str]) -> Table:
    source, *named = [name] if Path(name).is_file() else name.split("+")
    table = _find(source)
    table["name"] = "+".join((str(table["name"]), *named))
    own, common = table.pop("presets", {}), _read(COMMON)
    stated = dict(table)
    for preset in (*named, *presets):
        if preset not in (offered := common | own):
            raise LunglensError(f"the recipe has no preset {preset!r}; it has {', '.join(offered)}")
        if (added := common.get(preset, {}).get("synthesize", {})).get("method"):
            # Any recipe can have a generator. Its settings for the other kind do not carry over.
            had = table.pop("synthesize", None)
            is_same = isinstance(had, dict) and had.get("method", "stylegan") == added["method"]
            table = {"synthesize": had if is_same else {}} | table
        table = _apply(_apply(table, common.get(preset, {})), own.get(preset, {}))
    if Path(source).is_file() and (replaced := ", ".join(_replaced(stated, table))):
        log.warning("In %s, %s replaces %s", source, "+".join((*named, *presets)), replaced)
    return table


def _replaced(before: Table, after: Table) -> Iterator[str]:
    for key, value in before.items():
        if isinstance(value, dict) and isinstance(after.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _replaced(value, after[key]))
        elif key in after and value != after[key]:
            yield key


def _build(table: Table) -> Recipe:
    table = {key: value for key, value in table.items() if not (key in STAGES and value in OFF)}
    stages = {key: table.pop(key) for key in list(table) if isinstance(table[key], dict)}
    _check_order(list(stages))
    return Recipe(
        _convert(table, Settings, "the recipe"),
        {key: _stage(key, value) for key, value in stages.items()},
    )


def _find(source: str) -> Table:
    if source.startswith(BASELINE):
        backbone = source.removeprefix(BASELINE)
        return _merge(_find("baseline"), {"name": backbone, "classify": {"backbone": backbone}})
    known = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = known.get(source, Path(source))
    if not path.is_file():
        raise LunglensError(
            f"there is no recipe {source!r}; give a TOML file, timm:NAME or one of {list(known)}"
        )
    return {"name": path.stem} | _read(path)


def _read(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LunglensError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _apply(table: Table, change: Table) -> Table:
    """Change the stages that the recipe has, and add none."""
    present = {k: v for k, v in change.items() if k not in STAGES or isinstance(table.get(k), dict)}
    return _merge(table, present)


def _parse_change(change: str) -> Table:
    key, equals, text = change.partition("=")
    if not equals:
        raise LunglensError(f"--set {change!r} is not KEY=VALUE, as in classify.schedule.epochs=5")
    value: Any = text.strip()  # `_convert` turns it into the setting's type
    with suppress(msgspec.DecodeError):
        value = msgspec.json.decode(value, type=list)
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return dict(value)


def _merge(table: Table, change: Table) -> Table:
    merged = dict(table)
    for key, value in change.items():
        is_nested = isinstance(value, dict) and isinstance(table.get(key), dict)
        merged[key] = _merge(table[key], value) if is_nested else value
    return merged


def _check_order(names: list[str]) -> None:
    if unknown := [name for name in names if name not in STAGES]:
        raise LunglensError(f"there is no stage {unknown[0]!r}; there are {', '.join(STAGES)}")
    closing = {name for ending in ENDINGS for name in ending}
    first = next((place for place, name in enumerate(names) if name in closing), 0)
    if tuple(names[first:]) not in ENDINGS:
        endings = "; or ".join(" ".join(f"[{name}]" for name in ending) for ending in ENDINGS)
        raise LunglensError(
            f"a recipe must end with {endings}. This one has {', '.join(names) or 'no stages'}"
        )


def _stage(name: str, table: Table) -> Stage:
    """Start from the stage's own defaults, so that a partly given schedule keeps the rest."""
    defaults = msgspec.to_builtins(STAGES[name].defaults(table))
    stage = _convert(_merge(defaults, table), STAGES[name], f"the recipe's [{name}]")
    stage.check()
    return stage


def _convert(table: Table, kind: type[Parsed], where: str) -> Parsed:
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        settings = ", ".join(field.name for field in msgspec.structs.fields(kind))
        raise LunglensError(f"{where} is wrong: {error}. Its settings are {settings}") from None
