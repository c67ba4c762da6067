"""`lunglens explain`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from lunglens.cli.options import ModelFolder, Paths
from lunglens.cli.outputs import output_names
from lunglens.images.decoders import decode


def explain(
    paths: Paths,
    out: Annotated[Path, Option(metavar="DIR", help="Where the pictures and maps go.")],
    method: Annotated[
        str, Option(help="gradcam, gradcam++, scorecam, lime or attention.")
    ] = "gradcam",
    model_folder: ModelFolder = None,
    target: Annotated[
        str | None, Option(metavar="CLASS", help="The class to explain; else the label given.")
    ] = None,
    samples: Annotated[int, Option(help="Changed copies a film, for scorecam and lime.")] = 512,
    seed: Annotated[int, Option(min=0, help="For lime.")] = 0,
) -> None:
    """Map what in each film led to the answer. Prints one JSON record a film."""
    from lunglens.explain import methods
    from lunglens.model.model import load_model
    from lunglens.parallel import stream_map
    from lunglens.reports.explanation_files import save_explanation

    model = load_model(model_folder)
    methods.check_request(model, method, target, samples)
    names = output_names(paths, out)

    def explain_one(film: str) -> dict[str, Any]:
        reading = model.read(film)
        record = reading.prediction.to_dict()
        if examination := reading.examination:
            found = methods.explain(model, examination, method, target, samples, seed)
            whole = decode(film, side=max(examination.film.size)).image
            files = save_explanation(found, whole, Path(f"{names[film]}.{method}"))
            record["explanation"] = {
                "method": found.method,
                "target": None if method == "attention" else target or reading.prediction.label,
                "files": list(map(str, files)),
            }
        return record

    if method.startswith("gradcam") and model.network.kind == "stepped":
        typer.echo("This model's head has no gradient: the maps show channel ablation.", err=True)
    failed = False
    # The sampling methods fill the cores by themselves.
    for record in (map if method in ("scorecam", "lime") else stream_map)(explain_one, names):
        typer.echo(json.dumps(record))
        failed |= record["status"] == "error"
    raise typer.Exit(int(failed))
