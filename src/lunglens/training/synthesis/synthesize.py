"""From data sets to a folder of synthetic films."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lunglens.datasets.dataset import Dataset
from lunglens.errors import LunglensError
from lunglens.evaluation.seen import write_seen
from lunglens.files import safe_name
from lunglens.model.folder import TRAINED_ON
from lunglens.reports.png import save_png
from lunglens.reports.records import csv_cell
from lunglens.training.recipe import Recipe
from lunglens.training.stages.synthesize import SHEETS, Synthesize
from lunglens.training.starting import SCRATCH, start
from lunglens.training.synthesis.quality import Yardstick
from lunglens.training.synthesis.sampling import Harvest, shortfall

FORMAT = 1
MANIFEST = "manifest.csv"
IF_BALANCED = 32  # films of each class


def synthesize(
    datasets: Sequence[Dataset], recipe: Recipe, out: Path, count: int | None = None
) -> dict[str, Any]:
    """Write `count` films of each class, or as many as balance the classes. Give the report."""
    if not isinstance(stage := recipe.stages.get("synthesize"), Synthesize):
        raise LunglensError(f"the recipe {recipe.settings.name!r} has no stage [synthesize]")
    if (out / MANIFEST).exists() and not (out / SCRATCH).exists():
        raise LunglensError(f"{out} already holds a finished data set; choose another --out")
    # Which classes are positive does not matter to a generator.
    with start(datasets, recipe, out, positive=None) as run:
        gan = stage.trained(run, out / SHEETS)
        save_png(gan.sheet(), out / SHEETS / "final.png", drawing=True)
        each = dict.fromkeys(run.classes, count or IF_BALANCED)
        harvest, rows = Harvest(run, gan), list[tuple[object, ...]]()
        for label, pixels in harvest.gather(each if count else shortfall(run) or each):
            name = f"images/{safe_name(label)}/synthetic-{len(rows) + 1:06}.png"
            save_png(pixels, out / name, synthetic=True)
            rows.append((name, csv_cell(label), "train", "true"))
        if not rows:
            raise LunglensError(f"the generator needs more films or more epochs. {harvest}")
        yardstick = Yardstick(run, gan.side)
        report = {
            "format": FORMAT,
            "summary": str(harvest),
            "shows_patients": stage.method == "cyclegan",
            "films": dict(harvest.kept),
            "drawn": harvest.drawn,
            "dropped_as_copies": harvest.copies,
            "dropped_as_unsuitable": harvest.unsuitable,
            "nearest_training_film": harvest.nearest_film,
            "kid": yardstick.distance(gan.sample(yardstick.labels, 1)),
            "kid_of_real_films": yardstick.floor(),
            "seed": run.seed,
            "settings": recipe.resolved()["synthesize"],
        }
        write_seen(out / TRAINED_ON, [film.identity.fingerprint for film in run.real("train")])
        (out / "report.json").write_text(json.dumps(report, indent=2) + "\n")
        with (out / MANIFEST).open("w", encoding="utf-8", newline="") as table:
            csv.writer(table).writerows([("image", "label", "split", "synthetic"), *rows])
    return report
